"""A matrix's rows in their `ColumnLayout`, and the exact tile for those that aren't held in float64."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from widemargin.kernels.centring import centred
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import ColumnLayout, frozen, medians, sample_of
from widemargin.kernels.pieces import is_float64, pieces, pieces_of, rows_in_float64
from widemargin.kernels.sweep import Array, PackedRows, Weights
from widemargin.kernels.tiles import CompiledTiles, Tiles
from widemargin.runtime.threads import parallel_map

_CELLS_AT_ONCE, _FEWEST_AT_ONCE = 1 << 20, 128  # on each side of a tile: converting them is then negligible


class ArrangedRows:
    """X less a centre. It is arranged `whole` if it is in float64, and otherwise as its rows are needed."""

    def __init__(
        self, kernel: Kernel, X: Any, centre: Array | None = None, threads: Callable[[], int] = lambda: 1
    ) -> None:
        self.kernel, self.count, self._threads = kernel, X.shape[0], threads
        self._X, self._centre = (centred(X, centre), None) if is_float64(X) else (X, centre)
        self.whole: PackedRows | None = None
        self._arrange(ColumnLayout.choose(kernel, self._X))
        if self.layout.has_norms(kernel):
            self._guard_against_cancelling()

    def _guard_against_cancelling(self) -> None:
        """The tile is right either way, but large values in the sparse part would rule out float32."""
        parts = self.map(lambda rows, _: (self.layout.large_columns(self.kernel, rows), len(rows.values)))
        large, entries = (
            np.unique(np.concatenate([part[0] for part in parts])),
            sum(part[1] for part in parts),
        )
        if 0 < self.count * len(large) <= 16 * entries + 2**24:  # or it would take too much memory
            self._arrange(self.layout.with_dense(large))

    def _arrange(self, layout: ColumnLayout) -> None:
        self.layout, self.whole = layout, None
        if is_float64(self._X):
            is_copied = layout.dense_columns is not None
            self.whole = joined(self.map(lambda rows, _: rows)) if is_copied else layout.arrange(self._X)

    def take(self, rows: Array | slice) -> PackedRows:
        return self.layout.arrange(centred(rows_in_float64(self._X, rows), self._centre))

    def map(self, function: Callable[[PackedRows, slice], Any]) -> list[Any]:
        """Call it on each piece of the rows, with the piece's place."""
        whole = self.whole
        places = pieces_of(self._X if whole is None else whole.dense)
        if len(places) == 1:
            return [function(self.take(places[0]) if whole is None else whole, places[0])]
        return parallel_map(
            lambda place: function(self.take(place) if whole is None else _part(whole, place), place),
            places,
            self._threads(),
        )

    def medians(self) -> Array:
        """Of the dense part."""
        sample = self.take(sample_of(np.arange(self.count))) if self.whole is None else self.whole
        return medians(sample.dense)

    def tiles(self) -> Tiles:
        """The kernel among the rows, in float64."""
        return ConvertedTiles(self) if self.whole is None else self.between(self.whole, self.whole)

    def between(self, left: PackedRows, right: PackedRows) -> CompiledTiles:
        return CompiledTiles(self.kernel.formula, left, right, self.layout.sparse_width)


def _part(rows: PackedRows, place: slice) -> PackedRows:
    starts = rows.starts[place.start : place.stop + 1]
    entries = slice(starts[0], starts[-1])
    sparse = frozen(starts - starts[0]), rows.columns[entries], rows.values[entries]
    return PackedRows(rows.dense[place], *sparse, rows.norms[place])


def joined(parts: Sequence[PackedRows], dense: Array | None = None) -> PackedRows:
    """One below the other. Their dense parts may be in one array already."""
    if len(parts) == 1:
        return parts[0]
    dense = np.concatenate([part.dense for part in parts]) if dense is None else dense
    starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
    others = (np.concatenate([part[field] for part in parts]) for field in (2, 3, 4))
    return PackedRows(*map(frozen, (dense, starts, *others)))


class ConvertedTiles(Tiles):
    """The compiled tile, on copies in float64 of a bounded number of rows."""

    def __init__(self, rows: ArrangedRows) -> None:
        sample = rows.take(sample_of(np.arange(rows.count)))
        like = rows.between(sample, sample)
        self.rows, self.cost, self.spare_rows = rows, like.cost, like.spare_rows

    def _pieces(self, count: int) -> list[slice]:
        return pieces(count, self.rows.layout.width, _CELLS_AT_ONCE, _FEWEST_AT_ONCE)

    def evaluate(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        block[:, len(left_rows) :] = 0
        for band in self._pieces(len(right_rows)):
            right = self.rows.take(right_rows[band])
            own = weights if len(block) else weights.of_columns(band, len(right_rows))
            for part in self._pieces(len(left_rows)):
                tiles = self.rows.between(self.rows.take(left_rows[part]), right)
                places = np.arange(part.stop - part.start), np.arange(band.stop - band.start)
                if len(block):
                    block[band, part] = tiles.block(*places, threads)[:, : len(places[0])]
                else:
                    sums[:, part] += tiles.sums(*places, own, threads)

    def products(
        self, left_rows: Array, right_rows: Array, coefficients: Array, segments: Array, threads: int = 1
    ) -> Array:
        """Many small products are converted together."""
        segments = segments[(segments[:, 0] < segments[:, 1]) & (segments[:, 2] < segments[:, 3])]
        cells = (segments[:, 1] - segments[:, 0] + segments[:, 3] - segments[:, 2]) * self.rows.layout.width
        if not len(segments) or cells.max() > 2 * _CELLS_AT_ONCE:
            return super().products(left_rows, right_rows, coefficients, segments, threads)
        out = np.zeros(len(left_rows))

        def compute(group: Array) -> None:
            a, c = group[0, 0], group[0, 2]
            left, right = left_rows[a : group[-1, 1]], right_rows[c : group[-1, 3]]
            tiles = self.rows.between(self.rows.take(left), self.rows.take(right))
            places = np.arange(len(left)), np.arange(len(right))
            own = coefficients[c : c + len(right)]
            out[a : a + len(left)] = tiles.products(*places, own, group - [a, a, c, c])

        ends = (segments[:, 1] + segments[:, 3]) * self.rows.layout.width // (_CELLS_AT_ONCE // 2)
        parallel_map(compute, np.split(segments, np.flatnonzero(np.diff(ends)) + 1), threads)
        return out
