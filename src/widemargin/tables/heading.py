"""Where a table starts among the first rows of a file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from widemargin.preprocessing.columns import Preprocessing
from widemargin.preprocessing.numbers import decimal_mark, is_number, read_number
from widemargin.preprocessing.spelling import MISSING, listing, name_key

Row = list[str]
Tell = Callable[[str], None]  # hears what the user should know

_DASHES = re.compile(r"[-–—=_:+ ]*")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is None is worked out from it."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str = "utf-8-sig"
    missing: tuple[str, ...] = MISSING
    target: str | None = None  # a row that has this name is the header
    model: Preprocessing | None = None  # and so is one that has this model's names


@dataclass(frozen=True)
class Heading:
    names: list[str]
    title_rows: int
    rows: list[Row]  # the header, if there is one, and any rows of units or dashes under it


def numbered_names(count: int) -> list[str]:
    return [f"column{place + 1}" for place in range(count)]


def find_heading(rows: list[Row], options: ReadOptions) -> Heading:
    """`rows` are the first that aren't empty, with their cells stripped."""
    start = 0 if options.skip is not None else _title_rows(rows, options)
    has_header = (
        _is_header(rows[start], rows[start + 1 :], options) if options.header is None else options.header
    )
    width = len(rows[start])
    if has_header:
        while not any(any(row[width - 1 : width]) for row in rows[start:]):
            width -= 1
        names = [own or other for own, other in zip(rows[start], numbered_names(width), strict=False)]
        once = sorted({name: place for place, name in reversed([*enumerate(names)])}.values())
        heading = [rows[start], *_unit_rows(rows[start], rows[start + 1 :], options.missing)]
        return Heading(names, start, [[row[place] for place in once] for row in heading])

    firsts = {row[0] for row in rows[start:]}
    while start and len(above := rows[start - 1]) == width and (_filled(above) > 1 or above[0] in firsts):
        start -= 1  # a row with many missing values, which looked like a title
    used = max(place + 1 for row in rows[start:] for place, cell in enumerate(row[:width]) if cell)
    if options.model is None:
        return Heading(numbered_names(used), start, [])
    for count in range(width, used - 1, -1):
        if known := options.model.names_by_position(count):
            named = options.header is None and _are_pandas_names(rows[start], known, options.model)
            return Heading(known, start, [rows[start]] if named else [])
    raise ValueError(
        f"the file has {width} columns and no header, but the model was trained on a file with "
        f"{len(options.model.file_columns)}; give those in the same order, with or without the target"
    )


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _names_known(row: Row, options: ReadOptions) -> bool:
    if options.model is None:
        target = options.target
        if not target or target == "-1" or (target.isdecimal() and int(target) <= len(row)):  # a position
            return False
        return name_key(target) in map(name_key, row)
    known = {name_key(column.name) for column in options.model.columns}
    return 2 * len(known & set(map(name_key, row))) > len(known)


def _title_rows(rows: list[Row], options: ReadOptions) -> int:
    """Titles are shorter than the table, or mostly empty."""
    widths = Counter(len(row) for row in rows[len(rows) // 2 :])
    width = widths.most_common(1)[0][0]
    most = max(map(_filled, rows))
    for place, row in enumerate(rows):
        full = 2 * _filled(row) > most
        if len(row) >= width and (full or all(is_number(cell) for cell in row if cell)):
            below = rows[place + 1 : place + 2]
            # The names of groups of columns may stand above the header.
            grouping = "" in row and below and _names_known(below[0], options) and "" not in below[0]
            return place + bool(grouping)
        if full and _names_known(row, options):
            return place
    return 0


def _columns(rows: Sequence[Row], width: int, missing: Sequence[str]) -> list[list[str]]:
    whole = [row for row in rows if len(row) >= width]
    return [[row[place] for row in whole if row[place] not in missing] for place in range(width)]


def _holds_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells[:20])) > len(cells[:20])


def _are_pandas_names(row: Row, names: list[str], model: Preprocessing) -> bool:
    """Whether the row is what pandas, which counts from 0, calls these columns of a file with no header."""
    return len(names) > 3 and row == [str(model.file_columns.index(name)) for name in names]


def _is_header(top: Row, below: list[Row], options: ReadOptions) -> bool:
    if _names_known(top, options):
        return True
    if model := options.model:
        if model.indexed or list(model.file_columns) == numbered_names(len(model.file_columns)):
            return False
        if not {name_key(name) for name in model.file_columns} & set(map(name_key, top)):
            raise ValueError(
                f"the first row names none of the columns {listing(each.name for each in model.columns)}. "
                "Add a header, or give --no-header if the columns are in the training file's order"
            )
        return True
    numbers, words = [], []
    for cell, cells in zip(top, _columns(below, len(top), options.missing), strict=True):
        if cells and cell not in options.missing:
            if not _holds_numbers(cells):
                words.append((cell, cells))
            elif is_number(cell):
                numbers.append(cell)
            elif read_number(cell, ".") is None and cells.count(cell) == below.count(top):
                return True  # a word above numbers, which comes again only with its whole row
    if len(numbers) > 1 and numbers == [str(place) for place in range(len(numbers))]:
        return len(numbers) > 3 or all(cell not in cells for cell, cells in words)  # pandas' default names
    recurs = [cell in cells for cell, cells in words if 4 * len(set(cells)) < len(cells)]
    return not any(recurs) if recurs else not numbers


def _unit_rows(header: Row, below: list[Row], missing: Sequence[str]) -> list[Row]:
    """The rows under the header that hold only dashes, or words above numbers, and nothing that recurs."""
    found: list[Row] = []
    for row in below[:2]:  # a row of units, and a rule
        if len(row) < len(header) or any(cell[:1].isdigit() and "/" not in cell for cell in row):
            break
        rest = [other for other in below if other not in (header, row, *found)]
        pairs = [*zip(row, _columns(rest, len(header), missing), strict=False)]
        above_numbers = [cell for cell, cells in pairs if _holds_numbers(cells)]
        has_units = any(cell not in missing and read_number(cell, ".") is None for cell in above_numbers)
        is_rule = all(map(_DASHES.fullmatch, row))
        # A category that comes again, a number, or a code with digits shows a row of data.
        is_data = any(
            cell in cells or (is_number(cell) if _holds_numbers(cells) else re.search(r"\d", cell))
            for cell, cells in pairs
        )
        if is_data or not (has_units or is_rule):
            break
        found.append(row)
    return found


def find_decimal(rows: list[Row], names: list[str], separator: str, options: ReadOptions) -> str | None:
    """The file's decimal mark, if its first rows tell."""
    columns = zip(names, _columns(rows, len(names), options.missing), strict=True)
    numeric = {name: cells for name, cells in columns if _holds_numbers(cells)}
    mark = decimal_mark(cell for cells in [*numeric.values()][:200] for cell in cells[:200])
    mark = mark or decimal_mark(cell for cells in numeric.values() for cell in cells)
    if mark is None and separator == ";":  # where 1.234 is as likely to be over a thousand
        for name, cells in numeric.items():
            if doubtful := next((cell for cell in cells if "." in cell and is_number(cell)), None):
                raise ValueError(
                    f"column {name!r}: {doubtful!r} leaves the decimal mark in doubt; "
                    "give --decimal . or --decimal ,"
                )
    return mark
