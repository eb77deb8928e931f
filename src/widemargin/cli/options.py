"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from widemargin.tables.layout import ReadOptions

READING = "Reading the file"


def flag(*names: str, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


Model = Annotated[Path, typer.Argument(help="A model from `widemargin train`.", show_default=False)]
Data = Annotated[
    Path,
    typer.Argument(
        help="CSV, TSV, Parquet or LIBSVM text. Text may be .gz, .bz2 or .xz.", show_default=False
    ),
]
Json = Annotated[bool, flag("--json", help="Print the results as JSON.")]
Separator = Annotated[
    str | None, flag(help="What is between cells: a character, tab or space.", panel=READING)
]
Decimal = Annotated[str | None, flag(help="The decimal mark: . or ,", panel=READING)]
Header = Annotated[
    bool | None, flag("--header/--no-header", help="Whether the first row has names.", panel=READING)
]
Skip = Annotated[
    int | None, flag(help="The number of lines above the table.", panel=READING, min=0, metavar="N")
]
Encoding = Annotated[str, flag(help="The text's encoding, such as cp1252 or utf-16.", panel=READING)]
Missing = Annotated[list[str] | None, flag(help="Another spelling of a hole. Repeatable.", panel=READING)]


def read_options(
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    skip: int | None,
    encoding: str,
    **more: Any,
) -> "ReadOptions":
    from widemargin.tables.layout import ReadOptions

    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator takes one character, tab or space, not {separator!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal takes . or , and not {decimal!r}")
    encoding = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    return ReadOptions(separator, decimal, header, skip, encoding, **more)
