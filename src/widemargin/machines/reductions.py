"""Each machine as the one dual problem. See docs/mathematics.md."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from widemargin.machines.machine import Machine
from widemargin.machines.sample import Sample
from widemargin.solvers.problem import OWN_MARGIN, Batch, Floats, Indices

_MOST_VARIABLES = 1 << 21  # in one batch, unless one problem has more


class Posed(NamedTuple):
    """A batch of a machine's problems, with the way back to the sample."""

    batch: Batch
    first: int  # the number of its first problem among the machine's
    members: Indices  # each variable's member of the sample
    lines: Indices | int  # the line of the dual coefficients that each variable belongs to
    totals: Floats | None  # what each sum must be, in order; None if all are 0
    offset: float = 0.0  # taken from the targets, and to be added to the bias


@lru_cache(16)
def class_pairs(classes: int) -> tuple[Indices, Indices]:
    """The positive and the negative class of each one-against-one machine."""
    positive, negative = np.triu_indices(classes, 1)
    return (negative, positive) if classes == 2 else (positive, negative)


def unit_costs(machine: Machine, sample: Sample, class_weights: Floats | None) -> Floats:
    """Each member's bound for a unit of weight."""
    cost = 1.0
    if machine.kind not in ("nu_svc", "one_class"):
        cost = machine.C / sample.weights.sum() if machine.reduction == "mean" else float(machine.C)
    if class_weights is None:
        return np.full(len(sample.rows), cost)
    return (np.where(class_weights > 0, cost, 0.0) * class_weights)[sample.targets]


def target_spread(sample: Sample) -> tuple[float, float]:
    """The targets' mean and standard deviation. Constant targets count as having a spread of 1."""
    shares = sample.weights / sample.weights.sum()
    distances = sample.targets - sample.targets[0]
    mean, reach = float((shares * distances).sum()), float(np.abs(distances).max())
    if reach == 0:
        return float(sample.targets[0]), 1.0
    return float(sample.targets[0]) + mean, reach * math.sqrt(
        (shares * ((distances - mean) / reach) ** 2).sum()
    )


def pose(machine: Machine, sample: Sample, costs: Floats, classes: int) -> Iterator[Posed]:
    """The machine's problems, in batches of bounded size. `costs` are the `unit_costs`."""
    bounds = np.where(sample.weights > 0, costs, 0.0) * sample.weights
    if not machine.is_classifier:
        yield _pose_single(machine, sample, bounds, float(costs[0]))
        return
    against_rest = classes > 2 and machine.multi_class == "ovr"
    count = classes if against_rest else classes * (classes - 1) // 2
    size = len(bounds) if against_rest else 2 * len(bounds) // classes + 1
    together = max(2, _MOST_VARIABLES // size)
    for first in range(0, count, together):
        which = slice(first, min(first + together, count))
        if against_rest or classes == 2:
            sides = _against_rest(
                sample, np.arange(classes)[which] if against_rest else np.ones(1, int), machine
            )
        else:
            sides = _in_pairs(sample, classes, which)
        yield _pose_classes(machine, sample, bounds, first, *sides)


def _pose_single(machine: Machine, sample: Sample, bounds: Floats, cost: float) -> Posed:
    count, zeros = len(bounds), np.zeros(len(bounds))
    members, ends, mass = np.arange(count), np.array([0, count]), machine.nu * sample.weights.sum()
    if machine.kind == "one_class":
        batch = Batch(ends, sample.rows, zeros, zeros, bounds, 0.0, ends[1:], OWN_MARGIN)
        return Posed(batch, 0, members, 0, np.array([mass]))
    mean, spread = target_spread(sample)
    targets = sample.targets - mean
    if machine.kind == "epsilon_svr":
        batch = Batch(ends, sample.rows, targets, -bounds, bounds, float(machine.epsilon), ends[1:], spread)
        return Posed(batch, 0, members, 0, None, mean)
    # ‖β‖₁ ≤ cνM becomes two sums, over α and over −α*. Overlap between them takes up any slack.
    members = np.concatenate([members, members])
    lower, upper = np.concatenate([zeros, -bounds]), np.concatenate([bounds, zeros])
    batch = Batch(2 * ends, sample.rows[members], targets[members], lower, upper, 0.0, ends[1:], spread)
    return Posed(batch, 0, members, 0, np.array([0.5, -0.5]) * cost * mass, mean)


Sides = tuple[Indices, Indices, Floats, Indices | int]  # offsets, members, labels of ±1, lines


def _against_rest(sample: Sample, chosen: Indices, machine: Machine) -> Sides:
    count, is_positive = len(sample.rows), sample.targets == chosen[:, None]
    if machine.kind == "nu_svc":  # each sum's variables go together
        members = np.argsort(~is_positive, axis=1, kind="stable")
        is_positive = np.take_along_axis(is_positive, members, axis=1)
    else:
        members = np.tile(np.arange(count), len(chosen))
    lines = np.repeat(chosen, count) if sample.targets.max() > 1 else 0
    return np.arange(len(chosen) + 1) * count, members.ravel(), is_positive.ravel() * 2.0 - 1, lines


def _in_pairs(sample: Sample, classes: int, which: slice) -> Sides:
    pairs = np.array(class_pairs(classes)).T[which]
    own, other = pairs.ravel(), pairs[:, ::-1].ravel()
    sizes = np.bincount(sample.targets, minlength=classes)
    lengths = sizes[own]
    ends = lengths.cumsum()
    places = np.arange(ends[-1]) + (sizes.cumsum()[own] - ends).repeat(lengths)
    members = sample.targets.argsort(kind="stable")[places]
    is_positive = own < other
    labels, lines = (is_positive * 2.0 - 1).repeat(lengths), (other - is_positive).repeat(lengths)
    return np.concatenate([[0], ends[1::2]]), members, labels, lines


def _pose_classes(
    machine: Machine,
    sample: Sample,
    bounds: Floats,
    first: int,
    offsets: Indices,
    members: Indices,
    labels: Floats,
    lines: Indices | int,
) -> Posed:
    signed = bounds[members] * labels
    lower, upper, rows = np.minimum(signed, 0.0), np.maximum(signed, 0.0), sample.rows[members]
    if machine.kind == "c_svc":
        batch = Batch(offsets, rows, labels, lower, upper, 0.0, offsets[1:] - offsets[:-1], 1.0)
        return Posed(batch, first, members, lines, None)

    def total(values: Any) -> Floats:
        return np.add.reduceat(values, offsets[:-1])

    mass = total(sample.weights[members])
    largest = float((2 * np.minimum(total(upper), total(-lower)) / mass).min())
    if machine.nu > largest * (1 + 1e-12):
        raise ValueError(
            f"The specified nu is infeasible: nu={machine.nu:g}, but the smaller class can't carry half. "
            f"The largest feasible nu is {math.floor(largest * 1e6 * (1 + 1e-13)) / 1e6 or largest:.6g}."
        )
    splits = total((labels > 0) * 1.0).astype(np.int64)
    batch = Batch(offsets, rows, np.zeros(len(rows)), lower, upper, 0.0, splits, OWN_MARGIN)
    return Posed(batch, first, members, lines, np.outer(mass, [machine.nu / 2, -machine.nu / 2]).ravel())
