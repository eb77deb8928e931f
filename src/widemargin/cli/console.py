"""How the commands speak: results on standard output, and notes, progress and errors on standard error."""

import json
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_EXTRAS = {"matplotlib": "plot", "onnx": "onnx", "dask": "dask", "distributed": "dask"}


def say(text: str = "", *, note: bool = False, **style: Any) -> None:
    """Print text. What came from a file can't steer the terminal, nor fail to encode."""
    stream = sys.stderr if note else sys.stdout
    text = _CONTROLS.sub(lambda control: repr(control[0])[1:-1], text)
    text = text.encode(stream.encoding or "utf-8", "backslashreplace").decode(stream.encoding or "utf-8")
    typer.secho(text, err=note, **style)


def tell(note: str) -> None:
    say(note, note=True, fg="yellow")


def section(title: str, rows: Iterable[Iterable[str]]) -> None:
    """A heading above aligned columns."""
    cells = [list(row) for row in rows]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    say(f"\n{title}", bold=True)
    for row in cells:
        say(("  " + "  ".join(map(str.ljust, row, widths))).rstrip())


def print_json(result: Any) -> None:
    print(json.dumps(_strict(result), indent=2))


def _strict(value: Any) -> Any:
    """JSON has no infinity, so it goes as text."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a mistake into one message and exit status 1, and a warning into one note."""
    told = set()

    def warn(message: object, *_: object) -> None:
        if (gist := re.sub(r"[-+\d.e]+", "", str(message))) not in told:  # each fold has its own figures
            told.add(gist)
            tell(f"Warning: {_in_terms_of_flags(str(message))}")

    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn  # type: ignore[assignment]
            yield
    except BrokenPipeError:
        raise  # the reader, such as `head`, has had enough, and Typer ends quietly
    except (ValueError, OSError, MemoryError, ImportError) as error:
        say(f"Error: {_describe(error)}", note=True, fg="red")
        raise typer.Exit(1) from None


def _in_terms_of_flags(warning: str) -> str:
    """The estimators advise someone who has them in Python, and here the features are scaled already."""
    if not (limit := re.search(r"\b(max_time|max_iter|tol)\b", warning)):
        return warning
    cause, *others = re.split(r"(?<=\.) ", warning)
    facts = [each for each in others if not re.search(r"StandardScaler|warm_start|max_time|max_iter", each)]
    flag = "--" + limit[1].replace("_", "-")
    cause = re.sub(rf"\b{limit[1]}\b(=?)", lambda name: flag + " " * len(name[1]), cause)
    return " ".join([cause, f"Raise {flag}, or give a smaller -C.", *facts])


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ImportError) and error.name in _EXTRAS:
        return f'this needs {error.name}: in widemargin\'s folder, run pip install ".[{_EXTRAS[error.name]}]"'
    return str(error) or "out of memory"


@contextmanager
def progress(spinning: bool = True, lines: bool = True) -> Iterator[Callable[[str], None]]:
    """Yields a way to show the stage of the work: by a spinner in a terminal, or else in `lines`."""
    if not (spinning and sys.stderr.isatty()):
        yield lambda stage: say(stage, note=True, dim=True) if lines else None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("Starting")
        yield lambda stage: display.update(task, description=stage)
