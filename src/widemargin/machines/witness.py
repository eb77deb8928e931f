"""The proof that no hard margin, or no function within a hard tube, exists."""

from typing import Any

import numpy as np

from widemargin.kernels.gram import Gram, centred
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import is_dense
from widemargin.kernels.summaries import first_twins
from widemargin.kernels.tiles import take
from widemargin.machines.machine import Machine
from widemargin.machines.sample import Sample
from widemargin.solvers.problem import Floats, Indices, NotSeparableError, Unbounded

_COINCIDE = 1e-12  # a distance between the means, relative to the rows' own spread


def refuse_clashing_twins(machine: Machine, X: Any, sample: Sample, costs: Floats) -> None:
    """Equal rows with different labels, or with targets too far apart, are a witness for any kernel."""
    members = np.flatnonzero(costs > 0)
    twins = first_twins(X, sample.rows[members], np.zeros(len(members)))
    order = members[np.lexsort((sample.targets[members], twins))]
    twins.sort()
    lowest = order[np.searchsorted(twins, twins)]
    spread = sample.targets[order] - sample.targets[lowest]
    if spread.max(initial=0) > (0 if machine.is_classifier else 2 * machine.epsilon):
        pair = sample.rows[[lowest[spread.argmax()], order[spread.argmax()]]]
        raise _error(machine, pair, np.array([-1.0, 1.0]), proven=True)


def explain(machine: Machine, kernel: Kernel, X: Any, unbounded: Unbounded) -> NotSeparableError:
    """Turn the direction in which the dual has no end into the user's error."""
    kept = np.abs(unbounded.ray) > 1e-13 * np.abs(unbounded.ray).max()
    rows, ray = unbounded.rows[kept], unbounded.ray[kept]
    for _ in range(2):
        ray = _balanced(ray)
        # Distinct rows are always independent under a radial kernel, and equal ones were looked for.
        if kernel.is_radial and kernel.gamma > 0:
            break
        columns = _columns(kernel, take(X, rows) if kernel.name != "precomputed" else X[np.ix_(rows, rows)])
        sharper = _sharpened(columns, ray)
        if np.abs(columns @ sharper).max(initial=0) <= _COINCIDE:
            return _error(machine, rows[sharper != 0], sharper[sharper != 0], proven=True)
        kept = np.abs(ray) > 1e-8 * np.abs(ray).max()
        rows, ray = rows[kept], ray[kept]
    return _error(machine, rows, _balanced(ray), proven=False)


def _balanced(ray: Floats) -> Floats:
    return ray / np.where(ray > 0, ray[ray > 0].sum(), -ray[ray < 0].sum())


def _columns(kernel: Kernel, vectors: Any) -> Floats:
    """A column for each row, on a scale of 1, such that a witness weighs them to nothing."""
    if kernel.name == "linear":
        if not is_dense(vectors):
            vectors = vectors[:, np.unique(vectors.indices)].toarray()
        columns = centred(vectors, vectors[0]).T
        return columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)
    gram = Gram(kernel, vectors, 0)
    everything = np.arange(gram.size)
    columns = gram.exact.block(everything, everything)[:, : gram.size]
    return columns / max(np.abs(columns).max(), 1e-300)


def _sharpened(columns: Floats, ray: Floats) -> Floats:
    """The ray with what is left of columns @ ray taken out, if that is a small correction."""
    if len(ray) > 2000:
        return ray
    system = np.vstack([columns, ray > 0, ray < 0])
    error = np.concatenate([columns @ ray, [0.0, 0.0]])
    sharper = ray - np.linalg.lstsq(system, error, rcond=1e-6)[0]
    sharper[(sharper * np.sign(ray) < 1e-12)] = 0
    return _balanced(sharper) if np.abs(sharper - ray).max() < 1e-4 else ray


def _error(machine: Machine, rows: Indices, ray: Floats, proven: bool) -> NotSeparableError:
    order = np.argsort(rows)
    rows, ray = rows[order], ray[order]
    shown = ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8} more" if len(rows) > 8 else "")
    if machine.is_classifier and proven:
        message = (
            f"The classes are not separable with this kernel: weighted means of rows {shown}, one mean for "
            "each class, coincide in feature space."
        )
    elif machine.is_classifier:
        message = (
            "If there is a margin, it is too thin for float64 to tell: weighted means of rows "
            f"{shown}, one mean for each class, all but coincide in feature space."
        )
    elif proven:
        message = f"No function of this kernel stays within epsilon of the targets of rows {shown}."
    else:
        message = (
            f"If a function stays within epsilon of the targets of rows {shown}, its margin is too thin "
            "for float64 to tell."
        )
    remedy = " The error's .rows and .weights show it. Use a finite C."
    return NotSeparableError(message + remedy, rows, np.abs(ray) if machine.is_classifier else ray)
