"""What the three commands share: LIBSVM's way with options, and one line for each error."""

import gc
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NoReturn

from widemargin.cli.waiting import explaining_compilation


class UsageError(Exception):
    """The command line is wrong. The usage follows the message."""


class Refusal(Exception):
    """An error in LIBSVM's own words, printed as it is."""


def parse_options(
    arguments: list[str], defaults: Mapping[str, Any], files: range
) -> tuple[dict[str, Any], list[str]]:
    """Split `arguments` into the value of each flag and the file names.

    The type of a flag's default says what follows it: nothing (bool), one word (int, float, str), two
    numbers (tuple), or a number for the label joined to the flag (dict).
    """
    values, rest = dict(defaults), list(arguments)
    while rest and rest[0].startswith("-"):
        flag = rest.pop(0)
        letter, tail = flag[1:2], flag[2:]
        if letter not in defaults:
            raise UsageError(f"Unknown option: {flag}")
        kind = type(defaults[letter])
        if tail and not tail.isalpha() and kind is not dict:
            raise UsageError(f"{flag}: put a space between a flag and its value")
        count = {bool: 0, tuple: 2}.get(kind, 1)
        words, rest = rest[:count], rest[count:]
        if len(words) < count:
            raise UsageError(f"{flag} needs {'a value' if count == 1 else 'two values'}")
        if kind is dict:
            label = _number(flag, tail, float)
            weight = values[letter].get(label, 1.0) * _number(flag, words[0], float)
            values[letter] = values[letter] | {label: weight}
        elif kind is tuple:
            values[letter] = tuple(_number(flag, word, float) for word in words)
        else:
            values[letter] = (
                True if kind is bool else words[0] if kind is str else _number(flag, words[0], kind)
            )
    if late := [word for word in rest if word.startswith("-")]:
        raise UsageError(f"{late[0]}: options come before the file names")
    if len(rest) not in files:
        raise UsageError("")
    return values, rest


def _number(flag: str, word: str, kind: type) -> Any:
    try:
        number = float(word)
    except ValueError:
        number = math.nan
    if math.isnan(number) or (kind is int and not (number.is_integer() and abs(number) < 2**31)):
        raise ValueError(f"{flag} needs {'an integer' if kind is int else 'a number'}, not {word!r}")
    return kind(number)


@contextmanager
def blaming(phrase: str, path: str) -> Iterator[None]:
    """Report trouble with the file at `path` in the words that LIBSVM uses."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Refusal(f"{phrase} {path}: {error.strerror}") from None
    except ValueError as error:
        if hasattr(error, "line"):
            raise Refusal(
                f"{phrase} {path}: {error}" if "model" in phrase else f"{error} (in {path})"
            ) from None
        raise


def warn(message: object, *_: object) -> None:
    print(f"WARNING: {message}", file=sys.stderr)


def execute(command: Callable[[list[str]], None], usage: str, arguments: list[str]) -> int:
    """Run a command and return its exit status."""
    if arguments[:1] == ["--help"]:
        print(usage, end="")
        return 0
    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn  # type: ignore[assignment]
            command(arguments)
        sys.stdout.flush()
        return 0
    except UsageError as error:
        if str(error):
            print(error, file=sys.stderr)
        print(usage, end="")
    except Refusal as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, MemoryError) as error:
        print(f"ERROR: {str(error) or 'out of memory'}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def run_process(command: Callable[[list[str]], None], usage: str) -> NoReturn:
    """Run a command as the whole process. Collecting the imports' garbage would only slow a short run."""
    gc.set_threshold(1_000_000)
    with explaining_compilation() if sys.stderr.isatty() else nullcontext():
        status = execute(command, usage, sys.argv[1:])
    gc.freeze()
    sys.exit(status)
