"""What a cell means: a hole, a number or a category."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

TEXT = np.dtypes.StringDType()
HOLES = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


def as_texts(cells: Any) -> NDArray[Any]:
    """Cells as text without stray spaces. A hole becomes the empty text."""
    cells = np.asarray(cells)
    if cells.dtype == object:
        cells = np.array(["" if cell is None else str(cell) for cell in cells], dtype=TEXT)
    texts = np.strings.strip(cells.astype(TEXT))
    texts[np.isin(texts, HOLES)] = ""
    return texts


def as_numbers(cells: Any) -> NDArray[np.float64]:
    """Cells as numbers. A hole becomes NaN."""
    cells = np.asarray(cells)
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    texts = as_texts(cells)
    texts[texts == ""] = "nan"
    return texts.astype(np.float64)


def name_key(name: object) -> str:
    """Column names match whatever their letter case and spacing."""
    return re.sub(r"[\s_]+", " ", str(name)).strip().casefold()
