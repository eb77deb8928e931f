"""The training rows as a solver sees them: those with weight, and equal ones merged into one."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from widemargin.kernels.kernel import Kernel
from widemargin.kernels.summaries import first_twins, variance
from widemargin.solvers.problem import Floats, Indices


class Sample(NamedTuple):
    """The first three arrays have an entry for each member, the last two for each row of the data."""

    rows: Indices  # the first row that each member stands for
    targets: Any  # class numbers from 0, or regression targets; zeros for one-class
    weights: Floats  # the total of its rows' weights
    owners: Indices  # each row's member, or −1 for a row with no weight
    row_weights: Floats

    @classmethod
    def of(cls, X: Any, targets: Any, weights: Floats | None, merge: bool) -> "Sample":
        """With `merge`, X is a float64 matrix of features."""
        count = len(targets)
        row_weights = np.ones(count) if weights is None else weights
        rows = np.arange(count) if weights is None else np.flatnonzero(weights)
        totals: Any
        members, firsts, totals = np.arange(len(rows)), rows, row_weights
        if len(rows) < count:
            targets, totals = targets[rows], totals[rows]
        if merge:
            twins = first_twins(X, rows, targets)
            is_first = twins == members
            if not is_first.all():
                members = (is_first.cumsum() - 1)[twins]
                firsts, targets, totals = rows[is_first], targets[is_first], np.bincount(members, totals)
        owners = members
        if len(rows) < count:
            owners = np.full(count, -1)
            owners[rows] = members
        return cls(firsts, targets, totals, owners, row_weights)

    def scale_gamma(self, X: Any) -> float:
        """1 / (features × the variance of all cells), as if each row were repeated by its weight."""
        spread = variance(X, self.rows, self.weights) * X.shape[1]
        if not np.isfinite(spread):
            raise ValueError(
                "The features are so large that their variance overflows. The dual coefficients or "
                "intercepts are not finite at this scale: scale the features down."
            )
        return 1 / spread if spread > 1e-300 else 1.0

    def share_out(self, coefficients: Floats, unit_costs: Floats) -> tuple[Indices, Floats]:
        """Turn the members' coefficients, a column each, into support rows and their coefficients.

        Equal rows are filled to their bounds one after another, which makes the fewest support vectors.
        """
        active: Any = coefficients.any(axis=0)
        if len(self.rows) == len(self.owners):
            support = np.flatnonzero(active)
            return support, coefficients[:, support]
        rows = np.flatnonzero(active[self.owners] & (self.owners >= 0))
        rows = rows[np.argsort(self.owners[rows], kind="stable")]
        owners, weights = self.owners[rows], self.row_weights[rows]
        rank = np.arange(len(rows)) - np.searchsorted(owners, owners)
        before = _running_totals(weights, rank) - weights
        wanted, unit = np.abs(coefficients[:, owners]), unit_costs[owners]
        with np.errstate(invalid="ignore"):  # an infinite cost times 0
            left = np.where(rank == 0, wanted, wanted - unit * before)
            bound, crumb = unit * weights, 1e-14 * wanted * (self.weights[owners] != weights)
            shares = np.where(left >= bound - crumb, bound, np.where(left > crumb, left, 0.0))
        shares = np.where(wanted > 0, np.copysign(shares, coefficients[:, owners]), 0.0)
        kept = np.flatnonzero(shares.any(axis=0))
        kept = kept[np.argsort(rows[kept])]
        return rows[kept], shares[:, kept]


def _running_totals(values: Floats, rank: Indices) -> Floats:
    """Cumulative sums that restart where rank is 0, so that one run's size can't swamp another's."""
    totals, reach = values.copy(), 1
    while len(far := np.flatnonzero(rank >= reach)):
        totals[far] += totals[far - reach]
        reach *= 2
    return totals


def without_weightless(X: Any, weights: Floats) -> Any:
    """X with other rows standing in for those without weight, which then can't sway a centre or a scale."""
    if weights.all() or not (isinstance(X, np.ndarray) or sparse.issparse(X)):
        return X
    kept, everything = np.flatnonzero(weights), np.arange(len(weights))
    return X[np.where(weights > 0, everything, kept[everything % len(kept)])]


def can_merge(kernel: Kernel, count: int) -> bool:
    """Whether equal rows can be found, and finding them pays. A large linear fit beats the search."""
    return not kernel.is_supplied and (kernel.name != "linear" or count <= 5000)
