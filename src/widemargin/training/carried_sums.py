"""A fit's Kβ on its rows, carried to the next fit, which then pays only for the rows that changed.

It is only a hint to the solver and the certifier, and it comes with its errors like any other.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.formulations.formulation import DualBatch
from widemargin.kernels.layout import stacked
from widemargin.model.model import Model
from widemargin.solvers.plan import MOST_EXACT_ROWS
from widemargin.solvers.solution import Solution
from widemargin.training.job import Job
from widemargin.training.warm_start import WarmStart, identities, places_of

_MOST_CELLS = 1 << 24  # of machines × rows
_ROUNDING = 1e-13  # relative: a change of γ or of a coefficient that moves no sum by more than its error
_WORN = 30  # tolerances. Errors add up from fit to fit, and larger ones leave too many rows to recompute


class CarriedSums(NamedTuple):
    """The matrices are machines × groups of equal rows, and NaN where a machine doesn't have the row."""

    names: Any  # the groups' digests, in order
    sums: Floats
    errors: Floats

    @classmethod
    def of(cls, job: Job, dual: DualBatch, solution: Solution, divisors: Floats | None) -> "CarriedSums":
        batch, (names, groups) = dual.batch, np.unique(identities(job), return_inverse=True)
        sums, errors = np.full((2, batch.problems, len(names)), np.nan)
        cells = batch.spread(np.arange(batch.problems)), groups[dual.positions]
        scales = 1.0 if divisors is None else batch.spread(divisors)
        sums[cells], errors[cells] = (batch.target - solution.gradient) / scales, solution.errors / scales
        return cls(names, sums, errors)


def can_carry(job: Job, machines: int) -> bool:
    """Tiny fits and linear ones compute their gradient in no time."""
    has_features = job.data.is_local and not job.kernel.is_supplied and job.kernel.name != "linear"
    return has_features and MOST_EXACT_ROWS < len(job.rows.rows) < _MOST_CELLS / machines


class KnownGradient(NamedTuple):
    gradient: Floats
    errors: Floats
    evaluations: int


def gradient_at(job: Job, warm: WarmStart, dual: DualBatch, start: Floats) -> KnownGradient | None:
    """None if the earlier sums don't apply, or would save nothing. `dual` has all the machines."""
    model, batch = warm.model, dual.batch
    carried = model.carried_sums
    is_alike = math.isclose(model.kernel.gamma, job.kernel.gamma, rel_tol=_ROUNDING)
    if carried is None or not (is_alike and replace(model.kernel, gamma=job.kernel.gamma) == job.kernel):
        return None
    if not warm.is_by_value or model.vectors.shape[1] != job.data.shape[1]:
        return None
    # A machine's start is a multiple of one earlier machine, plus a change on few vectors.
    sources, factors = np.zeros(batch.problems, np.int64), np.zeros(batch.problems)
    kept = np.flatnonzero(warm.numbers >= 0)
    sources[warm.numbers[kept]], factors[warm.numbers[kept]] = kept, warm.signs[kept]
    factors *= warm.factors
    machines, groups = batch.spread(np.arange(batch.problems)), warm.groups[dual.positions]
    earlier = model.weights.as_matrix(len(model.support))[sources].toarray() * factors[:, None]
    change, has_left = np.zeros((batch.problems, len(warm.names))), warm.vector_groups < 0
    np.add.at(change, (machines, groups), start)
    np.subtract.at(change.T, warm.vector_groups[~has_left], earlier.T[~has_left])
    changed = np.flatnonzero((np.abs(change) > _ROUNDING * np.abs(start).max()).any(axis=0))

    places = places_of(carried.names, warm.names)[groups]
    cells, scales = (sources[machines], places), factors[machines]
    sums, errors = carried.sums[cells] * scales, carried.errors[cells] * np.abs(scales)
    is_unknown = ((places < 0) | np.isnan(sums)) & (scales != 0)
    unknown, among_unknown = np.unique(groups[is_unknown], return_inverse=True)
    sums[is_unknown | (scales == 0)] = errors[is_unknown | (scales == 0)] = 0.0
    evaluations = (len(changed) + int(has_left.sum())) * len(warm.names) + len(unknown) * len(model.support)
    afresh = int(batch.sizes @ batch.sum((start != 0) * 1))
    if evaluations > afresh or errors.max() > _WORN * job.settings.tol * min(1.0, abs(batch.scale)):
        return None

    def scores(vectors: Any, coefficients: Floats, which: Indices) -> Floats:
        """In float64, as machines × these groups."""
        if not (len(which) and vectors.shape[0]):
            return np.zeros((batch.problems, len(which)))
        expansion = Model(
            job.kernel, np.arange(vectors.shape[0]), vectors, coefficients, np.zeros(batch.problems)
        )
        return expansion.scores(job.data.take(warm.rows[which]), job.settings.n_jobs).T

    sums[is_unknown] = scores(model.vectors, earlier, unknown)[machines[is_unknown], among_unknown]
    vectors = stacked([job.data.take(warm.rows[changed]), model.vectors[has_left]])
    coefficients = np.hstack([change[:, changed], -earlier[:, has_left]])
    sums += scores(vectors, coefficients, np.arange(len(warm.names)))[machines, groups]
    return KnownGradient(batch.target - sums, errors, evaluations)
