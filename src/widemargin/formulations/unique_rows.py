"""The training rows as a solver sees them: those with weight, and duplicates merged into one."""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.kernel import Kernel
from widemargin.runtime.compiling import compiled
from widemargin.solvers.backend import Backend
from widemargin.solvers.device import is_on_device

_MOST_MERGED_LINEAR = 5000  # rows. A larger linear fit takes less time than the search for duplicates


class UniqueRows(NamedTuple):
    """The first three arrays have an entry for each unique row, the next two for each row of the data."""

    rows: Indices  # the first row of the data that each stands for
    targets: Any  # class numbers from 0, or regression targets; zeros for one-class
    weights: Floats  # the total of its duplicates' weights
    owners: Indices  # each row's place among the unique ones, or −1 if it has no weight
    row_weights: Floats
    classes: int  # how many, if the targets are class numbers

    @classmethod
    def of(cls, data: Backend, kernel: Kernel, targets: Any, weights: Floats | None = None) -> "UniqueRows":
        count = len(targets)
        row_weights = np.ones(count) if weights is None else weights
        rows = np.arange(count) if weights is None else np.flatnonzero(weights)
        totals: Any
        places, firsts, totals = np.arange(len(rows)), rows, row_weights
        if len(rows) < count:
            targets, totals = targets[rows], totals[rows]
        if can_merge(kernel, count):
            originals = data.first_duplicates(rows, targets)
            is_first = originals == places
            if not is_first.all():
                places = (is_first.cumsum() - 1)[originals]
                firsts, targets, totals = rows[is_first], targets[is_first], np.bincount(places, totals)
        owners = places
        if len(rows) < count:
            owners = np.full(count, -1)
            owners[rows] = places
        return cls(
            firsts,
            targets,
            totals,
            owners,
            row_weights,
            int(targets.max()) + 1 if targets.dtype.kind == "i" else 0,
        )

    def scale_gamma(self, data: Backend) -> float:
        """1 / (features × the variance of all cells), as if each row were repeated by its weight."""
        spread = data.variance(self.rows, self.weights) * data.shape[1]
        if not np.isfinite(spread):
            raise ValueError(
                "The features are so large that their variance overflows. The dual coefficients or "
                "intercepts are not finite at this scale: scale the features down."
            )
        return 1 / spread if spread > 1e-300 else 1.0

    def target_spread(self) -> tuple[float, float]:
        """The targets' mean and standard deviation. Constant targets count as having a spread of 1."""
        shares, distances = self.weights / self.weights.sum(), self.targets - self.targets[0]
        mean, reach = float(np.einsum("i,i", shares, distances)), float(np.abs(distances).max())
        if reach == 0:
            return float(self.targets[0]), 1.0
        distances = (distances - mean) / reach
        return float(self.targets[0]) + mean, reach * math.sqrt(
            np.einsum("i,i,i", shares, distances, distances)
        )

    @property
    def are_all_rows(self) -> bool:
        return len(self.rows) == len(self.owners)

    def share_out(self, coefficients: Floats, unit_costs: Floats) -> tuple[Indices, Floats]:
        """Turn the unique rows' coefficients, a column each, into support rows and their coefficients.

        Among duplicates, the first takes as much as its bound allows, then the next, and so on. That makes
        the fewest support vectors. `unit_costs` are the bounds for a unit of weight.
        """
        active: Any = coefficients.any(axis=0)
        if self.are_all_rows:
            support = active.nonzero()[0]
            return support, coefficients.take(support, axis=1)
        rows = (active[self.owners] & (self.owners >= 0)).nonzero()[0]
        shares, filled = np.empty((len(coefficients), len(rows))), np.zeros(len(self.rows))
        owners, weights = self.owners[rows], self.row_weights[rows]
        _share_out(
            coefficients, unit_costs, self.weights, owners, weights, filled, np.empty(len(rows)), shares
        )
        kept = np.flatnonzero(shares.any(axis=0))
        return rows[kept], shares.take(kept, axis=1)

    def gather(self, support: Indices, coefficients: Floats) -> Floats:
        """The inverse of `share_out`."""
        merged, owners = np.zeros((len(coefficients), len(self.rows))), self.owners[support]
        if self.are_all_rows:
            merged[:, owners] = coefficients
        else:
            places = owners + np.arange(0, merged.size, len(self.rows))[:, None]
            np.add.at(merged.reshape(-1), places.ravel(), coefficients.ravel())
        return merged


@compiled
def _share_out(
    coefficients: Floats,
    unit_costs: Floats,
    totals: Floats,
    owners: Indices,
    weights: Floats,
    filled: Floats,
    before: Floats,
    shares: Floats,
) -> None:
    for k in range(len(owners)):
        before[k] = filled[owners[k]]
        filled[owners[k]] += weights[k]
    for machine in range(len(shares)):
        for k in range(len(owners)):
            wanted = abs(coefficients[machine, owners[k]])
            unit = unit_costs[min(machine, len(unit_costs) - 1), owners[k]]
            left, bound = wanted - unit * before[k] if before[k] else wanted, unit * weights[k]
            rounding = 1e-14 * wanted * (totals[owners[k]] != weights[k])
            share = 0.0 if not left > rounding else bound if left >= bound - rounding else left
            shares[machine, k] = math.copysign(share, coefficients[machine, owners[k]]) + 0.0


def without_weightless(data: Backend, weights: Floats) -> Backend:
    """The data with rows of no weight replaced by others, so that they can't sway a centre or a scale."""
    if weights.all() or not (data.is_local or is_on_device(data)):
        return data
    kept, everything = np.flatnonzero(weights), np.arange(len(weights))
    taking = data.subset if is_on_device(data) else data.fetched
    return taking(np.where(weights > 0, everything, kept[everything % len(kept)]))


def can_merge(kernel: Kernel, count: int) -> bool:
    """Whether duplicates can be found, and finding them pays."""
    return not kernel.is_supplied and (kernel.name != "linear" or count <= _MOST_MERGED_LINEAR)
