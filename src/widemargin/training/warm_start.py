"""A feasible point to start from, out of an earlier model whose rows may have moved, left or been joined."""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.dual.feasibility import made_feasible
from widemargin.dual.problem import Batch, Floats, Indices
from widemargin.formulations.classifier import pair_numbers
from widemargin.formulations.formulation import DualBatch
from widemargin.kernels.digests import row_digests
from widemargin.model.model import Model
from widemargin.training.job import Job

_USUAL_TOP = 0.98  # the quantile of |β| / bound that stands for the largest. A few rows may have lost weight
_SLIGHT = 0.1  # a growth of the bounds that the multipliers on them follow, as when M changes a little


class WarmStart:
    """Equal rows form a group. The earlier coefficients are summed by group, for each machine and sign."""

    def __init__(self, job: Job, model: Model) -> None:
        self.model = model
        self.is_by_value = not (
            job.kernel.is_supplied or model.kernel.is_supplied or _are_rescaled(job, model)
        )
        by_number = np.append(job.rows.owners, -1)[np.minimum(model.support, len(job.rows.owners))]
        now = identities(job) if self.is_by_value else np.arange(len(job.rows.rows))
        before = row_digests(model.vectors).view(complex)[:, 0] if self.is_by_value else by_number
        self.names, firsts, self.groups = np.unique(now, return_index=True, return_inverse=True)
        self.rows, self.vector_groups = job.rows.rows[firsts], places_of(self.names, before)
        starts, positions, values = model.weights
        groups = self.vector_groups[positions]
        self.numbers, self.signs = np.arange(len(starts) - 1), np.ones(len(starts) - 1)
        machines = np.arange(len(starts) - 1).repeat(np.diff(starts))
        if job.formulation.is_classifier:
            # Equal rows may differ in class, so a vector that has kept its place speaks for that row.
            owners = by_number[positions]
            owners = np.where((owners >= 0) & (self.groups[owners] == groups), owners, firsts[groups])
            classes = np.where(groups >= 0, job.rows.targets[owners], -1)
            self.numbers, self.signs = _renumbered(job, 2 * machines + (values < 0), classes, len(starts) - 1)
            machines, values = self.numbers[machines], values * self.signs[machines]
        is_kept, self.count = (groups >= 0) & (machines >= 0), len(self.names)
        keys = 2 * (machines * self.count + groups) + (values < 0)
        self.keys, places = np.unique(keys[is_kept], return_inverse=True)
        self.totals = np.append(np.bincount(places, np.abs(values[is_kept])), 0.0)

    def point(self, dual: DualBatch, numbers: range) -> Floats:
        batch = dual.batch
        keys = 2 * (batch.spread(np.array(numbers)) * self.count + self.groups[dual.positions])
        sides = [
            (1.0, batch.upper, places_of(self.keys, keys)),
            (-1.0, -batch.lower, places_of(self.keys, keys + 1)),
        ]
        wanted, fullness, sizes = np.zeros(len(keys)), np.zeros(len(keys)), np.zeros(len(keys))
        for _, bounds, places in sides:
            is_own = (places >= 0) & (bounds > 0)
            own = places[is_own]
            fullness[is_own] = self.totals[own] / np.bincount(own, bounds[is_own])[own]
            sizes[is_own] += self.totals[own] / np.bincount(own)[own]
        self.factors = _factors(batch, fullness, sizes)
        factors = batch.spread(self.factors)
        for sign, bounds, places in sides:
            wanted += sign * _filled(places, self.totals[places] * factors, bounds, sign * batch.target)
        return made_feasible(batch, wanted, moves_few=self.model.carried_sums is not None)


def identities(job: Job) -> Any:
    """The unique rows' two digests, as complex numbers so that they sort as one."""
    return np.frombuffer(job.data.checksum(True), complex)[job.rows.rows]


def _are_rescaled(job: Job, model: Model) -> bool:
    """Whether the vectors have kept their places but changed a little, as after a scaler is refitted."""
    some = np.flatnonzero(model.support < job.data.shape[0])[:: len(model.support) // 32 + 1]
    if len(some) < 2 or model.vectors.shape[1] != job.data.shape[1]:
        return False
    vectors = sparse.csr_array(model.vectors[some])
    rows = sparse.csr_array(job.data.take(model.support[some]))
    own, others = abs(vectors - rows).sum(axis=1), abs(vectors[1:] - rows[:-1]).sum(axis=1)
    return bool(own.min() > 0 and own.mean() < others.mean() / 4)


def places_of(ordered: Any, wanted: Any) -> Indices:
    """−1 for those that are missing."""
    places = ordered.searchsorted(wanted)
    return np.where(np.append(ordered, -2)[places] == wanted, places, -1)


def _renumbered(job: Job, sides: Indices, classes: Indices, count: int) -> tuple[Indices, Floats]:
    """Each earlier machine's number now, or −1, and its sign. The labels of its vectors tell its classes."""
    known = classes >= 0
    entries = np.ones(np.count_nonzero(known)), (sides[known], classes[known] + 1)
    votes = sparse.coo_array(entries, shape=(2 * count, job.rows.classes + 1))
    positive, negative = np.ravel(votes.argmax(axis=1)).reshape(-1, 2).T - 1
    if job.rows.classes > 2 and not job.formulation.paired_classes(job.rows):
        return positive, np.ones(count)
    is_pair = (positive >= 0) & (negative >= 0) & (positive != negative)
    signs = np.where((positive < negative) == (job.rows.classes > 2), 1.0, -1.0)
    return np.where(is_pair, pair_numbers(positive, negative, job.rows.classes), -1), signs


def _factors(batch: Batch, fullness: Floats, sizes: Floats) -> Floats:
    """For each problem, so that the multipliers keep their shape and those on a bound stay on it."""
    factors = np.ones(batch.problems)
    if batch.totals.any():
        factors = np.abs(batch.totals).sum(axis=1) / np.maximum(batch.sum(sizes), 1e-200)
    ordered = fullness[np.lexsort((fullness, batch.spread(np.arange(batch.problems))))]
    support, ends = batch.sum((fullness > 0) * 1), batch.offsets[1:] - 1
    top, lower = (ordered[ends - (share * support).astype(int)] for share in (1 - _USUAL_TOP, _SLIGHT))
    is_on_bounds = (support * _SLIGHT >= 2) & (lower > top * (1 - 1e-9)) & (top * factors > 1 - _SLIGHT)
    return np.where(is_on_bounds | (top * factors > 1), 1 / np.maximum(top, 1e-200), factors)


def _filled(groups: Indices, totals: Floats, bounds: Floats, gains: Floats) -> Floats:
    """Share out each group's total. As at an optimum, the variable that gains most is filled first."""
    order = np.flatnonzero((groups >= 0) & (bounds > 0))
    order = order[np.lexsort((-gains[order], groups[order]))]
    room, shares = np.minimum(bounds, totals)[order], np.zeros(len(groups))
    before = room.cumsum() - room
    left = totals[order] - (before - before[groups[order].searchsorted(groups[order])])
    shares[order] = np.where(left > room * (1 - 1e-9), room, left * (left > 1e-9 * room))
    return shares
