"""Rows in memory, which know where they came from so that a message can name the line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.cells import listing, name_key
from widemargin.preprocessing.numbers import is_number, read_numbers

LARGEST_NUMBER = 1e150  # its square is still finite


@dataclass(frozen=True)
class Table:
    columns: dict[str, NDArray[Any]]  # text, or numbers where those are known
    lines: NDArray[np.intp]  # each row's place in its source
    line_word: str = "line"
    decimal: str | None = None
    # LIBSVM text has the one column "label", and this sparse matrix whose column j is feature j.
    matrix: Any = None

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: NDArray[Any]) -> "Table":
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(self, columns=columns, lines=self.lines[rows], matrix=matrix)

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(name_key(name), []).append(name)
        return names

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column's name."""
        if name in self.columns:
            return name
        matches = self._names_by_key.get(name_key(name), [])
        if len(matches) > 1:
            raise ValueError(f"{name!r} could mean any of the columns {listing(matches)}; rename one")
        return matches[0] if matches else None

    def require(self, names: Sequence[str]) -> list[str]:
        """The table's own spelling of each name."""
        found = [self.find(name) for name in names]
        if lacking := [name for name, own in zip(names, found, strict=True) if own is None]:
            raise ValueError(
                f"there is no column {listing(lacking)}; the columns are {listing(self.columns, 30)}"
            )
        return [name for name in found if name is not None]

    def choose(self, wishes: Sequence[str]) -> list[str]:
        """The columns that a flag names. A wish is a name, a position from 1, "last", or a list."""
        names = list(self.columns)
        places = {str(place + 1): name for place, name in enumerate(names)}
        places |= {"last": names[-1], "-1": names[-1]}
        parts = [part.strip() for wish in wishes for part in ([wish] if self.find(wish) else wish.split(","))]
        return self.require([self.find(part) or places.get(part, part) for part in parts])

    def place(self, name: str, row: int) -> str:
        return f"{self.line_word} {self.lines[row]:,}, column {name!r}"

    def numbers(self, name: str, holes: Sequence[str], remedy: str = "") -> NDArray[np.float64]:
        """A column that must hold numbers, with NaN for holes."""
        values, odd = read_numbers(self.columns[name], self.decimal, holes)
        wrong = odd | (np.abs(values) > LARGEST_NUMBER)
        if not wrong.any():
            return values
        row = int(wrong.argmax())
        cell = str(self.columns[name][row]).strip()[:60]
        start = f"{self.place(name, row)}: {cell!r}"
        if odd[row] and is_number(cell):
            raise ValueError(f"{start} leaves the decimal mark in doubt; give --decimal . or --decimal ,")
        fault = "isn't a number" if odd[row] else "is too large"
        raise ValueError(
            f"{start} {fault}. Correct it, or give --missing {cell!r} to read it as a hole{remedy}"
        )
