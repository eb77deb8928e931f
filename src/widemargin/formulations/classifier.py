"""What the classifiers share: a machine for each pair of classes, or for each class against the rest."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.formulations.formulation import Formulation, bounds_of
from widemargin.formulations.unique_rows import UniqueRows

MOST_PAIRED_CLASSES = 2000  # the machines grow as their square
MOST_VARIABLES = 1 << 21  # in one batch, unless one problem has more: about 100 MB of arrays


class Sides(NamedTuple):
    """The variables of some machines, end to end."""

    offsets: Indices
    positions: Indices
    cells: Indices  # see `DualBatch`
    labels: Floats  # ±1

    def bounds(self, rows: UniqueRows, costs: Floats) -> tuple[Floats, Floats]:
        signed = bounds_of(rows, costs)[self.positions] * self.labels
        return np.minimum(signed, 0.0), np.maximum(signed, 0.0)


@dataclass(frozen=True)
class Classifier(Formulation):
    """Every class number up to the largest must occur among the rows."""

    is_classifier = True
    multi_class: str = "ovo"

    def paired_classes(self, rows: UniqueRows) -> int:
        classes = rows.classes
        if self.multi_class == "ovo" and classes > MOST_PAIRED_CLASSES:
            raise ValueError(
                f"{classes} classes are more than the {MOST_PAIRED_CLASSES} that one-against-one takes. "
                'If the targets are quantities, use regression; otherwise use multi_class="ovr".'
            )
        return classes if classes > 2 and self.multi_class == "ovo" else 0

    def batches(self, rows: UniqueRows) -> list[range]:
        if classes := self.paired_classes(rows):
            count, size = classes * (classes - 1) // 2, 2 * len(rows.rows) // classes + 1
        else:
            count, size = rows.classes if rows.classes > 2 else 1, len(rows.rows)
        together = max(2, MOST_VARIABLES // size)
        return [range(first, min(first + together, count)) for first in range(0, count, together)]

    def sides(self, rows: UniqueRows, machines: range, positives_first: bool) -> Sides:
        """In a pair the earlier class is the positive one, but of only two classes the later is."""
        if classes := self.paired_classes(rows):
            return _in_pairs(rows, class_pairs(classes)[machines.start : machines.stop], classes)
        count, has_many = len(rows.rows), rows.classes > 2
        chosen = np.array(machines) + (not has_many)
        is_positive = rows.targets == chosen[:, None]
        if positives_first:
            positions = np.argsort(~is_positive, axis=1, kind="stable")
            is_positive = np.take_along_axis(is_positive, positions, axis=1)
        else:
            positions = np.arange(count) + np.zeros((len(chosen), 1), np.int64)
        cells = positions + count * chosen[:, None] if has_many else positions
        return Sides(
            np.arange(len(chosen) + 1) * count,
            positions.ravel(),
            cells.ravel(),
            is_positive.ravel() * 2.0 - 1,
        )


@lru_cache(4)
def class_pairs(classes: int) -> Indices:
    """The two classes of each machine, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    return np.column_stack(np.triu_indices(classes, 1))


def pair_numbers(first: Indices, second: Indices, classes: int) -> Indices:
    """The places of these pairs in that order."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    return low * (2 * classes - low - 3) // 2 + high - 1


def _in_pairs(rows: UniqueRows, pairs: Indices, classes: int) -> Sides:
    own, other = pairs.ravel(), pairs[:, ::-1].ravel()
    sizes = np.bincount(rows.targets, minlength=classes)
    lengths = sizes[own]
    ends = lengths.cumsum()
    places = np.arange(ends[-1]) + (sizes.cumsum()[own] - ends).repeat(lengths)
    positions, is_positive = rows.targets.argsort(kind="stable")[places], own < other
    labels = (is_positive * 2.0 - 1).repeat(lengths)
    cells = ((other - is_positive) * len(rows.rows)).repeat(lengths) + positions
    return Sides(np.concatenate([[0], ends[1::2]]), positions, cells, labels)
