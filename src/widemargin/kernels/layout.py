"""How rows are stored for the tiles: which columns are dense, which sparse, and about what centre."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
_FEWEST_CONSTANT = 0.15  # of the cells; with fewer, no quarter of the columns can be sparse
_SAMPLED_CELLS, _FEWEST_SAMPLED = 100_000, 15  # for the medians of wide rows, which are slow to sort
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


def entries_of(X: Matrix) -> tuple[Array, Array]:
    """All stored values, and where each row starts among them."""
    if is_dense(X):
        return frozen(X.reshape(-1)), np.arange(len(X) + 1) * X.shape[1]
    return frozen(X.data), X.indptr.astype(np.int64)


def columns_of(X: Matrix) -> Array:
    """The column of each stored value; none if the rows are dense."""
    return NO_COLUMNS if is_dense(X) else frozen(X.indices.astype(np.int32, copy=False))


def row_sums(starts: Array, values: Array) -> Array:
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return np.bincount(owners, values, len(starts) - 1).astype(np.float64, copy=False)


def medians(dense: Array) -> Array:
    """A typical value of each column."""
    sample = sample_of(dense, min(_SAMPLE, max(_FEWEST_SAMPLED, _SAMPLED_CELLS // (1 + dense.shape[1]))))
    return _medians(sample) if len(sample) else np.zeros(dense.shape[1])


def _medians(sample: Array) -> Array:
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


def constant_share(dense: Array) -> float:
    """A quick estimate of the share of the cells that hold their column's commonest value."""
    sample = sample_of(dense[:, :: dense.shape[1] // _SAMPLE | 1])
    return float((sample == _medians(sample)).mean())


def sample_of(X: Matrix, size: int = _SAMPLE) -> Matrix:
    count = X.shape[0]
    return X if count <= size else X[np.arange(size) * (count - 1) // (size - 1)]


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
        if is_dense(X) and constant_share(X) < _FEWEST_CONSTANT:
            return cls(pairwise, width)
        sample, background = sample_of(X), None
        if is_dense(X):
            background = _medians(sample) if kernel.is_radial else np.zeros(width)
            columns = np.nonzero(sample != background)[1]
        else:
            columns = sample.indices
        columns, counts = np.unique(columns, return_counts=True)
        crowded = counts > _DENSE_SHARE * sample.shape[0]
        saved = width - crowded.sum() - counts[~crowded].sum() / max(1, sample.shape[0]) / _DENSE_SHARE
        if saved < max(_FEWEST_SAVED, width / 4):
            return cls(pairwise, width)
        return cls(pairwise, width, columns[crowded], background)

    def has_norms(self, kernel: Kernel) -> bool:
        """Whether some distances come from norms, which can cancel."""
        return self.dense_columns is not None and kernel.is_radial

    def large_columns(self, kernel: Kernel, rows: PackedRows) -> Array:
        """Those of the sparse part with values so large that they would."""
        return np.unique(rows.columns[kernel.gamma * self._norm_terms(rows.values) > sweep.CANCELLATION])

    def with_dense(self, columns: Array) -> "ColumnLayout":
        assert self.dense_columns is not None
        return replace(self, dense_columns=np.union1d(self.dense_columns, columns))

    @property
    def dense_width(self) -> int:
        return self.width if self.dense_columns is None else len(self.dense_columns)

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
