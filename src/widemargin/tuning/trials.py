"""The unit of a search's work: some folds at one kernel, along all its values of C and ε."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from widemargin.machines.cross_validation import CrossValidation, Trained
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Status, Unbounded
from widemargin.tuning.grid import Point
from widemargin.tuning.scoring import Judge
from widemargin.tuning.sharing import shared_kernel
from widemargin.tuning.study import Study

_POINTS_AT_ONCE = 12
_NUMBERS_AT_ONCE = 1 << 22  # coefficients and scores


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
    with shared_kernel(study, list(task.points.values()), task.folds, control) as validation:
        return [trial for some in _path(validation, study, task, on_point) for trial in some]


def _path(
    validation: CrossValidation, study: Study, task: Task, on_point: Callable[[Point, int], None]
) -> Iterator[list[Trial]]:
    """Go up in C, and score several points at a time."""
    machine, waiting = study.estimator._machine(), _Waiting(validation, study, task)
    for number in sorted(
        task.points, key=lambda at: (task.points[at]["C"], -task.points[at].get("epsilon", 0))
    ):
        point, began = task.points[number], time.perf_counter()
        try:
            trained = validation.train(machine._replace(C=point["C"], epsilon=point.get("epsilon", 0.0)))
        except Unbounded:
            validation.solver.control.cancelled = False  # which stopped the other folds
            yield [Trial(number, fold, math.nan, 0.0, 0.0, Status.OPTIMAL) for fold in task.folds]
            continue
        if trained.status == Status.MAX_TIME:
            break
        waiting.points[number] = trained, (time.perf_counter() - began) / len(task.folds)
        on_point(point, len(task.folds))
        if len(waiting.points) == _POINTS_AT_ONCE or len(waiting.points) * trained.size > _NUMBERS_AT_ONCE:
            yield waiting.scored()
    yield waiting.scored()


class _Waiting:
    """Points that are trained, each with its seconds for a fold, until they are scored together."""

    def __init__(self, validation: CrossValidation, study: Study, task: Task) -> None:
        self.validation, self.task = validation, task
        self.judges = [Judge(study, *study.splits[number]) for number in task.folds]
        self.points: dict[int, tuple[Trained, float]] = {}

    def scored(self) -> list[Trial]:
        points, self.points, trials = self.points, {}, []
        for place, (fold, judge) in enumerate(
            zip(self.task.folds, self.judges, strict=True) if points else ()
        ):
            began = time.perf_counter()
            held_out = self.validation.scores(place, [trained for trained, _ in points.values()])
            scores = list(map(judge.score, (self.task.points[number] for number in points), held_out))
            score_time = (time.perf_counter() - began) / len(points)
            for (number, (trained, fit_time)), score in zip(points.items(), scores, strict=True):
                trials.append(Trial(number, fold, score, fit_time, score_time, trained.status))
        return trials
