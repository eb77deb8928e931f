"""The unit of a search's work: some folds at one kernel, along all its values of C and ε."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from widemargin.kernels.kernel import Kernel
from widemargin.machines.cross_validation import CrossValidation, Fold
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Status, Unbounded
from widemargin.solvers.solver import solver_for
from widemargin.tuning.grid import Point
from widemargin.tuning.scoring import Judge
from widemargin.tuning.study import Study


class Task(NamedTuple):
    points: dict[int, Point]  # by their numbers in the search; all have the same γ or σ
    folds: Sequence[int]


class Trial(NamedTuple):
    """One point on one fold. Folds that were solved together share their time evenly."""

    point: int
    fold: int
    score: float  # NaN if the fold has no hard margin
    fit_time: float
    score_time: float
    status: Status


def tasks_for(points: dict[int, Point], folds: int) -> list[Task]:
    """A task for each width, the middle ones first, so that a search cut short has tried the likeliest."""
    groups: dict[object, dict[int, Point]] = {}
    for number, point in points.items():
        groups.setdefault(point.get("gamma", point.get("sigma")), {})[number] = point
    ordered = sorted(enumerate(groups.items()), key=lambda item: abs(item[0] - len(groups) / 2))
    tasks = []
    for _, (width, group) in ordered:
        if width == "scale":  # it depends on the training rows, so each fold has its own kernel
            tasks += [Task(group, [fold]) for fold in range(folds)]
        else:
            tasks.append(Task(group, range(folds)))
    return tasks


def run_task(
    study: Study,
    task: Task,
    control: Control,
    on_point: Callable[[Point, int], None] = lambda point, folds: None,
) -> list[Trial]:
    """The trials that finish before the control's deadline. `on_point` hears each, and how many folds."""
    folds = [_fold(study, number) for number in task.folds]
    judges = [Judge(study, *study.splits[number]) for number in task.folds]
    kernel = _kernel(study, next(iter(task.points.values())), folds[0])
    validation = CrossValidation(solver_for(study.X, kernel, study.sample.rows, control), folds)
    machine, trials = study.estimator._machine(), []
    for number, point in sorted(
        task.points.items(), key=lambda item: (item[1]["C"], -item[1].get("epsilon", 0))
    ):
        began = time.perf_counter()
        try:
            held_out = validation.held_out(machine._replace(C=point["C"], epsilon=point.get("epsilon", 0.0)))
        except Unbounded:
            control.cancelled = False
            trials += [Trial(number, fold, math.nan, 0.0, 0.0, Status.OPTIMAL) for fold in task.folds]
            continue
        if held_out.status == Status.MAX_TIME:
            break
        fit_time = (time.perf_counter() - began) / len(folds)
        for fold, judge, scores in zip(task.folds, judges, held_out.scores, strict=True):
            began = time.perf_counter()
            score = judge.score(point, scores)
            trials.append(Trial(number, fold, score, fit_time, time.perf_counter() - began, held_out.status))
        on_point(point, len(folds))
    return trials


def _fold(study: Study, number: int) -> Fold:
    fold = Fold.of(study.sample, *study.splits[number], study.class_weights)
    if not fold.sample.weights.any():
        raise ValueError(f"Fold {number} of cv has no training row with a positive sample weight.")
    if getattr(study.estimator, "class_weight", None) != "balanced":
        return fold
    totals = np.bincount(fold.sample.targets, fold.sample.weights)
    share = totals.sum() / np.count_nonzero(totals)
    return fold._replace(class_weights=np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0))


def _kernel(study: Study, point: Point, fold: Fold) -> Kernel:
    estimator, sample = clone(study.estimator).set_params(**point), fold.sample
    trained = sample._replace(
        rows=sample.rows[sample.weights > 0], weights=sample.weights[sample.weights > 0]
    )
    return estimator._kernel(estimator._kernel_shape(), study.X, trained)
