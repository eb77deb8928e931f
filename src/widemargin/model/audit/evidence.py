"""The scores that an audit rests on: each machine on its own training rows, in float64 and in O(n) memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.layout import to_dense
from widemargin.model.audit.conditions import Evidence, Machine
from widemargin.model.audit.kernel_values import against
from widemargin.model.model import Model
from widemargin.runtime.threads import parallel_map, single_threaded_blas, thread_count

_ROUNDOFF = 2.0**-53
_CELLS_AT_ONCE = 1 << 20


class _KernelScores:
    def __init__(self, model: Model, X: Any, coefficients: Any, n_jobs: int | None) -> None:
        self.values, self.coefficients = against(model.kernel, X, model.support), coefficients
        # A piece stays in the cache, unless the rows are wide and BLAS needs more of them at once.
        width = 0 if model.kernel.is_supplied else min(X.shape[1], 128)
        self.size = 4 + width + _CELLS_AT_ONCE // 20 // (1 + len(model.support))
        self.threads = 1 if model.kernel.function else thread_count(n_jobs)
        self.biases, self.weight_errors = model.biases, np.zeros(len(model.biases))
        self.largest = np.zeros(len(X) if isinstance(X, list) else X.shape[0])  # of each row's kernel values

    def sums(self, rows: Indices, machines: Indices) -> Floats:
        sums, chosen = np.zeros((len(machines), len(rows))), self.coefficients[machines]
        chosen = chosen.toarray() if len(machines) <= 32 else chosen

        def score(begin: int) -> None:
            piece = slice(begin, begin + self.size)
            values = self.values(rows[piece])
            sums[:, piece], self.largest[rows[piece]] = chosen @ values.T, max(values.max(), -values.min())

        with single_threaded_blas():
            parallel_map(score, range(0, len(rows) if chosen.shape[1] else 0, self.size), self.threads)
        return sums

    def squared_norms(self, index: int, rows: Indices, beta: Floats, sums: Floats) -> tuple[float, float]:
        """0 where Kβ is nothing but rounding."""
        is_noise = (np.abs(sums) <= 4 * _ROUNDOFF * np.abs(beta).sum() * self.largest[rows]).all()
        return (0.0, 0.0) if is_noise else (float(beta @ sums),) * 2


class _LinearScores:
    """By the model's w, about a point among the rows, so that an offset cancels in the bias alone."""

    def __init__(self, machine: Machine, model: Model, X: Any, coefficients: Any) -> None:
        self.X, self.w, self.centre = X, model.w, np.zeros(X.shape[1])
        if machine.kind != "one_class":  # where Σβ = 0, the centre changes nothing else
            some = X[:: X.shape[0] // 32 + 1]
            full = np.unique(some.indices[: some.indptr[1]]) if sparse.issparse(X) else slice(None)
            self.centre[full] = np.quantile(to_dense(some[:, full]), 0.5, axis=0, method="lower")
        self.biases = model.biases + self.w @ self.centre
        combined, sizes = 0 * self.w, np.zeros(len(model.support))
        for piece in self._pieces(len(sizes)):
            vectors = self._centred(model.vectors[piece])
            combined, sizes[piece] = combined + coefficients[:, piece] @ vectors, _largest_in_rows(vectors)
        self.weight_errors = _largest_in_rows(self.w - combined)
        self.norms = np.array([(self.w * self.w).sum(axis=1), (combined * combined).sum(axis=1)])
        # A w that is Σβx may be nothing but the rounding of that sum.
        rounding = 4 * _ROUNDOFF * (abs(coefficients) @ sizes)
        self.norms[
            :, (_largest_in_rows(self.w) <= rounding) & (self.norms[0] * sizes.max(initial=0) ** 2 < 1e-12)
        ] = 0

    def _centred(self, rows: Any) -> Any:
        if not sparse.issparse(rows):
            return rows - self.centre
        return rows - sparse.csr_array(np.ones((rows.shape[0], 1))) @ sparse.csr_array(self.centre[None])

    def _pieces(self, count: int) -> list[slice]:
        width = self.X.nnz // self.X.shape[0] if sparse.issparse(self.X) else self.X.shape[1]
        size = 64 + _CELLS_AT_ONCE // (8 + width)
        return [slice(begin, begin + size) for begin in range(0, count, size)]

    def sums(self, rows: Indices, machines: Indices) -> Floats:
        sums, columns = np.empty((len(machines), len(rows))), self.w[machines].T
        for piece in self._pieces(len(rows)):
            sums[:, piece] = to_dense(self._centred(self.X[rows[piece]]) @ columns).T
        return sums

    def squared_norms(self, index: int, rows: Indices, beta: Floats, sums: Floats) -> tuple[float, float]:
        return float(self.norms[0, index]), float(self.norms[1, index])


def _largest_in_rows(matrix: Any) -> Floats:
    return np.ravel(to_dense(abs(matrix).max(axis=1)))


def gather_evidence(
    machine: Machine,
    model: Model,
    X: Any,
    targets: Any,
    weights: Floats,
    bounds: Floats,
    n_jobs: int | None,
) -> Iterator[Evidence]:
    """For each machine. A classifier's `targets` are class numbers, or −1 for a label that it never saw."""
    starts, positions, values = model.weights
    count, machines = len(targets), np.arange(len(model.biases))
    coefficients = sparse.csr_array((values, positions, starts), shape=(len(machines), len(model.support)))
    scores: _LinearScores | _KernelScores
    if model.kernel.name == "linear":
        scores = _LinearScores(machine, model, X, coefficients)
    else:
        scores = _KernelScores(model, X, coefficients, n_jobs)

    def evidence(index: int, rows: Indices, own_targets: Floats, sums: Floats) -> Evidence:
        entries = slice(starts[index], starts[index + 1])
        vectors, beta = model.support[positions[entries]], np.zeros(len(rows))
        places = rows.searchsorted(vectors).clip(max=len(rows) - 1)
        if (rows[places] != vectors).any():
            raise ValueError("The support vectors' labels in y are not those that the model was fitted on.")
        beta[places] = values[entries]
        numbers = float(scores.biases[index]), *scores.squared_norms(index, rows, beta, sums)
        mass, error = float(weights[rows].sum()), float(scores.weight_errors[index])
        return Evidence(rows, own_targets, bounds[rows], mass, beta, sums, *numbers, error)

    if model.class_sizes is None:
        everything = np.arange(count)
        for index, sums in enumerate(scores.sums(everything, machines)):
            positive = index if len(machines) > 1 else 1
            own_targets = np.where(targets == positive, 1.0, -1.0) if machine.is_classifier else targets
            yield evidence(index, everything, own_targets, sums)
        return

    # A row is scored only by the machines of its own class, in the order of the other class.
    firsts, seconds = np.triu_indices(len(model.class_sizes), 1)
    members = [np.flatnonzero(targets == own) for own in range(len(model.class_sizes))]
    by_class = [
        scores.sums(rows, machines[(firsts == own) | (seconds == own)]) for own, rows in enumerate(members)
    ]
    for index, (first, second) in enumerate(zip(firsts.tolist(), seconds.tolist(), strict=True)):
        rows = np.concatenate([members[first], members[second]])
        order = rows.argsort()
        sums = np.concatenate([by_class[first][second - 1], by_class[second][first]])
        yield evidence(index, rows[order], np.where(order < len(members[first]), 1.0, -1.0), sums[order])
