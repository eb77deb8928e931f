"""What a worker holds for the length of a fit. It is a Dask actor, so it goes when its client does."""

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.kernels.layout import Matrix, is_dense
from widemargin.solvers.problem import Indices


def stacked(parts: Sequence[Matrix]) -> Matrix:
    if all(map(is_dense, parts)):
        return np.concatenate(parts)
    return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")


class Shard:
    """Some of the training rows. The driver sends it functions, which take it as their first argument."""

    def __init__(self, parts: list[Matrix], spans: list[range], threads: int) -> None:
        self.X, self.threads = stacked(parts), threads
        self.rows = np.concatenate([np.arange(span.start, span.stop, span.step) for span in spans])
        self.solver: Any = None  # this worker's half of the solver in use

    def places(self, rows: Indices) -> Indices:
        """Where these rows of the whole data set are in X."""
        return self.rows.searchsorted(rows)

    def serve(self, request: bytes) -> bytes:
        """Run some calls in turn, and answer the last. Dask passes bytes far faster than nested arrays."""
        answers = [function(self, *arguments) for function, arguments in pickle.loads(request)]
        return pickle.dumps(answers[-1], pickle.HIGHEST_PROTOCOL)
