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
from widemargin.solvers.conditions import Assessment, rounding_floor
from widemargin.solvers.outcome import Outcome
from widemargin.solvers.problem import Batch, Floats, Indices, NotSeparableError, Status, Unbounded
from widemargin.solvers.solver import Solver

_COINCIDE = 1e-12  # a distance between the means, relative to the rows' own spread
_MOST_ROWS = 2000  # among which a witness is looked for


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


def is_lost(batch: Batch, outcome: Outcome, index: int, solver: Solver, share: float) -> bool:
    """Whether a problem's scores may be off by this share of its scale, for all that float64 can tell."""
    floor = rounding_floor(batch.problem(index), outcome.beta[batch.span(index)], solver.gram.diagonal)
    return not Assessment(*outcome.assessments[index]).violation + floor < share * batch.scale


def require_separation(machine: Machine, batch: Batch, outcome: Outcome, solver: Solver) -> None:
    """A hard margin is no model if it stalled with rows on the wrong side, or well outside the tube."""
    for index in np.flatnonzero(outcome.status == Status.STALLED).tolist():
        if is_lost(batch, outcome, index, solver, 1.0 if machine.is_classifier else 0.01):
            raise Unbounded(batch.rows[batch.span(index)], outcome.beta[batch.span(index)])


def explain(
    machine: Machine, kernel: Kernel, X: Any, sample: Sample, endless: Unbounded
) -> NotSeparableError:
    """Turn the direction in which the dual has no end into the user's error."""
    sizes = np.abs(endless.ray)
    kept = np.argsort(-sizes, kind="stable")[: min(_MOST_ROWS, np.count_nonzero(sizes > 1e-13 * sizes.max()))]
    rows, ray = endless.rows[kept], endless.ray[kept]
    # Distinct rows are always independent under a radial kernel, and equal ones were looked for.
    if not (kernel.is_radial and kernel.gamma > 0):
        columns = _columns(kernel, take(X, rows) if kernel.name != "precomputed" else X[np.ix_(rows, rows)])
        signs, gains = np.sign(ray), np.ones(len(ray))
        if not machine.is_classifier:
            targets = sample.targets[sample.owners[rows]]
            gains = signs * (targets - np.median(targets)) - machine.epsilon
        exact = _exact_witness(columns, signs, gains)
        if exact is not None:
            return _error(machine, rows[exact != 0], exact[exact != 0], proven=True)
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


def _exact_witness(columns: Floats, signs: Floats, gains: Floats) -> Floats | None:
    """A β with these signs that weighs the columns to nothing, sums to 0 and gains; None if there is none."""
    from scipy.optimize import nnls

    system = np.vstack([columns * signs, signs, gains / (np.abs(gains).max() or 1.0)])
    try:
        sizes = nnls(system, np.eye(1, len(system), len(system) - 1)[0], maxiter=30 * len(signs))[0]
    except RuntimeError:  # rounding made it cycle
        return None
    beta = signs * np.where(sizes > 1e-14 * sizes.max(), sizes, 0.0)
    if not (beta.min() < 0 < beta.max()):
        return None
    beta = _balanced(beta)
    return beta if np.abs(columns @ beta).max(initial=0) <= _COINCIDE and gains @ np.abs(beta) > 0 else None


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
