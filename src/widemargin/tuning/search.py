"""What SVCCV and SVRCV share: the steps of a search, and the refit."""

import inspect
import math
import time
import warnings
from contextlib import ExitStack
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from widemargin.estimators import inputs
from widemargin.estimators.base import KernelMachine
from widemargin.estimators.lazy import computed, is_dask, is_spread, training_rows
from widemargin.estimators.parameters import check_parameters
from widemargin.estimators.progress import progress_bar
from widemargin.kernels.layout import row_count
from widemargin.machines.sample import Sample, can_merge
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Status
from widemargin.tuning.axes import axes_for
from widemargin.tuning.grid import Grid, Point
from widemargin.tuning.results import Scoreboard
from widemargin.tuning.study import Study, scorer_for, splits_for
from widemargin.tuning.trials import Task, Trial, run_task, tasks_for

_REFIT_SHARE = 0.2  # of max_time, kept for the refit at least
_REFIT_IN_FOLDS = 3.0


class Search(KernelMachine):
    _plain: ClassVar[type[KernelMachine]]
    _grid_type: type[Grid] = Grid

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then fit the best point to all the rows.

        A sample weight means repetition, in the fits and in the scores. `groups` go to the splitter.
        """
        with self._all_or_nothing():
            check_parameters(self)
            control, began = self._control(), time.monotonic()
            control.certify = False  # the folds give only scores; the refit has the certificate
            if self.max_time is not None:
                control.deadline -= _REFIT_SHARE * float(self.max_time)
            y, sample_weight, groups = map(computed, (y, sample_weight, groups))
            with ExitStack() as held:
                study = self._study(X, training_rows(self, X, held), y, sample_weight, groups)
                board = self._search(study, self._grid_type(axes_for(self, study)), control)
            if is_dask(X):
                study = study._replace(shown=X)
            self._conclude(board)
            self._refit(study, sample_weight, time.monotonic() - began)
        return self

    def _estimator(self, **changes: Any) -> Any:
        """The plain estimator, with the parameters that it has in common with the search."""
        names = inspect.signature(self._plain).parameters.keys() & vars(self).keys()
        return self._plain(**{name: getattr(self, name) for name in names} | changes)

    def _study(self, X: Any, rows: Any, y: Any, sample_weight: Any, groups: Any) -> Study:
        count = row_count(rows)
        weights = inputs.sample_weights(sample_weight, count)
        given_y, y = y, inputs.column(self, y, count)
        targets, class_weights = self._targets(y, count, weights)
        sample = Sample.of(rows, targets, weights, can_merge(self._kernel_shape(), count))
        estimator = self._estimator(verbose=False, max_time=None)
        classes, y = (self.classes_, y) if is_classifier(self) else (np.empty(0), targets)
        shown = X if hasattr(X, "iloc") and not is_dask(X) else rows
        splits = splits_for(self.cv, shown, y, groups, len(classes) > 0)
        scorer = scorer_for(self.scoring, weights is not None)
        shown_y = given_y if hasattr(given_y, "iloc") and given_y.ndim == 1 else y
        return Study(estimator, rows, shown, y, sample, classes, class_weights, splits, *scorer, shown_y)

    def _search(self, study: Study, grid: Grid, control: Control) -> Scoreboard:
        board, points, done = Scoreboard(len(study.splits)), grid.first_round(), 0.0
        last, end = time.monotonic(), control.deadline + _REFIT_SHARE * float(self.max_time or 0)
        least = min(point["C"] for point in points)

        def effort(point: Point) -> float:
            """Roughly how a fit's time grows with C, for the time left."""
            return min(point["C"] / least, 1e6) ** 0.25 if math.isfinite(least) else 1.0

        def on_point(point: Point, folds: int) -> None:
            nonlocal done, last
            # The refit has more rows than a fold, and no solution to start from.
            now = time.monotonic()
            control.deadline, last = min(control.deadline, end - _REFIT_IN_FOLDS * (now - last) / folds), now
            done += effort(point) * folds / len(study.splits)
            if show is not None:
                show(min(done / (1.3 if grid.can_grow else 1.0) / sum(map(effort, board.points)), 0.99))

        with progress_bar(f"Searching with {type(self).__name__}", bool(self.verbose)) as show:
            while points:
                board.record(
                    self._run(study, tasks_for(board.enter(points), len(study.splits)), control, on_point)
                )
                points = grid.next_round(board.best) if board.finished == len(board.points) else []
        return board

    def _run(self, study: Study, tasks: list[Task], control: Control, on_point: Any) -> list[Trial]:
        if is_spread(study.X):
            from widemargin.tuning import spreading

            if spreading.fits_on_each_worker(study):
                return spreading.run_spread(study, tasks, control, on_point)
        return [
            trial
            for task in tasks
            if time.monotonic() < control.deadline
            for trial in run_task(study, task, control, on_point)
        ]

    def _conclude(self, board: Scoreboard) -> None:
        """Choose the best point, and say what is wrong with the choice."""
        means, best, total = board.means, board.best, len(board.points)
        self.timed_out_ = board.finished < total
        if self.timed_out_:
            best = best if board.finished else total // 2
            outcome = "the best of those" if board.finished else "the middle of the grid"
            message = (
                f"The search ran out of time (max_time={self.max_time}) after {board.finished} of {total}"
            )
            warnings.warn(
                f"{message} points, and uses {outcome}. Raise max_time.", ConvergenceWarning, stacklevel=3
            )
        elif np.isnan(means).all():
            raise ValueError(
                "No point of the grid has a score. Either no hard margin exists, so that Cs needs a finite "
                "value, or the score is undefined on each fold, as R² is on one test row: use fewer folds."
            )
        elif np.isnan(board.table[0]).any():
            message = (
                f"{np.isnan(board.table[0]).sum()} of {board.table[0].size} scores are NaN: there is no hard "
                "margin, or the score is undefined. Folds with no score at any point are left out."
            )
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        if board.status >= Status.STALLED:
            message = (
                f"Some fits of the search ended short of the optimum ({board.status.name.lower()}), so their "
                "scores are rough. Scale the features with StandardScaler, lower Cs, or raise max_iter."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self.cv_results_, self.n_splits_ = board.cv_results(), board.table.shape[2]
        self.best_index_, self.best_params_, self.best_score_ = (
            best,
            board.points[best].copy(),
            float(means[best]),
        )

    def _refit(self, study: Study, sample_weight: Any, spent: float) -> None:
        left = self.max_time and max(self.max_time - spent, _REFIT_SHARE * self.max_time)
        model, began = self._estimator(**self.best_params_, max_time=left), time.perf_counter()
        model.fit(study.shown, study.y, sample_weight).set_params(max_time=self.max_time)
        self.refit_time_ = time.perf_counter() - began
        self._become(model)

    def _become(self, model: Any) -> None:
        """Take on a fitted plain estimator's attributes."""
        parameters = inspect.signature(self._plain).parameters
        self.__dict__.update({name: value for name, value in vars(model).items() if name not in parameters})
        self.best_estimator_, self.C_ = model, model.C
        if hasattr(model, "epsilon"):
            self.epsilon_ = model.epsilon
