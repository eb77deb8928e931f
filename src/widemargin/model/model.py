"""A fitted model: support vectors, their coefficients and the biases."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, cast

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.formulations.classifier import pair_numbers
from widemargin.kernels.expansion import Expansion, Uncompiled, expansion_of
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import row_count, to_dense
from widemargin.kernels.pieces import in_float64
from widemargin.kernels.sweep import Array, Weights
from widemargin.model.linear_weights import linear_weights
from widemargin.model.sigmoids import Sigmoids
from widemargin.model.voting import tally, winners
from widemargin.runtime.device import Device, DeviceRows
from widemargin.runtime.threads import parallel_map, thread_count
from widemargin.runtime.vectors import padded

_CELLS_AT_ONCE = 1 << 19  # of input and of scores, so that a piece stays in the processor's cache
_WORTH_THREADS = 2e6  # cycles


@dataclass(eq=False)
class Model:
    """Each machine scores a row by Σ coefficient · k(vector, row) + bias; if linear, by w·row + bias."""

    kernel: Kernel
    support: Indices  # the vectors' rows in the training data
    vectors: Any  # a float64 matrix; the user's own items for a callable kernel; None if precomputed
    coefficients: Floats  # a row for each machine; but see `class_sizes`
    biases: Floats
    # Set for one-against-one among 3 or more classes. The vectors are then grouped by class, and the
    # coefficients are packed as in LIBSVM: a vector's row for the pair with class j is j, or j − 1
    # if j comes after its own. In each pair the earlier class is the positive one.
    class_sizes: Indices | None = None
    allowance: float = 0.0  # the error that scores may have, which decides whether float32 is used
    items: Any = None  # all the training items, if a callable kernel is to be given them as they came
    w: Any = None  # a row for each linear machine. None for a model from a file that holds only its vectors

    # For a warm start: see `training.carried_sums`. It is no field, so no copy or file has it.
    carried_sums = cast(Any, None)

    @classmethod
    def of_weights(cls, w: Any, biases: Floats) -> "Model":
        """Linear machines that keep no vectors."""
        vectors, coefficients = np.empty((0, w.shape[1])), np.empty((w.shape[0], 0))
        return cls(Kernel("linear"), np.empty(0, np.int64), vectors, coefficients, biases, w=w)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def weights(self) -> Weights:
        """The coefficients unpacked, as a CSR matrix of machines × vectors."""
        machines, positions = np.nonzero(self.coefficients)
        values = self.coefficients[machines, positions]
        if self.class_sizes is not None:
            classes = len(self.class_sizes)
            own = np.arange(classes).repeat(self.class_sizes)[positions]
            other = machines + (machines >= own)
            machines = pair_numbers(own, other, classes)
            order = (machines * len(self.support) + positions).argsort(kind="stable")
            machines, positions, values = machines[order], positions[order], values[order]
        starts = machines.searchsorted(np.arange(len(self.biases) + 1))
        return Weights(starts, np.ascontiguousarray(positions), values)

    @cached_property
    def linear_weights(self) -> Any:
        """w for each machine of a linear kernel. Sparse if the vectors are."""
        return linear_weights(self.vectors, self.weights) if self.w is None else self.w

    @cached_property
    def _expansion(self) -> Expansion:
        if self.kernel.name == "linear":
            return expansion_of(self.kernel, self.linear_weights, None, 0.0)
        if self.items is not None:
            function, items = self.kernel.function, self.items
            assert function is not None
            picking = Kernel(
                "callable", function=lambda rows, columns: _picked(function(rows, items), columns)
            )
            return expansion_of(picking, self.support, self.weights, 0.0)
        vectors = self.support if self.kernel.name == "precomputed" else self.vectors
        return expansion_of(self.kernel, vectors, self.weights, self.allowance)

    @cached_property
    def _uncompiled(self) -> Uncompiled | None:
        is_built_in = not self.kernel.is_supplied and self.kernel.name != "linear"
        return Uncompiled.if_possible(self.kernel, self.vectors, self.weights) if is_built_in else None

    @cached_property
    def _on_devices(self) -> dict[Device, Any]:
        return {}

    def _expansion_on(self, device: Device) -> Any:
        from widemargin.backends.array.prediction import DeviceExpansion

        if device not in self._on_devices:
            is_linear = self.kernel.name == "linear"
            vectors, weights = (self.linear_weights, None) if is_linear else (self.vectors, self.weights)
            self._on_devices[device] = DeviceExpansion(self.kernel, vectors, weights, device)
        return self._on_devices[device]

    def _expansion_for(self, count: int) -> Expansion:
        if Uncompiled.is_wanted() and self._uncompiled is not None and self._uncompiled.takes(count):
            return self._uncompiled
        return self._expansion

    def scores(self, X: Any, n_jobs: int | None = None) -> Floats:
        """Each machine's score, as rows × machines."""
        return self._by_pieces(X, n_jobs, lambda scores: scores.T)

    def class_scores(self, X: Any, n_jobs: int | None = None) -> Floats:
        """For three or more classes, a score for each: its votes, plus under ⅓ to break ties by margin."""
        if self.class_sizes is None:
            return self.scores(X, n_jobs)
        return self._by_pieces(X, n_jobs, lambda scores: tally(scores, len(self.coefficients) + 1, True))

    def classify(self, X: Any, n_jobs: int | None = None, break_ties: bool = False) -> Indices:
        """Each row's class, as a number from 0. Tied votes go to the earliest, unless `break_ties`."""
        by_signs = len(self.biases) == 1 or (self.class_sizes is not None and not break_ties)
        return self._by_pieces(
            X, n_jobs, lambda scores: winners(scores, self._paired_classes, break_ties), by_signs
        )

    def probabilities(self, X: Any, sigmoids: Sigmoids, n_jobs: int | None = None) -> Floats:
        """Each class's probability, as rows × classes."""
        return self._by_pieces(X, n_jobs, lambda scores: sigmoids.probabilities(scores, self._paired_classes))

    @property
    def _paired_classes(self) -> int:
        return 0 if self.class_sizes is None else len(self.class_sizes)

    def _by_pieces(
        self, X: Any, n_jobs: int | None, finish: Callable[[Floats], Array], by_signs: bool = False
    ) -> Array:
        """Score some rows at a time, as machines × rows, and join what `finish` makes of them."""
        if type(X) is DeviceRows:
            parts = [finish(sums + self.biases[:, None]) for sums in self._expansion_on(X.device).sums(X.X)]
            return np.ascontiguousarray(np.concatenate(parts))
        count = row_count(X)
        expansion, biases = self._expansion_for(count), self.biases[:, None]
        expansion = expansion.for_signs(count, biases) if by_signs else expansion
        as_float64 = in_float64 if self.kernel.function is None else lambda items: items
        work = count * expansion.cost
        if count <= 64 and (count == 1 or work < _WORTH_THREADS):
            return np.ascontiguousarray(finish(expansion.sums(as_float64(X)) + biases))
        threads = thread_count(n_jobs) if work > _WORTH_THREADS and expansion.is_parallel else 1
        cells = len(biases) + expansion.cells(X)
        pieces = threads * int(1 + max(count * cells / _CELLS_AT_ONCE, work / 3e7) / threads)
        size = padded(-(-count // pieces))

        def score(begin: int) -> Array:
            rows = X.iloc[begin : begin + size] if hasattr(X, "iloc") else X[begin : begin + size]
            return finish(expansion.sums(as_float64(rows)) + biases)

        return np.ascontiguousarray(np.concatenate(parallel_map(score, range(0, count, size), threads)))


def _picked(values: Any, columns: Indices) -> Array:
    return np.asarray(to_dense(values))[:, columns]
