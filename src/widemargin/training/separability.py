"""The proof that no hard margin, or no function within a hard tube, exists."""

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.dual.witness import NotSeparableError, Unbounded, feature_columns, find_witness, normalised
from widemargin.formulations.unique_rows import can_merge
from widemargin.kernels.centring import centred, linear_centre
from widemargin.kernels.kernel import Kernel
from widemargin.training.job import Job

_MOST_ROWS = 2000  # among which a witness is looked for, with their whole kernel in memory


def refuse_indefinite(kernel: Kernel, is_indefinite: bool = False) -> None:
    if is_indefinite or kernel.is_indefinite:
        raise ValueError(
            "C=inf needs a positive semi-definite kernel, and this one is indefinite, so no margin is "
            "defined. Use a finite C, or another kernel."
        )


def refuse_inseparable(job: Job, costs: Floats, is_indefinite: bool) -> None:
    """Duplicates with different labels, or with targets too far apart, are a witness for any kernel."""
    refuse_indefinite(job.kernel, is_indefinite)
    rows, places = job.rows, np.flatnonzero(costs > 0)
    if not can_merge(job.kernel, len(rows.rows)):
        return
    originals = job.data.first_duplicates(rows.rows[places], np.zeros(len(places)))
    order = places[np.lexsort((rows.targets[places], originals))]
    originals.sort()
    lowest = order[np.searchsorted(originals, originals)]
    spread = rows.targets[order] - rows.targets[lowest]
    if spread.max(initial=0) > 2 * _half_width(job):
        pair = rows.rows[[lowest[spread.argmax()], order[spread.argmax()]]]
        raise _error(job.formulation.is_classifier, pair, np.array([-1.0, 1.0]), proven=True)


def explain(job: Job, endless: Unbounded) -> NotSeparableError:
    """Turn the direction in which the dual has no end into the user's error."""
    sizes, is_classifier = np.abs(endless.ray), job.formulation.is_classifier
    if endless.is_witness:
        return _error(is_classifier, endless.rows[sizes > 0], endless.ray[sizes > 0], proven=True)
    kept = np.argsort(-sizes, kind="stable")[: min(_MOST_ROWS, np.count_nonzero(sizes > 1e-13 * sizes.max()))]
    rows, ray = endless.rows[kept], endless.ray[kept]
    # Distinct rows are always independent under a radial kernel, and duplicates were looked for.
    if not (job.kernel.is_radial and job.kernel.gamma > 0):
        targets = job.rows.targets[job.rows.owners[rows]]
        gains = (
            np.ones(len(ray))
            if is_classifier
            else np.sign(ray) * (targets - np.median(targets)) - _half_width(job)
        )
        if (witness := find_witness(_columns(job, rows), ray, gains)) is not None:
            return _error(is_classifier, rows[witness != 0], witness[witness != 0], proven=True)
    return _error(is_classifier, rows, normalised(ray), proven=False)


def renumbered(error: NotSeparableError, rows: Indices) -> NotSeparableError:
    """The error of a fit to these ascending `rows` alone, for the data that they were taken from."""
    message = str(error).replace(f"rows {_listed(error.rows)}", f"rows {_listed(rows[error.rows])}")
    return NotSeparableError(message, rows[error.rows], error.weights)


def _listed(rows: Indices) -> str:
    return ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8} more" if len(rows) > 8 else "")


def _half_width(job: Job) -> float:
    return getattr(job.formulation, "epsilon", 0.0)


def _columns(job: Job, rows: Indices) -> Floats:
    """A column for each row, on a scale of 1, such that a witness weighs them to nothing."""
    if job.kernel.name == "linear":
        vectors = job.data.take(rows)
        return feature_columns(centred(vectors, linear_centre(vectors)))
    everything = np.arange(len(rows))
    values = (
        job.data.fetched(rows)
        .kernel_operator(job.kernel, None, job.settings)
        .exact.block(everything, everything)
    )
    return values[:, : len(rows)] / max(np.abs(values).max(), 1e-300)


def _error(is_classifier: bool, rows: Indices, ray: Floats, proven: bool) -> NotSeparableError:
    order = np.argsort(rows)
    rows, ray = rows[order], ray[order]
    shown = _listed(rows)
    if is_classifier and proven:
        message = (
            f"The classes are not separable with this kernel: weighted means of rows {shown}, one mean for "
            "each class, coincide in feature space."
        )
    elif is_classifier:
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
    return NotSeparableError(message + remedy, rows, np.abs(ray) if is_classifier else ray)
