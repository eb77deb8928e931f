"""The points to try: those given, or a grid taken from the data that grows towards the best point."""

from collections.abc import Iterable
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from widemargin.estimators.parameters import RULES, InvalidParameterError

Point = dict[str, Any]  # parameters of the plain estimator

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
        self._places: list[tuple[int, ...]] = []
        if (size := np.prod([float(len(axis.first)) for axis in axes.values()])) > MOST_POINTS:
            raise ValueError(f"The grid has {size:,.0f} points, and the limit is {MOST_POINTS:,}.")

    @property
    def can_grow(self) -> bool:
        return any(len(axis.first) < len(axis.values) for axis in self.axes.values())

    def first_round(self) -> list[Point]:
        return self._hand_out(product(*(axis.first for axis in self.axes.values())))

    def next_round(self, best: int) -> list[Point]:
        """`best` counts among all the points handed out. There are none left once it is on no open edge."""
        centre = dict(zip(self.axes, self._places[best], strict=True))

        def neighbours(moving: set[str]) -> set[tuple[int, ...]]:
            steps = (
                range(max(place - 1, 0), min(place + 2, len(self.axes[name].values)))
                if name in moving
                else [place]
                for name, place in centre.items()
            )
            return set(product(*steps)) - set(self._places)

        # Good points lie along a ridge on which C rises as γ falls, so those two move together.
        return self._hand_out(sorted(neighbours(set(centre) - {"epsilon"}) or neighbours({"epsilon"})))

    def _hand_out(self, places: Iterable[tuple[int, ...]]) -> list[Point]:
        places = list(places)
        self._places += places
        return [
            {name: axis.values[at] for (name, axis), at in zip(self.axes.items(), place, strict=True)}
            for place in places
        ]
