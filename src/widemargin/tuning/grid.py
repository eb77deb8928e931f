"""The points to try: those given, or a grid taken from the data that grows towards the best point."""

from collections.abc import Iterable
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from widemargin.estimators.parameters import RULES, InvalidParameterError

Point = dict[str, Any]  # parameters of the plain estimator
Place = tuple[int, ...]  # of a point, on each axis

MOST_POINTS = 100_000


class Ladder(NamedTuple):
    """The values unit × ratio^k. The search starts on the `first` rungs, and stays within `all`."""

    ratio: float
    first: range
    all: range


LADDERS = {
    "C": Ladder(4.0, range(-1, 3), range(-6, 9)),
    "gamma": Ladder(4.0, range(-2, 2), range(-8, 9)),
    "epsilon": Ladder(3.0, range(1), range(-4, 3)),
}


class Axis(NamedTuple):
    values: list[Any]
    first: range  # the places of the values to start with

    @property
    def can_grow(self) -> bool:
        return len(self.first) < len(self.values)

    @classmethod
    def given(cls, name: str, values: Any, owner: str) -> "Axis":
        is_single = isinstance(values, str | Real)
        values = [values] if is_single else list(values) if isinstance(values, Iterable) else []
        allowed, description = RULES[name]
        if not values or not all(value is not None and allowed(value) for value in values):
            raise InvalidParameterError(
                f"The '{name}s' parameter of {owner} must be None, a count, or a list in which each is "
                f"{description.removeprefix('None or ')}. Got {values!r} instead."
            )
        return cls(values, range(len(values)))

    @classmethod
    def around(cls, name: str, unit: float, count: int | None) -> "Axis":
        """With a `count`, that many values over the usual range, and no others."""
        ratio, first, rungs = LADDERS[name]
        if count is None:
            places = range(first.start - rungs.start, first.stop - rungs.start)
            return cls([unit * ratio**rung for rung in rungs], places)
        middle, reach = (first.start + first.stop - 1) / 2, min(count - 1, len(first) + 2) / 2
        return cls(
            (unit * ratio ** np.linspace(middle - reach, middle + reach, count)).tolist(), range(count)
        )


class Grid:
    """Hands out points in rounds: first a full grid, then the untried neighbours of the best point."""

    def __init__(self, axes: dict[str, Axis]) -> None:
        self.axes = dict(sorted(axes.items()))  # GridSearchCV's order
        self._places: list[Place] = []
        if (size := np.prod([float(len(axis.first)) for axis in axes.values()])) > MOST_POINTS:
            raise ValueError(f"The grid has {size:,.0f} points, and the limit is {MOST_POINTS:,}.")

    @property
    def can_grow(self) -> bool:
        return any(axis.can_grow for axis in self.axes.values())

    def first_round(self) -> list[Point]:
        places = product(*(axis.first for axis in self.axes.values()))
        return self._hand_out(place for place in places if self._is_worth_trying(place, None))

    def next_round(self, best: int) -> list[Point]:
        """`best` counts among all the points handed out. There are none left once it is on no open edge."""
        centre = dict(zip(self.axes, self._places[best], strict=True))

        def neighbours(moving: set[str]) -> set[Place]:
            steps = (
                range(max(place - 1, 0), min(place + 2, len(self.axes[name].values)))
                if name in moving
                else [place]
                for name, place in centre.items()
            )
            untried = set(product(*steps)) - set(self._places)
            return {place for place in untried if self._is_worth_trying(place, self._places[best])}

        # Good points lie along a ridge on which C rises as γ falls, so those two move together.
        return self._hand_out(sorted(neighbours(set(centre) - {"epsilon"}) or neighbours({"epsilon"})))

    def _is_worth_trying(self, place: Place, best: Place | None) -> bool:
        return True

    def _hand_out(self, places: Iterable[Place]) -> list[Point]:
        places = list(places)
        self._places += places
        return [
            {name: axis.values[at] for (name, axis), at in zip(self.axes.items(), place, strict=True)}
            for place in places
        ]


class FrugalGrid(Grid):
    """Fewer and cheaper points, for thousands of rows, whose scores are smooth enough to climb.

    It starts along the ridge of good points, with a wider tube, and never raises C and γ in one step: such
    points take most of a full grid's time, and are seldom the best.
    """

    def __init__(self, axes: dict[str, Axis]) -> None:
        if (tube := axes.get("epsilon")) and tube.can_grow:
            usual = tube.first.start
            wider = [factor * tube.values[usual] for factor in (2, 4, 8)]
            axes = axes | {"epsilon": Axis([*tube.values[: usual + 1], *wider], range(usual + 1, usual + 2))}
        super().__init__(axes)
        self._has_ridge = all(name in axes and axes[name].can_grow for name in ("C", "gamma"))

    def _is_worth_trying(self, place: Place, best: Place | None) -> bool:
        if not self._has_ridge:
            return True
        origin = best or [axis.first.start for axis in self.axes.values()]
        steps = dict(zip(self.axes, np.subtract(place, origin).tolist(), strict=True))
        if best is None:  # a diagonal of the usual grid
            return steps["C"] + steps["gamma"] == len(LADDERS["C"].first)
        return steps["C"] * steps["gamma"] <= 0
