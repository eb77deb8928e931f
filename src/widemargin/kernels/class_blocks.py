"""Kernel values that many class pairs share: those within each class and, for folds, those between two."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.threads import parallel_map
from widemargin.runtime.vectors import aligned_empty, padded

_NONE = np.zeros(0, np.int64)


class ClassBlocks(NamedTuple):
    """K[i, j] is `values[starts[i] + places[j]]` for two rows of the data in the same class.

    So it is if i's class comes before j's, and is one of the first `with_later`.
    """

    classes: Array
    starts: Array
    places: Array
    values: Array
    with_later: int = 0

    @classmethod
    def none(cls, dtype: Any) -> "ClassBlocks":
        return cls(_NONE, _NONE, _NONE, np.empty(0, dtype), 0)

    @classmethod
    def of(cls, tiles: Tiles, rows: Array, classes: Array, room: int, threads: int) -> "ClassBlocks":
        """`classes` has a number from 0 for each of `rows`. Blocks between two get what `room` leaves."""
        sizes, ordered = np.bincount(classes), rows[classes.argsort(kind="stable")]
        firsts = sizes.cumsum() - sizes
        own, later = sizes * padded(sizes), sizes * padded(len(rows) - firsts)
        with_later = int(
            np.count_nonzero(own.sum() + (later - own).cumsum() <= room // np.dtype(tiles.dtype).itemsize)
        )
        areas = np.concatenate([later[:with_later], own[with_later:]])
        by_row, corners = np.zeros((3, rows.max() + 1), np.int64), areas.cumsum() - areas
        blocks = cls(by_row[0], by_row[1], by_row[2], aligned_empty(areas.sum(), tiles.dtype), with_later)
        blocks.classes[rows], blocks.places[ordered] = classes, np.arange(len(rows))

        def fill(number: int) -> None:
            first, corner = firsts[number], corners[number]
            members = ordered[first : first + sizes[number]]
            block = blocks.values[corner : corner + areas[number]].reshape(len(members), -1)
            blocks.starts[members] = corner + np.arange(len(members)) * block.shape[1] - first
            if number < with_later:
                tiles.block(ordered[first:], members, 1, block)
            else:
                tiles.square(members, 1, block)

        parallel_map(fill, np.argsort(-areas)[: np.count_nonzero(areas)].tolist(), threads)
        return blocks
