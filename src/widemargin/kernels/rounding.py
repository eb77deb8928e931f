"""Rows in float32: centred and scaled first, so that little cancels and nothing overflows."""

from dataclasses import dataclass

import numpy as np

from widemargin.kernels import sweep
from widemargin.kernels.arranging import ArrangedRows, joined
from widemargin.kernels.layout import frozen
from widemargin.kernels.sweep import Array, PackedRows
from widemargin.runtime.compiling import compiled

_EXPAND_FROM = 24  # dense columns, from which one product beats a difference and a product
_EXPAND_WITHIN = 100.0  # the largest squared norm, in the kernel's units, that may cancel
_ROUGHEST = 3000.0  # beyond this many roundoffs in a kernel value, float32 isn't worth a try
_FARTHEST = 1e15  # far enough for a radial kernel to vanish, near enough to be squared


@dataclass(frozen=True)
class Rounding:
    formula: sweep.Formula  # for the rounded rows
    centre: Array
    scale: float

    def apply_to_all(self, rows: ArrangedRows) -> tuple[PackedRows, Array]:
        dense = np.empty((rows.count, len(self.centre)), np.float32)
        parts, sizes = zip(*rows.map(lambda part, place: self.apply(part, dense[place])), strict=True)
        return joined(parts, dense), np.concatenate(sizes)

    def apply(self, rows: PackedRows, dense: Array | None = None) -> tuple[PackedRows, Array]:
        """The rounded rows, and the squared norms of their dense part, which goes to `dense`."""
        dense = np.empty(rows.dense.shape, np.float32) if dense is None else dense
        sizes = np.empty(len(rows.norms))
        _centre_and_round(rows.dense, self.centre, self.scale, dense, sizes)
        sparse_norms = rows.norms * self.scale ** (1 if self.formula.pairwise == sweep.ABSOLUTE else 2)
        norms = sparse_norms + sizes if self.formula.pairwise == sweep.EXPANDED else sparse_norms
        values = (rows.values * self.scale).clip(-_FARTHEST, _FARTHEST).astype(np.float32)
        norms = np.minimum(norms, 1e38).astype(np.float32)
        return PackedRows(frozen(dense), rows.starts, rows.columns, frozen(values), frozen(norms)), sizes


def round_rows(rows: ArrangedRows, expand: bool = True) -> tuple[Rounding, PackedRows, Array] | None:
    """The rows in float32 with each one's roughness, its kernel values' error in roundoffs; or None."""
    kernel, formula, width = rows.kernel, rows.kernel.formula, rows.layout.dense_width
    scale = abs(formula.factor) ** (1 if formula.pairwise == sweep.ABSOLUTE else 0.5)
    formula = formula._replace(factor=float(np.sign(formula.factor)))
    centre = rows.medians() if kernel.is_radial else np.zeros(width)
    expand = expand and formula.pairwise == sweep.SQUARED and width >= _EXPAND_FROM
    rounding = Rounding(formula._replace(pairwise=sweep.EXPANDED) if expand else formula, centre, scale)
    rounded, sizes = rounding.apply_to_all(rows)
    if expand and sizes.max(initial=0.0) > _EXPAND_WITHIN:
        rounding = Rounding(formula, centre, scale)
        del rounded
        rounded, sizes = rounding.apply_to_all(rows)
    largest = float(sizes.max(initial=0.0)) + float(rounded.norms.max(initial=0.0))
    if kernel.is_radial:
        # Only rows about as far out as a row have much of a kernel value with it, so its own norm decides.
        own = 1 + rounded.norms + np.sqrt(sizes)
        roughness = np.minimum(4 * own, own.max(initial=1.0))
    elif 1e-6 < largest < 1e12:
        roughness = np.full(
            rows.count, 2.0 + (formula.degree if formula.scalar_map == sweep.POWER else largest)
        )
    else:
        return None
    return (rounding, rounded, roughness) if roughness.max(initial=1.0) < _ROUGHEST else None


@compiled(reorder=True)
def _centre_and_round(dense: Array, centre: Array, scale: float, out: Array, norms: Array) -> None:
    for row in range(dense.shape[0]):
        total = 0.0
        for column in range(dense.shape[1]):
            value = min(max((dense[row, column] - centre[column]) * scale, -_FARTHEST), _FARTHEST)
            out[row, column] = value
            total += value * value
        norms[row] = total
