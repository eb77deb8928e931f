"""The scores that an audit rests on: each machine on its own training rows, in float64 and in O(n) memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.kernels.gram import Gram, centred, linear_centre
from widemargin.kernels.layout import to_dense
from widemargin.kernels.sweep import Weights
from widemargin.machines.audit.conditions import Evidence
from widemargin.machines.machine import Machine
from widemargin.machines.model import Model
from widemargin.machines.reductions import class_pairs
from widemargin.runtime.threads import thread_count
from widemargin.solvers.conditions import ROUNDOFF
from widemargin.solvers.problem import Floats, Indices

_CELLS_AT_ONCE = 1 << 20


class _KernelScores:
    def __init__(self, model: Model, X: Any, coefficients: Any, n_jobs: int | None) -> None:
        self.gram = Gram(model.kernel, X, 0)
        self.support, self.coefficients = model.support, coefficients
        self.threads = thread_count(n_jobs) if self.gram.size * len(model.support) > 1e6 else 1
        self.biases, self.weight_errors = model.biases, np.zeros(len(model.biases))

    def sums(self, rows: Indices, machines: Indices) -> Floats:
        chosen = self.coefficients[machines]
        weights = Weights(chosen.indptr.astype(np.int64), chosen.indices.astype(np.int64), chosen.data)
        return self.gram.exact.sums(rows, self.support, weights, self.threads)

    def squared_norm(self, index: int, rows: Indices, beta: Floats, sums: Floats) -> float:
        """0 where Kβ is nothing but rounding."""
        lengths = np.sqrt(np.abs(self.gram.diagonal[rows]))
        is_noise = (np.abs(sums) <= 4 * ROUNDOFF * (np.abs(beta) @ lengths) * lengths).all()
        return 0.0 if is_noise else float(beta @ sums)


class _LinearScores:
    """About a centre, so that a large offset cancels in the bias alone."""

    def __init__(self, model: Model, X: Any, coefficients: Any, stated: Any) -> None:
        self.X, self.centre, self.w = X, linear_centre(model.vectors), model.linear_weights
        self.biases = model.biases + self.w @ self.centre
        self.weight_errors = _largest_in_lines(self.w - stated)
        sizes = np.zeros(len(model.support))
        for piece in self._pieces(len(sizes)):
            sizes[piece] = _largest_in_lines(centred(model.vectors[piece], self.centre))
        self.is_noise = _largest_in_lines(self.w) <= 4 * ROUNDOFF * (abs(coefficients) @ sizes)
        self.squared_norms = (self.w * self.w).sum(axis=1)

    def _pieces(self, count: int) -> list[slice]:
        width = self.X.nnz // self.X.shape[0] if sparse.issparse(self.X) else self.X.shape[1]
        size = 64 + _CELLS_AT_ONCE // (8 + width)
        return [slice(begin, begin + size) for begin in range(0, count, size)]

    def sums(self, rows: Indices, machines: Indices) -> Floats:
        sums, columns = np.empty((len(machines), len(rows))), self.w[machines].T
        for piece in self._pieces(len(rows)):
            product = centred(self.X[rows[piece]], self.centre) @ columns
            sums[:, piece] = to_dense(product).T
        return sums

    def squared_norm(self, index: int, rows: Indices, beta: Floats, sums: Floats) -> float:
        return 0.0 if self.is_noise[index] else float(self.squared_norms[index])


def _largest_in_lines(matrix: Any) -> Floats:
    largest = abs(matrix).max(axis=1)
    return np.ravel(to_dense(largest))


def gather_evidence(
    machine: Machine,
    model: Model,
    X: Any,
    targets: Any,
    weights: Floats,
    bounds: Floats,
    stated_weights: Any,
    n_jobs: int | None,
) -> Iterator[Evidence]:
    """For each machine. A classifier's `targets` are class numbers, or −1 for a label that it never saw."""
    starts, positions, values = model.weights
    count, machines = len(targets), np.arange(len(model.biases))
    coefficients = sparse.csr_array((values, positions, starts), shape=(len(machines), len(model.support)))
    scores: _LinearScores | _KernelScores
    if model.kernel.name == "linear":
        scores = _LinearScores(model, X, coefficients, stated_weights)
    else:
        scores = _KernelScores(model, X, coefficients, n_jobs)

    def evidence(index: int, rows: Indices, own_targets: Floats, sums: Floats) -> Evidence:
        entries = slice(starts[index], starts[index + 1])
        vectors, beta = model.support[positions[entries]], np.zeros(len(rows))
        places = rows.searchsorted(vectors).clip(max=len(rows) - 1)
        if (rows[places] != vectors).any():
            raise ValueError("The support vectors' labels in y are not those that the model was fitted on.")
        beta[places] = values[entries]
        numbers = float(scores.biases[index]), scores.squared_norm(index, rows, beta, sums)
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
    firsts, seconds = class_pairs(len(model.class_sizes))
    members = [np.flatnonzero(targets == own) for own in range(len(model.class_sizes))]
    lines = [
        scores.sums(rows, machines[(firsts == own) | (seconds == own)]) for own, rows in enumerate(members)
    ]
    for index, (first, second) in enumerate(zip(firsts.tolist(), seconds.tolist(), strict=True)):
        rows = np.concatenate([members[first], members[second]])
        order = rows.argsort()
        sums = np.concatenate([lines[first][second - 1], lines[second][first]])
        yield evidence(index, rows[order], np.where(order < len(members[first]), 1.0, -1.0), sums[order])
