"""LIBSVM's data files: one row a line, `label index:value ...`.

Column j of a matrix here is the feature with index j, so column 0 is empty in most files. Nothing is guessed
from one file, and so a training file and a test file always agree.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from widemargin.formats import libsvm_scanner as scanner
from widemargin.formats.libsvm_scanner import LARGEST_INDEX, Floats
from widemargin.runtime.atomic import PathLike
from widemargin.runtime.compression import damage_errors, opener_for

BLOCK_CHARACTERS = 4 << 20
LONGEST_LINE = 256 << 20
_FAULTS = {
    scanner.BAD_LABEL: "expected a number",
    scanner.BAD_PAIR: "expected index:value with a finite number",
    scanner.BAD_ORDER: "feature indices must increase within a row",
    scanner.BAD_INDEX: f"a feature index may be at most {LARGEST_INDEX}",
}


class LibsvmData(NamedTuple):
    rows: csr_array  # column j is feature j; zeros written in the file are kept
    labels: Floats


class LibsvmFormatError(ValueError):
    """A line breaks the format."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line = line
        self.cause = cause

    def __str__(self) -> str:
        return f"Wrong input format at line {self.line}: {self.cause}"


def read_libsvm(path: PathLike, *, require_labels: bool = True) -> LibsvmData:
    """Read a whole file, which may be compressed (.gz, .bz2, .xz).

    Blank lines, `#` comments and `qid:` fields are skipped. Unless `require_labels`, a missing label is NaN.
    """
    blocks = list(read_libsvm_blocks(path, require_labels=require_labels))
    if not blocks:
        raise ValueError(f"{path} has no rows")
    return LibsvmData(stack([rows for rows, _ in blocks]), np.concatenate([labels for _, labels in blocks]))


def read_libsvm_blocks(path: PathLike, *, require_labels: bool = True) -> Iterator[LibsvmData]:
    """Read a file a few megabytes at a time. Each block is as wide as its own largest index needs."""
    with open_text(path) as stream:
        for rows, labels in parse_rows(stream, require_labels=require_labels):
            yield LibsvmData(rows, labels[:, 0])


@contextmanager
def open_text(path: PathLike) -> Iterator[IO[str]]:
    with opener_for(path)(path, "rt", encoding="utf-8-sig", errors="replace") as stream:
        try:
            yield stream
        except damage_errors() as error:
            raise ValueError(f"{path} is damaged or isn't what its suffix says: {error}") from None


def parse_rows(
    stream: IO[str], leading: int = 1, first_line: int = 1, require_labels: bool = True
) -> Iterator[tuple[csr_array, Floats]]:
    """Blocks of the rows left in `stream`: their features, and the `leading` numbers before those."""
    while True:
        text, tail = stream.read(BLOCK_CHARACTERS), stream.readline(LONGEST_LINE)
        if not text:
            return
        if len(tail) == LONGEST_LINE:
            raise LibsvmFormatError(first_line + text.count("\n"), f"it is over {LONGEST_LINE >> 20} MB long")
        block = f"{text}{tail}\n".encode()
        rows, labels = _parse_block(block, leading, first_line, require_labels)
        if len(labels):
            yield rows, labels
        first_line += block.count(b"\n") - 1


def _parse_block(
    block: bytes, leading: int, first_line: int, require_labels: bool
) -> tuple[csr_array, Floats]:
    most = len(block) // 2 + 1
    numbers, indices, ends = np.empty(most), np.empty(most, np.int32), np.zeros(most + 1, np.int64)
    long_numbers = np.full(len(block), scanner.SPACE, np.uint8)
    count, fault, at = scanner.scan(
        np.frombuffer(block, np.uint8), leading, numbers, indices, ends, long_numbers
    )
    if fault:
        word = re.split(rb"[ \t\n]", block[at : at + 40])[0].decode(errors="replace")
        found = repr(word) if word else "the end of the line"
        raise LibsvmFormatError(
            first_line + block.count(b"\n", 0, at), f"{_FAULTS[fault]}, but found {found}"
        )
    ends = ends[: count + 1]
    numbers, indices = numbers[: ends[-1]], indices[: ends[-1]]
    if (pending := np.isnan(numbers)).any():
        numbers[pending] = list(map(float, long_numbers.tobytes().split()))
    if (infinite := np.isinf(numbers)).any():
        row = np.searchsorted(ends, infinite.argmax(), side="right") - 1
        raise LibsvmFormatError(first_line + _lines_before(block, int(row)), "a number is too large")
    labelled = indices[ends[:-1]] < 0
    if require_labels and not labelled.all():
        raise LibsvmFormatError(first_line + _lines_before(block, int(labelled.argmin())), "it has no label")

    is_feature = indices >= 0
    labels = np.full((count, leading), np.nan)
    labels[labelled] = numbers[~is_feature].reshape(-1, leading)
    ends[1:] -= leading * np.cumsum(labelled)
    shape = count, int(indices.max(initial=0)) + 1
    return csr_array((numbers[is_feature], indices[is_feature], ends.astype(np.int32)), shape=shape), labels


def _lines_before(block: bytes, row: int) -> int:
    start = next(islice(re.finditer(rb"(?m)^[ \t]*[^ \t\n#]", block), row, None)).start()
    return block.count(b"\n", 0, start)


def with_width(rows: csr_array, width: int) -> csr_array:
    """The same rows with empty columns added up to `width`. Nothing is copied."""
    return csr_array((rows.data, rows.indices, rows.indptr), shape=(rows.shape[0], width))


def used_features(rows: csr_array) -> NDArray[np.int64]:
    """The ascending indices that have an entry. There is always one, so that no matrix is without columns."""
    is_narrow = rows.shape[1] <= rows.nnz
    features = np.flatnonzero(np.bincount(rows.indices)) if is_narrow else np.unique(rows.indices)
    return features.astype(np.int64) if len(features) else np.zeros(1, np.int64)


def stack(blocks: list[csr_array]) -> csr_array:
    width = max(block.shape[1] for block in blocks)
    return vstack([with_width(block, width) for block in blocks], format="csr")


def format_rows(starts: Iterable[str], rows: csr_array, value_format: str = "%r") -> Iterator[str]:
    """A line for each row: its start, then its stored entries. By default values read back exactly."""
    entry = f"%d:{value_format} "
    fields: list[float] = [0] * (2 * rows.nnz)
    fields[::2], fields[1::2] = rows.indices.tolist(), rows.data.tolist()
    ends = rows.indptr.tolist()
    for start, first, last in zip(starts, ends, ends[1:], strict=False):
        yield f"{start} {entry * (last - first) % tuple(fields[2 * first : 2 * last])}\n"
