"""The fitted preprocessing: plain strings and numbers that say how each column becomes features."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from widemargin.preprocessing.spelling import MISSING


@dataclass(frozen=True)
class NumberColumn:
    """One feature, (value − centre) / scale, where a missing value counts as `fill`.

    If it `marks_holes`, a second feature follows: 1 for a missing value and 0 otherwise.
    """

    name: str
    fill: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    marks_holes: bool = False
    low: float = -math.inf  # the range of the training rows, if it is known
    high: float = math.inf

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (self.name, f"{self.name} is missing") if self.marks_holes else (self.name,)


@dataclass(frozen=True)
class CategoryColumn:
    """A feature for each level: 1 where the cell is that level and 0 otherwise.

    The level "" stands for a missing value. A cell that is none of the levels gives all zeros.
    """

    name: str
    levels: tuple[str, ...]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(
            f"{self.name} = {level}" if level else f"{self.name} is missing" for level in self.levels
        )


@dataclass(frozen=True)
class TextColumn:
    """A feature for each of the `words`: (1 + ln count) × `idf`, in a vector of length 1 for each cell."""

    name: str
    words: tuple[str, ...]
    idf: tuple[float, ...]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}: {word}" for word in self.words)


Column = NumberColumn | CategoryColumn | TextColumn


def feature_count(column: Column) -> int:
    return len(column.words if isinstance(column, TextColumn) else column.feature_names)


@dataclass(frozen=True)
class Target:
    """What is predicted.

    A classifier has `labels`: the user's spelling of each of the estimator's `classes_`, in their order.
    A regressor has none, and its estimator predicts (value − centre) / scale.
    """

    name: str
    labels: tuple[str, ...] = ()
    centre: float = 0.0
    scale: float = 1.0
    positive: str = ""  # of two labels, the one whose precision is the model's; by default the later
    scoring: str = ""  # the scikit-learn scorer that the model was tuned for, if one was named

    def in_own_units(self, scaled: NDArray[Any]) -> NDArray[Any]:
        return scaled * self.scale + self.centre


@dataclass(frozen=True)
class Preprocessing:
    """The features are those of `columns`, side by side in this order."""

    columns: tuple[Column, ...]
    target: Target | None = None  # a one-class machine has none
    # Every column of the training file, used or not. A file with no header is matched to these by position.
    file_columns: tuple[str, ...] = ()
    # Trained on LIBSVM text: each column is a NumberColumn with centre 0, named by its feature index.
    # The indices ascend, and those that no training row used are left out.
    indexed: bool = False
    holes: tuple[str, ...] = MISSING  # the texts that stand for a missing value

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.feature_names)

    def names_by_position(self, width: int) -> list[str] | None:
        """Names for `width` columns: the training file's, with or without the target, or those in use."""
        target = self.target.name if self.target else None
        untargeted = [name for name in self.file_columns if name != target]
        choices = list(self.file_columns), untargeted, [column.name for column in self.columns]
        return next((names for names in choices if len(names) == width), None)
