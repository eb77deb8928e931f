"""How rows are stored for the tiles: which columns are dense, which sparse, and about what centre."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.kernels import sweep
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.sweep import Array, PackedRows

Matrix = Any  # a C-contiguous float64 array, or a float64 CSR matrix with sorted, unique indices

_SAMPLE = 127  # rows that decide the layout
_DENSE_SHARE = 0.35  # a column with more entries than this is faster dense
_FEWEST_SAVED = 12  # columns that the sparse part must save to pay for itself
_FEWEST_CONSTANT = 0.7  # of the cells; with fewer, even the sparse part does more work than GEMM
_SMALL = 50_000  # cells, below which deciding costs more than it gains


def is_dense(X: Matrix) -> bool:
    return isinstance(X, np.ndarray)


def to_dense(X: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    return X.toarray() if hasattr(X, "toarray") else X


def row_count(X: Any) -> int:
    """The rows of a matrix or a table, or the items in a list."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def frozen(array: Array) -> Array:
    """A read-only view. Numba would otherwise compile again for users' read-only arrays."""
    view = array.view()
    view.setflags(write=False)
    return view


def dense_rows(dense: Array) -> PackedRows:
    starts, norms = np.zeros(len(dense) + 1, np.int64), np.zeros(len(dense), dense.dtype)
    starts.flags.writeable = norms.flags.writeable = False
    return PackedRows(frozen(dense), starts, NO_COLUMNS, norms[:0], norms)


NO_COLUMNS = frozen(np.zeros(0, np.int32))


def row_sums(starts: Array, values: Array) -> Array:
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return np.bincount(owners, values, len(starts) - 1).astype(np.float64, copy=False)


def medians(dense: Array) -> Array:
    """A typical value of each column, which is its commonest if that fills over half of it."""
    sample = _sample(dense)
    return np.sort(sample, axis=0)[len(sample) // 2] if len(sample) else np.zeros(dense.shape[1])


def is_mostly_constant(dense: Array) -> bool:
    """Whether enough cells hold their column's commonest value for a sparse part to pay. A quick estimate."""
    sample = _sample(dense[:, :: dense.shape[1] // _SAMPLE | 1])
    return bool((sample == medians(sample)).mean() > _FEWEST_CONSTANT)


def _sample(X: Matrix) -> Matrix:
    count = X.shape[0]
    return X if count <= _SAMPLE else X[np.arange(_SAMPLE) * (count - 1) // (_SAMPLE - 1)]


@dataclass(frozen=True)
class ColumnLayout:
    pairwise: int
    width: int
    dense_columns: Array | None = None  # None if all are
    background: Array | None = None  # what the sparse part leaves out of each column, if not 0

    @classmethod
    def choose(cls, kernel: Kernel, X: Matrix) -> "ColumnLayout":
        """The fastest layout for rows like these. One-hot columns go sparse even when standardised."""
        pairwise, (count, width) = kernel.formula.pairwise, X.shape
        if width <= _FEWEST_SAVED or max(count, 50) * width <= _SMALL:
            return cls(pairwise, width)
        sample, background = _sample(X), None
        if is_dense(X):
            background = medians(X) if kernel.is_radial else np.zeros(width)
            columns = np.nonzero(sample != background)[1]
        else:
            columns = sample.indices
        columns, counts = np.unique(columns, return_counts=True)
        crowded = counts > _DENSE_SHARE * sample.shape[0]
        saved = width - crowded.sum() - counts[~crowded].sum() / max(1, sample.shape[0]) / _DENSE_SHARE
        if saved < max(_FEWEST_SAVED, width / 4):
            return cls(pairwise, width)
        return cls(pairwise, width, columns[crowded], background)

    def guarded(self, kernel: Kernel, rows: PackedRows) -> "ColumnLayout":
        """This layout, or one with dense columns for values so large that norms would cancel.

        The tile is right either way, but such values in the sparse part rule out float32.
        """
        if self.dense_columns is None or not kernel.is_radial:
            return self
        large = rows.columns[kernel.gamma * self._norm_terms(rows.values) > sweep.CANCELLATION]
        if not len(large):
            return self
        large = np.unique(large)
        if len(rows.norms) * len(large) > 16 * len(rows.values) + 2**24:  # too much memory
            return self
        return ColumnLayout(self.pairwise, self.width, np.union1d(self.dense_columns, large), self.background)

    @property
    def sparse_width(self) -> int:
        return 0 if self.dense_columns is None else self.width

    def arrange(self, X: Matrix) -> PackedRows:
        """The rows in float64. Dense columns keep their values, since differences need no centre."""
        if not is_dense(X) and self.densifies:
            X = X.toarray()
        if self.dense_columns is None:
            return dense_rows(X)
        if is_dense(X):
            background = np.zeros(self.width) if self.background is None else self.background
            present = background != X
            present[:, self.dense_columns] = False
            cells = np.flatnonzero(present)
            columns = cells % self.width
            starts = np.searchsorted(cells, np.arange(len(X) + 1) * self.width)
            dense, values = X.take(self.dense_columns, axis=1), X.ravel()[cells] - background[columns]
        else:
            places = self._places[X.indices]
            moved = np.flatnonzero(places)
            before = np.searchsorted(moved, X.indptr)
            dense = np.zeros((X.shape[0], len(self.dense_columns)))
            dense[np.repeat(np.arange(X.shape[0]), np.diff(before)), places[moved] - 1] = X.data[moved]
            starts, columns, values = X.indptr - before, X.indices[places == 0], X.data[places == 0]
        norms = row_sums(starts, self._norm_terms(values))
        return PackedRows(
            *map(frozen, (dense, starts.astype(np.int64), columns.astype(np.int32), values, norms))
        )

    def _norm_terms(self, values: Array) -> Array:
        return np.abs(values) if self.pairwise == sweep.ABSOLUTE else values * values

    @cached_property
    def densifies(self) -> bool:
        """Whether sparse input has to be made dense on its way in."""
        if self.dense_columns is None or self.background is None:
            return self.dense_columns is None
        return bool(np.delete(self.background, self.dense_columns).any())

    @cached_property
    def _places(self) -> Array:
        """Each column's place in the dense part, from 1; 0 for the sparse part."""
        assert self.dense_columns is not None
        places = np.zeros(self.width, np.int32)
        places[self.dense_columns] = np.arange(1, len(self.dense_columns) + 1)
        return places


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """One below the other, and sparse if any is."""
    if all(map(is_dense, parts)):
        return np.concatenate(parts)
    from scipy import sparse  # which a command that reads dense rows is spared

    return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
