"""Apply the fitted preprocessing to rows."""

from typing import Any

import numpy as np

from widemargin.tables.cells import as_numbers, as_texts, name_key
from widemargin.tables.preprocessing import NumberColumn, Preprocessing


def encode(preprocessing: Preprocessing, rows: Any) -> Any:
    """The feature matrix of a data frame or a mapping of columns."""
    names = {name_key(name): name for name in rows}
    features = []
    for column in preprocessing.columns:
        if name_key(column.name) not in names:
            raise ValueError(f"The model needs the column {column.name!r}.")
        cells = rows[names[name_key(column.name)]]
        if isinstance(column, NumberColumn):
            values = as_numbers(cells)
            features.append((np.where(np.isnan(values), column.fill, values) - column.centre) / column.scale)
            if column.marks_holes:
                features.append(np.isnan(values))
        else:
            texts = as_texts(cells)
            features.extend(texts == level for level in column.levels)
    return np.column_stack(features).astype(np.float64)
