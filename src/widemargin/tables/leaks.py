"""What gives the answer away: the target under another name, or a row that is in the table twice."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.cells import categories, distinct

FEWEST_ROWS = 30  # below this, chance can do it
FEWEST_DIFFERENT_ROWS = 50  # with fewer, the rows of a table repeat by nature


def copies_target(cells: NDArray[Any], outcomes: NDArray[Any], classes: bool) -> bool:
    """Whether the column is the target with its classes renamed, or in other units."""
    if len(cells) < FEWEST_ROWS:
        return False
    if not classes:
        return _unexplained(cells, outcomes) < 1e-12
    values, labels, pairs = _counts(cells, outcomes)
    return values == labels == pairs


def determines_target(cells: NDArray[Any], outcomes: NDArray[Any], classes: bool) -> bool:
    """Whether this column alone predicts the target all but perfectly."""
    if len(cells) < FEWEST_ROWS:
        return False
    if not classes:
        return _unexplained(cells, outcomes) < 1e-3
    values, _, pairs = _counts(cells, outcomes)
    return pairs == values <= len(cells) / 10


def find_copies(columns: Iterable[NDArray[Any]], count: int) -> NDArray[np.intp]:
    """A number for each row, which only its copies share.

    Where columns have so few values that rows would agree by chance, as new rows will, none is a copy.
    """
    groups, chance_pairs = np.zeros(count, np.intp), count**2 / 2
    for cells in columns:
        codes = np.unique(cells, return_inverse=True)[1] if cells.dtype.kind in "bif" else distinct(cells)[1]
        chance_pairs *= np.square(np.bincount(codes) / count).sum()
        groups = np.unique(groups * count + codes, return_inverse=True)[1]
        if groups.max() + 1 == count:
            break
    return groups if chance_pairs < 1 and groups.max() + 1 >= FEWEST_DIFFERENT_ROWS else np.arange(count)


def _counts(cells: NDArray[Any], outcomes: NDArray[Any]) -> tuple[int, int, int]:
    """How many different values, classes and pairs of the two there are."""
    codes = np.unique(cells, return_inverse=True)[1] if cells.dtype.kind == "f" else categories(cells)[1]
    classes, labels = np.unique(outcomes, return_inverse=True)
    return int(codes.max()) + 1, len(classes), len(np.unique(codes * len(classes) + labels))


def _unexplained(cells: NDArray[Any], outcomes: NDArray[Any]) -> float:
    """The share of the target's variance that a straight line through this column leaves."""
    if cells.dtype.kind != "f" or (filled := ~np.isnan(cells)).mean() < 0.9:
        return 1.0
    if np.ptp(cells[filled]) == 0 or np.ptp(outcomes[filled]) == 0:
        return 1.0
    return float(1 - np.corrcoef(cells[filled], outcomes[filled])[0, 1] ** 2)
