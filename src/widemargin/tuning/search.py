"""What SVCCV and SVRCV share: the steps of a search, and the refit."""

import inspect
import math
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from widemargin.backends.cpu.backend import CpuBackend
from widemargin.dual.problem import Status
from widemargin.estimators import inputs
from widemargin.estimators.base import KernelMachine
from widemargin.estimators.lazy import computed, is_dask, training_data
from widemargin.estimators.on_device import holder_of
from widemargin.estimators.parameters import check_parameters
from widemargin.estimators.progress import progress_bar
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.runtime.interrupts import now
from widemargin.solvers.backend import Backend
from widemargin.solvers.device import is_on_device
from widemargin.solvers.settings import Settings
from widemargin.tuning.axes import axes_for
from widemargin.tuning.grid import Grid, Point
from widemargin.tuning.results import Scoreboard
from widemargin.tuning.search_settings import SearchSettings, scorer_for, splits_for, takes_weights
from widemargin.tuning.trials import KernelTask, Trial, run_task, tasks_for

# Shares of max_time.
_REFIT_SHARE = 0.2  # kept for the refit at least
_FIRST_POINT_SHARE = 0.3  # a search whose cheapest point takes longer would compare next to nothing
_REFIT_IN_FOLDS = 3.0  # the refit has more rows than a fold, and no solution to start from


class _Clock:
    """When the search must end, so that the refit has time."""

    def __init__(self, end: float, max_time: float) -> None:
        self.end, self.latest, self.last_point = end, end - _REFIT_SHARE * max_time, now()
        self.cutoff = end - (1 - _FIRST_POINT_SHARE) * max_time

    def on_point(self, folds: int) -> None:
        self.latest = min(self.latest, self.end - _REFIT_IN_FOLDS * (now() - self.last_point) / folds)
        self.cutoff, self.last_point = self.latest, now()


class Search(KernelMachine):
    _plain: ClassVar[type[KernelMachine]]
    _grid_type: type[Grid] = Grid
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **metadata: Any) -> Self:
        """Search, then fit the best point to all the rows.

        A sample weight means repetition, in the fits and in the scores. `groups` go to the splitter. With
        metadata routing on, the scorer and the splitter get what they request, as in `GridSearchCV`.
        """
        with self._all_or_nothing():
            check_parameters(self)
            settings = self._settings()
            clock = _Clock(settings.deadline, min(float(self.max_time or 0), sys.float_info.max))
            y, sample_weight, groups = map(computed, (y, sample_weight, groups))
            sample_weight, groups, for_scorer = self._routed(sample_weight, groups, metadata)
            with ExitStack() as held:
                search = self._search_settings(
                    X, training_data(self, X, held), y, sample_weight, groups, for_scorer
                )
                grid = self._grid_type(axes_for(self, search))
                board = self._search(search, grid, replace(settings, deadline=math.inf), clock)
            self._conclude(board, grid, search)
            self._refit(
                X if is_dask(X) or search.shown is None else search.shown,
                search.y,
                sample_weight,
                clock.end - now(),
            )
        return self

    def get_metadata_routing(self) -> Any:
        """The search's own requests, and those of its scorer and its splitter."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(scorer=self._scorer(), method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _routed(
        self, sample_weight: Any, groups: Any, metadata: dict[str, Any]
    ) -> tuple[Any, Any, dict[str, Any]]:
        """The weights for the fits, the groups for the splitter, and the arguments for the scorer."""
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        if not get_config()["enable_metadata_routing"]:
            if metadata:
                raise TypeError(
                    f"fit got {', '.join(metadata)}, which it takes only with metadata routing on."
                )
            is_scored = weighted and takes_weights(self._scorer())
            return sample_weight, groups, weighted if is_scored else {}
        routed = process_routing(
            self, "fit", **weighted, **metadata, **({} if groups is None else {"groups": groups})
        )
        for_scorer, own = dict(routed.scorer.score), self._get_metadata_request()
        if self.scoring is None and own.score.requests.get("sample_weight") is not False:
            for_scorer = weighted
        fit_weights = None if own.fit.requests.get("sample_weight") is False else sample_weight
        return fit_weights, routed.splitter.split.get("groups", groups), for_scorer

    def _scorer(self) -> Any:
        return scorer_for(self.scoring)

    def _estimator(self, **changes: Any) -> Any:
        """The plain estimator, with the parameters that it has in common with the search."""
        names = inspect.signature(self._plain).parameters.keys() & vars(self).keys()
        return self._plain(**{name: getattr(self, name) for name in names} | changes)

    def _search_settings(
        self, X: Any, data: Backend, y: Any, sample_weight: Any, groups: Any, for_scorer: dict[str, Any]
    ) -> SearchSettings:
        count = data.shape[0]
        weights = inputs.sample_weights(sample_weight, count)
        if "sample_weight" in for_scorer:
            for_scorer = for_scorer | {
                "sample_weight": inputs.sample_weights(for_scorer["sample_weight"], count)
            }
        given_y, y = y, inputs.column(self, y, count)
        targets, class_weights = self._targets(y, count, weights)
        rows = UniqueRows.of(data, self._kernel_without_gamma(), targets, weights)
        estimator = self._estimator(verbose=False, max_time=None)
        if (holder := holder_of(X)) is not None:  # a scorer's own fits get rows from the host
            estimator.set_params(device=holder.name)
        classes, y = (self.classes_, y) if is_classifier(self) else (np.empty(0), targets)
        shown = None
        if isinstance(data, CpuBackend):
            shown = X if hasattr(X, "iloc") and not is_dask(X) else data.X
        elif is_on_device(data) and not is_dask(X) and holder_of(X) is None:
            shown = X if hasattr(X, "iloc") else np.asarray(X)
        splits = splits_for(
            self.cv, np.empty((count, 0)) if shown is None else shown, y, groups, len(classes) > 0
        )
        scoring = (
            self._scorer(),
            for_scorer,
            given_y if hasattr(given_y, "iloc") and given_y.ndim == 1 else y,
        )
        return SearchSettings(estimator, data, shown, y, rows, classes, class_weights, splits, *scoring)

    def _search(self, search: SearchSettings, grid: Grid, settings: Settings, clock: _Clock) -> Scoreboard:
        board, points, done = Scoreboard(len(search.splits)), grid.first_round(), 0.0
        least = min(point.get("C", 1) for point in points)

        def effort(point: Point) -> float:
            """Roughly how a fit's time grows with C, for the time left."""
            return min(point.get("C", 1) / least, 1e6) ** 0.25 if math.isfinite(least) else 1.0

        def on_point(point: Point, folds: int) -> None:
            nonlocal done
            clock.on_point(folds)
            done += effort(point) * folds / len(search.splits)
            if show is not None:
                show(min(done / (1.3 if grid.can_grow else 1.0) / sum(map(effort, board.points)), 0.99))

        with progress_bar(f"Searching with {type(self).__name__}", bool(self.verbose)) as show:
            while points:
                tasks = tasks_for(board.enter(points), len(search.splits))
                board.record(self._run(search, tasks, settings, lambda: clock.cutoff, on_point))
                points = grid.next_round(board.best) if board.finished == len(board.points) else []
        return board

    def _run(
        self,
        search: SearchSettings,
        tasks: list[KernelTask],
        settings: Settings,
        cutoff: Callable[[], float],
        on_point: Any,
    ) -> list[Trial]:
        if not search.data.is_local and not is_on_device(search.data):
            from widemargin.tuning import distributed

            if isinstance(search.data, distributed.DaskBackend) and distributed.fits_on_each_worker(
                search.data
            ):
                return distributed.run_distributed(search, search.data, tasks, settings, cutoff, on_point)
        return [
            trial
            for task in tasks
            if now() < cutoff()
            for trial in run_task(search, task, settings, cutoff, on_point)
        ]

    def _conclude(self, board: Scoreboard, grid: Grid, search: SearchSettings) -> None:
        """Choose the best point, and say what is wrong with the choice."""
        means, best, total = board.means, board.best, len(board.points)
        self.timed_out_ = board.finished < total
        if self.timed_out_:
            middle = {name: axis.values[axis.first[len(axis.first) // 2]] for name, axis in grid.axes.items()}
            best = best if board.finished else board.points.index(middle)
            outcome = "the best of those" if board.finished else "the middle of the grid"
            message = (
                f"The search ran out of time (max_time={self.max_time}) after {board.finished} of {total}"
            )
            warnings.warn(
                f"{message} points, and uses {outcome}. Raise max_time.", ConvergenceWarning, stacklevel=3
            )
        elif np.isnan(means).all():
            formulation = self._estimator(**board.points[0])._formulation()
            formulation.check_solvable(search.rows, formulation.unit_costs(search.rows, search.class_weights))
            raise ValueError(
                "No point of the grid has a score. Either no hard margin exists, so that Cs needs a finite "
                "value, or the score is undefined on each fold, as R² is on one test row: use fewer folds."
            )
        elif np.isnan(board.table[0]).any():
            message = (
                f"{np.isnan(board.table[0]).sum()} of {board.table[0].size} scores are NaN: there is no hard "
                "margin, nu is infeasible, or the score is undefined. "
                "Folds with no score at any point are left out."
            )
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        if board.status >= Status.STALLED:
            message = (
                f"Some fits of the search ended short of the optimum ({board.status.name.lower()}), so their "
                "scores are rough. Scale the features with StandardScaler, lower Cs, or raise max_iter."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self.cv_results_, self.n_splits_ = board.cv_results(), board.table.shape[2]
        self.best_index_ = best
        self.best_params_ = board.points[best].copy()
        self.best_score_ = float(means[best])

    def _refit(self, X: Any, y: Any, sample_weight: Any, seconds: float) -> None:
        left = self.max_time and max(seconds, _REFIT_SHARE / 2 * self.max_time)
        model, began = self._estimator(**self.best_params_, max_time=left), time.perf_counter()
        model.fit(X, y, sample_weight).set_params(max_time=self.max_time)
        self.refit_time_ = time.perf_counter() - began
        self._become(model)

    def _become(self, model: Any) -> None:
        """Take on a fitted plain estimator's attributes."""
        parameters = inspect.signature(self._plain).parameters
        self.__dict__.update({name: value for name, value in vars(model).items() if name not in parameters})
        self.best_estimator_ = model
        self.__dict__.update(
            {f"{name}_": getattr(model, name) for name in ("C", "epsilon") if name in parameters}
        )
