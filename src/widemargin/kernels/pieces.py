"""Dense rows keep the user's type and order, and are turned into float64 a piece at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.runtime.threads import parallel_map

_CELLS = 1 << 18  # in a piece, which then stays in the processor's cache between passes
_CONVERTED_WHOLE = 1 << 21  # cells, whose 16 MB aren't worth saving


def is_float64(X: Any) -> bool:
    """Whether compiled code can read it as it is. Sparse matrices always come so."""
    return not isinstance(X, np.ndarray) or (
        X.dtype == np.float64 and X.flags.c_contiguous and X.flags.aligned
    )


def in_float64(X: Any) -> Any:
    return X if is_float64(X) else np.require(X, np.float64, ["C", "A"])


def kept_as(X: Any) -> Any:
    """What a fit holds: X itself, unless a copy in float64 is small, or no larger than X and in memory."""
    if not isinstance(X, np.ndarray):
        return X
    is_cheap = X.size <= _CONVERTED_WHOLE or (X.dtype == np.float64 and not isinstance(X, np.memmap))
    return in_float64(np.asarray(X)) if is_cheap else np.asarray(X)


def rows_in_float64(X: Any, rows: Any, threads: Callable[[], int] = lambda: 1) -> Any:
    """The rows that a slice or some indices pick."""
    if isinstance(rows, slice):
        return in_float64(X if rows.start == 0 and rows.stop >= X.shape[0] else X[rows])
    if not isinstance(X, np.ndarray):
        return X[rows]
    is_large = len(rows) * X.shape[1] > _CONVERTED_WHOLE
    if is_float64(X) and not is_large:
        return X.take(rows, axis=0)
    out = np.empty((len(rows), X.shape[1]))

    def copy(piece: slice) -> None:
        if is_float64(X):
            X.take(rows[piece], axis=0, out=out[piece], mode="wrap")  # the default mode would copy twice
        else:
            out[piece] = X[rows[piece]]

    parallel_map(copy, pieces(len(rows), X.shape[1]), threads() if is_large else 1)
    return out


def pieces(count: int, width: float, cells: int = _CELLS, fewest: int = 1) -> list[slice]:
    """Even stretches of `count` rows, with about so many `cells` in each. There is always one."""
    number = max(1, min(int(count * width / cells), count // fewest))
    return [slice(count * piece // number, count * (piece + 1) // number) for piece in range(number)]


def pieces_of(X: Any) -> list[slice]:
    """Sparse rows are in float64 already, and slow to slice."""
    return pieces(*X.shape) if isinstance(X, np.ndarray) else [slice(0, X.shape[0])]
