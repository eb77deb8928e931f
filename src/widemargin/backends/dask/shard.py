"""What a worker holds for the length of a fit. It is a Dask actor, so it goes when its client does."""

import pickle
from typing import Any

import numpy as np

from widemargin.dual.problem import Indices
from widemargin.kernels.layout import Matrix, stacked


class Shard:
    """Some of the training rows. The driver sends it functions, which take it as their first argument."""

    def __init__(self, parts: list[Matrix], spans: list[range], threads: int) -> None:
        self.X, self.threads = stacked(parts), threads
        self.rows = np.concatenate([np.arange(span.start, span.stop, span.step) for span in spans])
        # This worker's halves of the operators in use, and of the problem in hand.
        self.kernel: Any = None
        self.linear: Any = None
        self.loss: Any = None

    def places(self, rows: Indices) -> Indices:
        """Where these rows of the whole data set are in X."""
        return self.rows.searchsorted(rows)

    def serve(self, request: bytes) -> bytes:
        """Run some calls in turn, and answer the last. Dask passes bytes far faster than nested arrays."""
        answers = [function(self, *arguments) for function, arguments in pickle.loads(request)]
        return pickle.dumps(answers[-1], pickle.HIGHEST_PROTOCOL)
