"""The arguments and flags that several commands share."""

import codecs
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from widemargin.runtime.atomic import refuse_overwriting

READING = "Reading the file"
DEVICES = "cpu; or cuda, or cuda:1, for a GPU."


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
Missing = Annotated[
    list[str] | None, flag(help="Another spelling of a missing value. Repeatable.", panel=READING)
]
Device = Annotated[str | None, flag(help=DEVICES, metavar="NAME")]
Threshold = Annotated[
    str | None,
    flag(
        metavar="[LABEL=]X",
        help="Predict a class, by default the later of two, where its probability reaches X; "
        "or its score, if the model has no probabilities.",
    ),
]


def reading(
    separator: str | None, decimal: str | None, header: bool | None, skip: int | None, encoding: str
) -> dict[str, Any]:
    """The fields of `ReadOptions` that these flags give."""
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator takes one character, tab or space, not {separator!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal takes . or , and not {decimal!r}")
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise ValueError(f"--encoding takes a name such as cp1252 or utf-16, not {encoding!r}") from None
    return {"separator": separator, "decimal": decimal, "header": header, "skip": skip, "encoding": encoding}


def positive_numbers(name: str, text: str) -> list[float]:
    values = [_number(part) for part in text.split(",")]
    if not all(value > 0 or (value == 0 and name == "epsilon") for value in values):
        raise ValueError(f"{name} takes a positive number, or several with commas between, not {text!r}")
    return values


def label_and_threshold(text: str | None) -> tuple[str, float] | None:
    if text is None:
        return None
    label, _, number = text.rpartition("=")
    if not math.isfinite(value := _number(number)):
        raise ValueError(f"--threshold takes a number, or LABEL=NUMBER, not {text!r}")
    return label.strip(), value


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def check_device(name: str | None) -> None:
    """Before any work, so that a missing GPU costs no wait."""
    if name is None or name == "cpu":
        return
    from widemargin.backends.array import devices
    from widemargin.estimators.parameters import RULES

    if not RULES["device"][0](name):
        raise ValueError(f"--device takes cpu, cuda, or a GPU's number as in cuda:1, not {name!r}")
    devices.open_device(name)


def check_paths(inputs: list[Path], outputs: list[Path | None]) -> None:
    """Before the slow imports, so that a slip of the keyboard costs no wait."""
    for path in inputs:
        path.stat()
    for output in filter(None, outputs):
        refuse_overwriting(output, *inputs)
        if output.is_dir() or not output.parent.is_dir():
            raise ValueError(
                f"{output} " + ("is a folder" if output.is_dir() else "is in no folder that exists")
            )
