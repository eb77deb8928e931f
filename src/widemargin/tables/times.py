"""The order in time of a table's rows, from numbers or dates."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.preprocessing.cells import distinct
from widemargin.preprocessing.table import Table
from widemargin.tables.columns import holds_numbers
from widemargin.tables.database import connect

_CLOCKS = ("", "-%H:%M", "-%H:%M:%S", "-%I:%M-%p", "-%I:%M:%S-%p")
_ISO = "CASE WHEN regexp_matches(text, '^\\d{4}') THEN try_cast(text AS TIMESTAMPTZ) END"


def read_times(table: Table, name: str, missing: tuple[str, ...]) -> NDArray[np.float64]:
    if holds_numbers(table, name, missing):
        readings = [table.numbers(name, missing)]
    else:
        texts, codes = distinct(table.columns[name], missing)
        readings = [_seconds(texts, order)[codes] for order in ("%d-%m", "%m-%d")]
    times, *others = sorted(readings, key=lambda reading: np.isnan(reading).sum())
    if np.isnan(times[row := int(np.isnan(times).argmax())]):
        raise ValueError(
            f"{table.line(row)}, column {name!r}: {table.text(name, row)[:60]!r} is no time. "
            "--time needs a number or a date, such as 2024-01-31, in every row"
        )
    for other in others:
        if not np.isnan(other).any() and (np.diff(other[times.argsort()]) < 0).any():
            raise ValueError(f"the dates in {name!r} may have the day or the month first; write 2024-01-31")
    if np.ptp(times) == 0:
        raise ValueError(f"--time needs two different times, and {name!r} has one")
    return times


def _seconds(texts: list[str], day_and_month: str) -> NDArray[np.float64]:
    days = day_and_month, "%d-%b", "%b-%d", "%d-%B", "%B-%d"
    formats = [f"{day}-{year}{clock}" for year in ("%y", "%Y") for day in days for clock in _CLOCKS]
    formats += ["%Y-%m", "%b-%Y", "%B-%Y"]
    dates = pa.table({"text": texts, "dashed": [re.sub(r"[-/., ]+", "-", text) for text in texts]})
    with connect() as database:
        result = database.from_arrow(dates).project(
            f"epoch(coalesce({_ISO}, try_strptime(dashed, {formats})))"
        )
        return np.array(result.to_arrow_table().column(0), np.float64)
