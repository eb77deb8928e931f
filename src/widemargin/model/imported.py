"""A model that was read from LIBSVM's format."""

from dataclasses import dataclass
from typing import Any

from widemargin.dual.problem import Floats, Indices
from widemargin.model.model import Model
from widemargin.model.voting import tally


@dataclass(eq=False)
class ImportedModel(Model):
    """A model with what LIBSVM's file says and the estimators have no place for."""

    tie_order: Indices | None = None  # the classes in the file's order, in which they win tied votes
    laplace_scale: Floats | None = None
    density_marks: Floats | None = None

    def classify(self, X: Any, n_jobs: int | None = None, break_ties: bool = False) -> Indices:
        order = self.tie_order
        if order is None or break_ties:
            return super().classify(X, n_jobs, break_ties)
        return self._by_pieces(
            X, n_jobs, lambda scores: order[tally(scores, len(order), False)[:, order].argmax(1)]
        )
