"""The kernel within each class, which all of that class's pairs share."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.threads import parallel_map
from widemargin.runtime.vectors import aligned_empty, padded

_NONE = np.zeros((3, 0), np.int64)


class ClassBlocks(NamedTuple):
    """K[i, j] is `values[starts[i] + places[j]]` for two rows of the data in the same class."""

    classes: Array
    starts: Array
    places: Array
    values: Array

    @classmethod
    def none(cls, dtype: Any) -> "ClassBlocks":
        return cls(_NONE[0], _NONE[1], _NONE[2], np.empty(0, dtype))

    @classmethod
    def of(cls, tiles: Tiles, rows: Array, classes: Array, threads: int) -> "ClassBlocks":
        """`classes` has a number from 0 for each of `rows`."""
        sizes = np.bincount(classes)
        members, areas = (
            np.split(rows[classes.argsort(kind="stable")], sizes.cumsum()[:-1]),
            sizes * padded(sizes),
        )
        by_row = np.zeros((3, rows.max() + 1), np.int64)
        blocks = cls(by_row[0], by_row[1], by_row[2], aligned_empty(areas.sum(), tiles.dtype))
        blocks.classes[rows], corners = classes, areas.cumsum() - areas

        def fill(number: int) -> None:
            own, corner, size = members[number], corners[number], sizes[number]
            blocks.places[own], blocks.starts[own] = np.arange(size), corner + np.arange(size) * padded(size)
            tiles.square(own, 1, blocks.values[corner : corner + areas[number]].reshape(size, padded(size)))

        parallel_map(fill, np.argsort(-sizes).tolist(), threads)
        return blocks
