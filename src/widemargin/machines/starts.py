"""Feasible points to start from: from nothing, or from an earlier model."""

import numpy as np

from widemargin.machines.model import Model
from widemargin.machines.reductions import Posed
from widemargin.machines.sample import Sample
from widemargin.solvers.problem import Floats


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
    edges = np.union1d(batch.offsets, batch.offsets[:-1] + batch.splits).tolist()
    for group, span in enumerate(map(slice, edges, edges[1:])):
        values = beta[span]
        if posed.totals is not None:
            _fill(values, batch.upper[span] + batch.lower[span], posed.totals[group])
            continue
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


def _fill(values: Floats, limits: Floats, total: float) -> None:
    """Bring values of one sign to their total: by scaling, then by filling up one after another."""
    if values.any():
        values *= total / values.sum()
    sizes, limits, total, sign = np.abs(values), np.abs(limits), abs(total), np.sign(total)
    sizes = np.where(sizes >= limits * (1 - 1e-13), limits, sizes)
    missing = total - sizes.sum()
    if missing > 1e-13 * total:
        # Scattered rows, since the first rows of a sorted file say little about the rest.
        order = np.argsort(np.arange(len(sizes)) * 0.6180339887498949 % 1 - (sizes > 0))
        room = (limits - sizes)[order]
        full = int(np.searchsorted(room.cumsum(), missing * (1 + 1e-13), side="right"))
        sizes[order[:full]] = limits[order[:full]]
        missing = total - sizes.sum()
        if full < len(order) and missing > 1e-13 * total:
            sizes[order[full]] += min(missing, room[full])
    values[:] = sizes * sign
