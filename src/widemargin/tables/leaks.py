"""What gives the answer away: the target under another name, or a row that is in the table twice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.preprocessing.cells import Cells, Codes, categories, evenly_spaced
from widemargin.tables.columns import SAMPLE_CELLS
from widemargin.tables.targets import Outcomes

FEWEST_ROWS = 30  # below this, chance can do it
FEWEST_DIFFERENT_ROWS = 50  # with fewer, the rows of a table repeat by nature


def target_evidence(cells: Cells, outcomes: Outcomes) -> tuple[bool, bool]:
    """Whether this column alone predicts the target, and whether it is the target renamed or rescaled."""
    rows = evenly_spaced(np.arange(len(cells)), SAMPLE_CELLS)
    if not _evidence(cells.take(rows), outcomes.values[rows], bool(outcomes.labels))[0]:
        return False, False
    return _evidence(cells, outcomes.values, bool(outcomes.labels))


def _evidence(cells: Cells, values: NDArray[Any], are_classes: bool) -> tuple[bool, bool]:
    is_numeric = isinstance(cells, np.ndarray)
    if len(cells) < FEWEST_ROWS:
        return False, False
    if are_classes:
        codes, classes = value_codes(cells) if is_numeric else categories(cells)[1], values.max() + 1
        levels, pairs = codes.max() + 1, value_codes(codes * classes + values).max() + 1
        return pairs == levels <= len(cells) / 10, levels == classes == pairs
    if not is_numeric or (filled := ~np.isnan(cells)).mean() < 0.9:
        return False, False
    if np.ptp(cells[filled]) == 0 or np.ptp(values[filled]) == 0:
        return False, False
    unexplained = 1 - np.corrcoef(cells[filled], values[filled])[0, 1] ** 2  # by a straight line
    return unexplained < 1e-3, unexplained < 1e-12


def value_codes(cells: Cells) -> Codes:
    """A number for each cell, which only equal cells share."""
    cells = cells + 0 if isinstance(cells, np.ndarray) else cells  # −0.0 is 0.0
    return pa.array(cells).dictionary_encode(null_encoding="encode").indices.to_numpy().astype(np.intp)


def equal_rows(columns: Sequence[Cells]) -> Codes:
    """A number for each row, which only the rows with the same cells share."""
    count = len(columns[0])
    groups, tied, codes = np.arange(count), np.arange(count), np.zeros(count, np.intp)
    for cells in columns:
        codes = value_codes(codes * count + value_codes(cells.take(tied)))
        shared = np.bincount(codes)[codes] > 1
        tied, codes = tied[shared], codes[shared]
    groups[tied] = count + codes
    return groups


def agreement(columns: Sequence[Cells], matrix: Any = None) -> float:
    """The chance that two rows are equal, if the columns, and those of `matrix`, are independent."""
    samples = (value_codes(evenly_spaced(cells, SAMPLE_CELLS)) for cells in columns)
    chance = np.prod([np.square(np.bincount(codes) / len(codes)).sum() for codes in samples])
    if matrix is None:
        return float(chance)
    matrix = matrix[evenly_spaced(np.arange(matrix.shape[0]), SAMPLE_CELLS // 10)]
    entries, counts = np.unique(value_codes(matrix.indices) + 1j * matrix.data, return_counts=True)
    features, shares = entries.real.astype(np.intp), counts / matrix.shape[0]
    return float(
        chance * np.prod(np.bincount(features, shares**2) + (1 - np.bincount(features, shares)) ** 2)
    )


def find_copies(equal: Codes, chance: float) -> Codes:
    """The `equal` rows are copies, unless rows agree by chance, as new rows will."""
    are_copies = chance * len(equal) ** 2 / 2 < 1 and value_codes(equal).max() + 1 >= FEWEST_DIFFERENT_ROWS
    return equal if are_copies else np.arange(len(equal))
