"""Rows in memory, which know where they came from so that a message can name the line."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.cells import Cells, distinct
from widemargin.preprocessing.numbers import is_number, read_numbers
from widemargin.preprocessing.spelling import listing, name_key

LARGEST_NUMBER = 1e150  # its square is still finite


@dataclass(frozen=True)
class Table:
    columns: dict[str, Cells]
    positions: NDArray[np.intp]  # each row's place in its source
    line_word: str = "line"
    decimal: str | None = None
    # LIBSVM text has the one column "label", and this sparse matrix whose column j is feature j.
    matrix: Any = None
    # From positions to lines. Only messages need it, so it may read the file again.
    find_lines: Callable[[NDArray[np.intp]], NDArray[np.intp]] = np.asarray

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: NDArray[np.intp]) -> "Table":
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(self, columns=columns, positions=self.positions[rows], matrix=matrix)

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(name_key(name), []).append(name)
        return names

    def find(self, name: str, others: Collection[str] = ()) -> str | None:
        """The table's own spelling of a column's name. It is never the name of one of the `others`."""
        if name in self.columns:
            return name
        matches = [match for match in self._names_by_key.get(name_key(name), []) if match not in others]
        if len(matches) > 1:
            raise ValueError(f"{name!r} could mean any of the columns {listing(matches)}; rename one")
        return matches[0] if matches else None

    def require(self, names: Sequence[str], others: Collection[str] = ()) -> list[str]:
        """The table's own spelling of each name. No column serves for two, nor for one of the `others`."""
        known = {*names, *others}
        owners: dict[str | None, str] = {}
        found = [self.find(name, known) for name in names]
        if lacking := [name for name, own in zip(names, found, strict=True) if own is None]:
            raise ValueError(
                f"there is no column {listing(lacking)}; the columns are {listing(self.columns, 30)}"
            )
        for name, own in zip(names, found, strict=True):
            if (first := owners.setdefault(own, name)) != name:
                raise ValueError(f"the column {own!r} could be {first!r} or {name!r}; give both, spelt so")
        return [name for name in found if name is not None]

    def choose(self, options: Sequence[str]) -> list[str]:
        """The columns that a flag names. Each option is a name, a position from 1, "last", or a list."""
        names = list(self.columns)
        places = {str(place + 1): name for place, name in enumerate(names)}
        places |= {"last": names[-1], "-1": names[-1]}
        parts = [
            part.strip() for each in options for part in ([each] if self.find(each) else each.split(","))
        ]
        return self.require([self.find(part) or places.get(part, part) for part in parts])

    def line(self, row: int) -> str:
        return f"{self.line_word} {self.find_lines(self.positions[[row]])[0]:,}"

    def text(self, name: str, row: int) -> str:
        return distinct(self.columns[name].take([row]))[0][0]

    def numbers(self, name: str, missing: Sequence[str], remedy: str = "") -> NDArray[np.float64]:
        """A column that must hold numbers, with NaN for missing values."""
        values, odd = read_numbers(self.columns[name], self.decimal, missing)
        wrong = odd | (np.abs(values) > LARGEST_NUMBER)
        if not wrong.any():
            return values
        row = int(wrong.argmax())
        cell = self.text(name, row)[:60]
        start = f"{self.line(row)}, column {name!r}: {cell!r}"
        if odd[row] and is_number(cell):
            raise ValueError(f"{start} leaves the decimal mark in doubt; give --decimal . or --decimal ,")
        fault = "isn't a number" if odd[row] else "is too large"
        raise ValueError(
            f"{start} {fault}. Correct it, or give --missing {cell!r} to read it as a missing value{remedy}"
        )
