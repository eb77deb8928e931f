"""The unit of a search's work: some folds at one kernel, along all its values of C, ε and ν."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from widemargin.dual.problem import Status
from widemargin.dual.witness import Unbounded
from widemargin.formulations.formulation import Formulation
from widemargin.runtime.interrupts import OutOfTime, time_limit
from widemargin.solvers.settings import Settings
from widemargin.training.cross_validation import CrossValidation, FoldModels
from widemargin.tuning.grid import Point
from widemargin.tuning.scoring import FoldScorer
from widemargin.tuning.search_settings import SearchSettings
from widemargin.tuning.shared_kernel import shared_kernel

_POINTS_AT_ONCE = 12
_NUMBERS_AT_ONCE = 1 << 22  # coefficients and scores


class KernelTask(NamedTuple):
    points: dict[int, Point]  # by their numbers in the search; all have the same γ or σ
    folds: Sequence[int]


class Trial(NamedTuple):
    """One point on one fold. Folds that were solved together share their time evenly."""

    point: int
    fold: int
    score: float  # NaN if the fold has no hard margin, or ν is infeasible
    fit_time: float
    score_time: float
    status: Status


def tasks_for(points: dict[int, Point], folds: int) -> list[KernelTask]:
    """A task for each width, the middle ones first, so that a search cut short has tried the likeliest."""
    groups: dict[object, dict[int, Point]] = {}
    for number, point in points.items():
        groups.setdefault(point.get("gamma", point.get("sigma")), {})[number] = point
    ordered = sorted(enumerate(groups.items()), key=lambda item: abs(item[0] - len(groups) / 2))
    tasks = []
    for _, (width, group) in ordered:
        if width == "scale":  # it depends on the training rows, so each fold has its own kernel
            tasks += [KernelTask(group, [fold]) for fold in range(folds)]
        else:
            tasks.append(KernelTask(group, range(folds)))
    return tasks


def run_task(
    search: SearchSettings,
    task: KernelTask,
    settings: Settings,
    cutoff: Callable[[], float],
    on_point: Callable[[Point, int], None] = lambda point, folds: None,
) -> list[Trial]:
    """The trials that finish before the `cutoff`, which may move. `on_point` hears each, and how many folds.

    It goes up in C, and scores several points at a time unless time may run out.
    """
    trials, base = list[Trial](), search.estimator._formulation()
    order = sorted(task.points.items(), key=lambda item: (item[1].get("C", 0), -item[1].get("epsilon", 0)))
    with suppress(OutOfTime):
        with time_limit(cutoff()):
            waiting = _Waiting(
                shared_kernel(search, list(task.points.values()), task.folds, settings), search, task
            )
        for number, point in order:
            formulation = replace(base, **{name: point[name] for name in point.keys() - {"gamma", "sigma"}})
            with time_limit(cutoff()):
                if not waiting.train(number, formulation):
                    trials += [Trial(number, fold, math.nan, 0.0, 0.0, Status.OPTIMAL) for fold in task.folds]
                elif waiting.is_full or cutoff() < math.inf:
                    trials += waiting.scored()
            on_point(point, len(task.folds))
        trials += waiting.scored()
    return trials


class _Waiting:
    """Points that are trained, each with its seconds for a fold, until they are scored together."""

    def __init__(self, validation: CrossValidation, search: SearchSettings, task: KernelTask) -> None:
        self.validation, self.search, self.task = validation, search, task
        self.scorers = [FoldScorer(search, *search.splits[number]) for number in task.folds]
        self.points: dict[int, tuple[FoldModels, float]] = {}

    @property
    def is_full(self) -> bool:
        numbers = sum(models.size for models, _ in self.points.values())
        return len(self.points) == _POINTS_AT_ONCE or numbers > _NUMBERS_AT_ONCE

    def train(self, number: int, formulation: Formulation) -> bool:
        """False if the point has no model."""
        began, rows = time.perf_counter(), self.search.rows
        if (
            formulation.made_solvable(rows, formulation.unit_costs(rows, self.search.class_weights))
            is not formulation
        ):
            return False
        try:
            models = self.validation.train(formulation)
        except Unbounded:
            return False
        self.points[number] = models, (time.perf_counter() - began) / len(self.task.folds)
        return True

    def scored(self) -> list[Trial]:
        points, self.points, trials = self.points, {}, []
        for place, (fold, scorer) in enumerate(
            zip(self.task.folds, self.scorers, strict=True) if points else ()
        ):
            began = time.perf_counter()
            held_out = self.validation.scores(place, [models for models, _ in points.values()])
            scores = list(map(scorer.score, (self.task.points[number] for number in points), held_out))
            score_time = (time.perf_counter() - began) / len(points)
            for (number, (models, fit_time)), score in zip(points.items(), scores, strict=True):
                trials.append(Trial(number, fold, score, fit_time, score_time, models.status))
        return trials
