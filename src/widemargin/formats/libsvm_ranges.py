"""LIBSVM's min-max scaling, and the range files that hold it."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.formats.libsvm_data import LibsvmFormatError, open_text, used_features
from widemargin.formats.libsvm_scanner import LARGEST_INDEX, Floats
from widemargin.preprocessing.sparse import select_features
from widemargin.runtime.atomic import PathLike, atomic_path

_BLOCK_ENTRIES = 1 << 18


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Ranges:
    """Maps each listed feature from [minimum, maximum] to `limits`. Other features are dropped."""

    limits: Interval
    features: NDArray[np.int64]  # ascending indices
    minimum: Floats
    maximum: Floats
    target_limits: Interval | None = None
    target_range: Interval | None = None

    @classmethod
    def measure(
        cls, rows: csr_array, targets: Floats, limits: Interval, target_limits: Interval | None = None
    ) -> "Ranges":
        """The ranges of the features that vary. An absent entry counts as 0."""
        features = used_features(rows)
        columns = select_features(rows, features).tocsc()
        minimum, maximum = columns.min(axis=0).toarray().ravel(), columns.max(axis=0).toarray().ravel()
        varies = minimum < maximum
        target_range = Interval(targets.min(), targets.max()) if target_limits else None
        return cls(limits, features[varies], minimum[varies], maximum[varies], target_limits, target_range)

    def scale_targets(self, targets: Floats) -> Floats:
        if self.target_limits is None or self.target_range is None:
            return targets
        return _scale(targets, *self.target_range, self.target_limits)

    def scale(self, rows: csr_array) -> Iterator[csr_array]:
        """The scaled rows in blocks, because scaling can fill every absent entry."""
        known, count = select_features(rows, self.features), max(1, len(self.features))
        known.data = _scale(known.data, self.minimum[known.indices], self.maximum[known.indices], self.limits)
        absent = _scale(np.zeros(len(self.features)), self.minimum, self.maximum, self.limits)
        filled = np.flatnonzero(absent)
        step = max(1, _BLOCK_ENTRIES // (len(filled) + known.nnz // known.shape[0] + 1))
        for start in range(0, known.shape[0], step):
            block = known[start : start + step].tocoo()
            height = block.shape[0]
            stored = block.row.astype(np.int64) * count + block.col
            grid = (np.arange(height)[:, None] * count + filled).ravel()
            cells, first = np.unique(np.concatenate([stored, grid]), return_index=True)  # stored entries win
            values = np.concatenate([block.data, np.tile(absent[filled], height)])[first]
            row, column = np.divmod(cells[values != 0], count)
            yield csr_array(
                (values[values != 0], self.features[column], np.searchsorted(row, np.arange(height + 1))),
                shape=(height, LARGEST_INDEX + 1),
            )


def _scale(values: Floats, minimum: Floats | float, maximum: Floats | float, limits: Interval) -> Floats:
    with np.errstate(all="ignore"):
        inner = limits.low + (limits.high - limits.low) * (values - minimum) / np.subtract(maximum, minimum)
    scaled = np.where(values == minimum, limits.low, np.where(values == maximum, limits.high, inner))
    if not np.isfinite(scaled).all():
        raise ValueError("a scaled value isn't finite: its range is empty, or too wide for a float")
    return scaled


def write_ranges(ranges: Ranges, path: PathLike) -> None:
    def reals(*values: float) -> str:
        return " ".join(f"{value:.17g}" for value in values)

    lines = []
    if ranges.target_limits and ranges.target_range:
        lines += ["y", reals(*ranges.target_limits), reals(*ranges.target_range)]
    lines += ["x", reals(*ranges.limits)]
    lines += map(reals, ranges.features, ranges.minimum, ranges.maximum)
    with atomic_path(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", newline="\n")


def read_ranges(path: PathLike) -> Ranges:
    with open_text(path) as stream:
        lines = [(number, line.split()) for number, line in enumerate(stream, 1) if line.strip()]
    lines.append((lines[-1][0] + 1 if lines else 1, []))  # what a file that ends too soon is blamed for
    target_limits = target_range = None
    if lines[0][1] == ["y"]:
        target_limits = _interval(*lines[1], strict=True)
        target_range = _interval(*lines[2])
        lines = lines[3:]
    if lines[0][1] != ["x"]:
        raise LibsvmFormatError(lines[0][0], "a range file needs the marker x here")
    limits = _interval(*lines[1], strict=True)
    table, previous = [], -1
    for number, (index, *words) in lines[2:-1]:
        if not (index.isdecimal() and len(index) <= 10 and previous < int(index) <= LARGEST_INDEX):
            raise LibsvmFormatError(number, f"expected a feature index above {max(previous, 0)}")
        previous, (low, high) = int(index), _interval(number, words)
        if low < high:
            table.append((previous, low, high))
    features, minimum, maximum = np.reshape(table, (-1, 3)).T
    return Ranges(limits, features.astype(np.int64), minimum, maximum, target_limits, target_range)


def _interval(line: int, words: list[str], strict: bool = False) -> Interval:
    try:
        low, high = map(float, words)
    except ValueError:
        raise LibsvmFormatError(line, "expected a lower and an upper number") from None
    if not (isfinite(low) and isfinite(high)) or low > high or (strict and low == high):
        raise LibsvmFormatError(line, "expected finite numbers, the lower one first")
    return Interval(low, high)
