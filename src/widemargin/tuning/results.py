"""The trials so far, as a table of points × folds and in GridSearchCV's layout."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from widemargin.dual.problem import Floats, Indices, Status
from widemargin.tuning.grid import Point
from widemargin.tuning.trials import Trial

_SAME = 1e-10  # relative difference between mean scores that is only rounding


class Scoreboard:
    def __init__(self, folds: int) -> None:
        self.points: list[Point] = []
        self.table = np.empty((3, 0, folds))  # scores, fit times and score times; NaN until tried
        self.status = Status.OPTIMAL  # the worst

    def enter(self, points: list[Point]) -> dict[int, Point]:
        """Give these points their numbers."""
        numbered = dict(enumerate(points, len(self.points)))
        self.points += points
        self.table = np.pad(self.table, ((0, 0), (0, len(points)), (0, 0)), constant_values=np.nan)
        return numbered

    def record(self, trials: list[Trial]) -> None:
        for trial in trials:
            self.table[:, trial.point, trial.fold] = trial.score, trial.fit_time, trial.score_time
            self.status = max(self.status, trial.status)

    @property
    def finished(self) -> int:
        return int(np.isfinite(self.table[1]).all(axis=1).sum())

    @property
    def undefined_folds(self) -> Indices:
        """Those that were tried and gave no point a score, as when the test rows are all of one class."""
        return np.flatnonzero(np.isnan(self.table[0]).all(axis=0) & np.isfinite(self.table[1]).any(axis=0))

    def _over_folds(self, statistic: Any) -> Floats:
        scores = np.delete(self.table[0], self.undefined_folds, axis=1)
        return statistic(scores, axis=1) if scores.size else np.full(len(self.points), np.nan)

    @property
    def means(self) -> Floats:
        return self._over_folds(np.mean)

    @property
    def ranks(self) -> Any:
        """From 1. Equal scores share a rank, and points without a score come last."""
        means = np.nan_to_num(self.means, nan=-1e300, neginf=-1e300, posinf=1e300)
        better = len(means) - np.sort(means).searchsorted(means + _SAME * np.abs(means), side="right")
        return (better + 1).astype(np.int32)

    @property
    def best(self) -> int:
        return int(self.ranks.argmin())

    def cv_results(self) -> dict[str, Any]:
        scores, fit_times, score_times = self.table
        results: dict[str, Any] = {}
        for name, times in ("fit_time", fit_times), ("score_time", score_times):
            results |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
        for name in self.points[0]:
            values = [point[name] for point in self.points]
            has_words = any(isinstance(value, str) for value in values)
            results[f"param_{name}"] = np.ma.masked_array(
                values, mask=False, dtype=object if has_words else None
            )
        results["params"] = self.points
        results |= {f"split{fold}_test_score": column.copy() for fold, column in enumerate(scores.T)}
        summary = self.means, self._over_folds(np.std), self.ranks
        return results | dict(
            zip(("mean_test_score", "std_test_score", "rank_test_score"), summary, strict=True)
        )


def preferred_among_ties(results: dict[str, Any], best: int, signs: Mapping[str, int]) -> int:
    """Among the points of `cv_results_` that the folds can't tell from the `best`, the preferred one.

    It has the largest sign × value of each parameter in `signs` in turn, and the others as at the best.
    """
    points, scores = results["params"], fold_scores(results)

    def is_tied(place: int) -> bool:
        differing = {name for name, value in points[place].items() if value != points[best][name]}
        return differing <= signs.keys() and not is_clearly_better(scores[best], scores[place])

    tied = [best, *filter(is_tied, range(len(points)))]
    return max(tied, key=lambda place: [sign * points[place].get(name, 0) for name, sign in signs.items()])


def fold_scores(results: dict[str, Any]) -> Floats:
    """Points × folds."""
    return np.column_stack([values for name, values in results.items() if name.startswith("split")])


def is_clearly_better(first: Floats, second: Floats) -> bool:
    """Whether the mean gain over the same folds is above its standard error. A missing score loses."""
    gains = (first - second)[np.isfinite(first)]
    return len(gains) < 2 or not gains.mean() <= gains.std(ddof=1) / len(gains) ** 0.5
