"""Feasible points to start from: from nothing, or from an earlier model."""

import math

import numpy as np

from widemargin.machines.model import Model
from widemargin.machines.reductions import Posed
from widemargin.machines.sample import Sample
from widemargin.runtime.compiling import compiled, internal
from widemargin.solvers.problem import Floats, Indices


def cold_start(posed: Posed) -> Floats:
    zeros = np.zeros(len(posed.members))
    return zeros if posed.totals is None else made_feasible(posed, zeros)


def warm_start(posed: Posed, sample: Sample, model: Model) -> Floats:
    """The earlier model's coefficients, for the rows that have the same numbers now."""
    batch, weights = posed.batch, model.weights
    guess, row_owners = np.zeros(len(posed.members)), np.append(sample.owners, -1)
    owners = row_owners[np.minimum(model.support, len(sample.owners))]
    for index in range(len(batch.splits)):
        entries = slice(*weights.starts[posed.first + index : posed.first + index + 2])
        by_member = np.bincount(
            owners[weights.positions[entries]] + 1, weights.values[entries], len(sample.rows) + 1
        )
        guess[batch.span(index)] = by_member[posed.members[batch.span(index)] + 1]
    return made_feasible(posed, guess)


def made_feasible(posed: Posed, guess: Floats) -> Floats:
    """A point near `guess`, and like it in shape, that keeps the bounds and the sums."""
    batch = posed.batch
    beta = np.where(guess > 0, batch.upper > 0, batch.lower < 0) * guess
    if posed.totals is not None:
        _fill_all(batch.offsets, batch.splits, beta, batch.upper + batch.lower, posed.totals)
        return beta
    for span in map(batch.span, range(len(batch.splits))):
        values = beta[span]
        limits = np.where(values > 0, batch.upper[span], batch.lower[span])
        present = values != 0
        values *= min(1.0, (limits[present] / values[present]).min(initial=1.0))
        values.clip(batch.lower[span], batch.upper[span], out=values)
        positive, negative = values[values > 0].sum(), -values[values < 0].sum()
        if abs(positive - negative) > 1e-13 * positive:
            values[values > 0 if positive > negative else values < 0] *= min(positive, negative) / max(
                positive, negative
            )
    return beta


@compiled
def _fill_all(offsets: Indices, splits: Indices, beta: Floats, limits: Floats, totals: Floats) -> None:
    sums = len(totals) // len(splits)
    for index in range(len(totals)):
        problem = index // sums
        middle = offsets[problem] + splits[problem]
        begin, end = (middle, offsets[problem + 1]) if index % sums else (offsets[problem], middle)
        _fill(beta[begin:end], limits[begin:end], totals[index])


@internal
def _fill(values: Floats, limits: Floats, total: float) -> None:
    """Bring values of one sign to their total: by scaling, then by filling up one after another."""
    count, present, missing, crumb = len(values), 0.0, abs(total), 1e-13 * abs(total)
    for i in range(count):
        present += values[i]
    for i in range(count):
        scaled = values[i] * (total / present) if present else 0.0
        values[i] = limits[i] if abs(scaled) >= abs(limits[i]) * (1 - 1e-13) else scaled
        missing -= abs(values[i])
    # Scattered rows, since the first rows of a sorted file say little about the rest.
    stride = int(0.618 * count) + 1
    while math.gcd(stride, count) > 1:
        stride += 1
    lost = 0.0  # to rounding, in a long run of equal subtractions
    for turn in range(2 * count):
        i = turn * stride % count
        if missing > crumb and (values[i] != 0 or turn >= count):  # those in use first
            room = abs(limits[i] - values[i])
            values[i] = limits[i] if room <= missing + crumb else values[i] + math.copysign(missing, total)
            before, missing = missing, missing - (room + lost)
            lost = (missing - before) + (room + lost)
