"""The linear kernel on data with a few columns far larger than the rest, such as a price or a Unix time.

Such a column's weight is tiny, so its penalty is next to nothing: it acts like a second bias. In K it
swamps the other columns, and Σβx, which should give its weight, gives only rounding. So it is treated as
the bias is, by the proximal point method (Rockafellar, 1976):

1. Scale the column down by a factor f. Its weight v = w / f then has the penalty ½f²v².
2. Solve the ordinary problem with the penalty ½(v − c)², which only shifts the targets. Then v = c + Σβx.
3. Move the proximal centre c to (1 − f²)v, and repeat. Its fixed point has Σβx = f²v, as it should.
"""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from widemargin.dual.conditions import assess_batch
from widemargin.dual.problem import Batch, Floats, Indices, Problem, Status
from widemargin.kernels.centring import SAMPLED_ROWS, centred, scaled
from widemargin.kernels.layout import Matrix, is_dense, to_dense
from widemargin.solvers.backend import Backend
from widemargin.solvers.linear.products import combine_each, measure_each, stationarity_limit
from widemargin.solvers.solution import UNFINISHED, Listener, Method, Solution

if TYPE_CHECKING:
    from widemargin.solvers.solver import Solver

_SMALLEST = 1e3  # spread, under which no solver needs help
_HEADROOM = 3.0  # a rescaled column's spread over the other columns' length. Each round then gains a digit
_VAST = 30.0  # times that spread: a smaller column slows the solvers less than these rounds would
_MOST_COLUMNS = 64  # with more, the data is just large throughout
_MOST_ROUNDS = 20
_WIDE = 10_000  # dense features, from which a full sample would be a tenth of a short fit's time


@dataclass
class VastColumns:
    columns: Indices  # those that vary, from the narrowest to the widest
    spreads: Floats
    _solvers: dict[object, "Solver"] = field(default_factory=dict)  # the last on rescaled rows

    @classmethod
    def among(cls, backend: Backend, rows: Indices, centre: Floats) -> "VastColumns | None":
        """None if no column of a sample is large enough to be one."""
        count = SAMPLED_ROWS if len(centre) < _WIDE or not backend.is_dense else SAMPLED_ROWS // 4
        sample = backend.take(rows[:: len(rows) // count + 1])
        values = sample if is_dense(sample) else sample.data
        if max(values.max(initial=0), -values.min(initial=0)) < _SMALLEST:
            return None
        sample = centred(sample, centre)
        if is_dense(sample):
            columns, squares = np.arange(len(centre)), np.einsum("ij,ij->j", sample, sample)
        else:
            columns, places = np.unique(sample.indices, return_inverse=True)
            squares = np.bincount(places, sample.data**2)
        spreads = np.sqrt(squares / sample.shape[0])
        if 0 < len(large := np.flatnonzero(spreads > _SMALLEST)) <= _MOST_COLUMNS:
            sizes = np.abs(to_dense(sample[:, columns[large]]))  # a few outliers don't make a column vast
            spreads[large] = np.nanmedian(np.where(sizes > 0, sizes, np.nan), axis=0)
        order = spreads.argsort()[np.count_nonzero(spreads == 0) :]
        return cls(columns[order], spreads[order])

    def _factors(self, batch: Batch) -> tuple[Indices, Floats]:
        """The vast columns, and for each a power of 2 that scales it down."""
        cost = float(np.maximum(batch.upper, -batch.lower).mean()) / abs(batch.scale)
        # At a small cost, a narrow column's penalty would outweigh the loss, and the rounds would crawl.
        aims = np.maximum(_HEADROOM * np.sqrt(np.cumsum(self.spreads**2)), 1 / math.sqrt(cost or 1.0))
        gaps = np.flatnonzero(self.spreads[1:] > np.maximum(_VAST * aims[:-1], _SMALLEST))
        gaps = gaps[gaps >= len(aims) - 1 - _MOST_COLUMNS]
        first = gaps[0] + 1 if len(gaps) else len(aims)
        return self.columns[first:], 2.0 ** np.ceil(np.log2(aims[first - 1 : first] / self.spreads[first:]))

    def solve(self, solver: "Solver", batch: Batch, solution: Solution, listener: Listener | None) -> bool:
        """Work on the unfinished problems. Returns whether any columns are vast at this batch's cost."""
        columns, factors = self._factors(batch)
        if not len(columns):
            return False
        assert solver.centre is not None
        scales = np.ones(len(solver.centre))
        scales[columns] = factors
        if (key := (factors.tobytes(), solver.settings)) not in self._solvers:
            # Half the tolerance is left for the last change of the proximal centre.
            settings = replace(solver.settings, tol=solver.settings.tol / 2)
            self._solvers = {
                key: replace(
                    solver,
                    backend=solver.backend.rescaled(scales),
                    centre=solver.centre * scales,
                    settings=settings,
                )
            }
        rounds = _Rounds(self._solvers[key], solver.settings.tol, columns, scales)
        part, variables = batch.only(problems := solution.unfinished)
        found = rounds.run(part, solution.beta[variables], listener)
        if (found.status == UNFINISHED).any():
            if part.totals.any():  # no other solver can take these
                found.status[found.status == UNFINISHED] = Status.STALLED
            else:
                found.beta[part.spread(found.status == UNFINISHED)] = 0
        solution.take_over(found, problems, variables)
        solution.gram = found.gram
        return True


@dataclass
class _Rounds:
    inner: "Solver"  # on the rescaled rows
    tol: float
    columns: Indices
    scales: Floats  # of all the columns

    def run(self, batch: Batch, start: Floats, listener: Listener | None) -> Solution:
        solution = Solution.at(batch, start)
        factors, centres = self.scales[self.columns], np.zeros((batch.problems, len(self.columns)))
        values = np.column_stack([self._column(batch, column) for column in self.columns])
        solution.methods |= Method.RESCALED_COLUMNS
        for _ in range(_MOST_ROUNDS):
            if not len(problems := solution.unfinished):
                break
            part, variables = batch.only(problems)
            shifts = np.einsum("ij,ij->i", values[variables], part.spread(centres[problems]))
            shifted = part._replace(target=part.target - shifts)
            found = Solution.at(shifted, solution.beta[variables])
            found.steps[:], solution.steps[problems] = solution.steps[problems], 0
            self.inner.go_on(shifted, found, listener and (lambda done, _: listener(done, None)))
            weights = centres[problems] + part.sum(values[variables] * found.beta[:, None])
            centres[problems] = weights * (1 - factors**2)
            self._unscale(part, found, values[variables], weights)
            solution.take_over(found, problems, variables)
            solution.gram = found.gram
        return solution

    def _column(self, batch: Batch, column: int) -> Floats:
        """Its rescaled and centred value for each variable."""
        operator, unit = self.inner.linear, np.eye(1, len(self.scales), column)
        return operator.scores(batch.offsets[[0, -1]], batch.rows, operator.from_features(unit))

    def _unscale(self, batch: Batch, found: Solution, values: Floats, weights: Floats) -> None:
        """Turn a round's solution into one of the true problem, unfinished if it falls short."""
        factors, operator, tol = self.scales[self.columns], self.inner.linear, self.tol
        is_final = found.status >= Status.MAX_ITER
        for index in (~is_final).nonzero()[0].tolist():
            span = batch.span(index)
            _project(batch.problem(index), found.beta[span], values[span], weights[index] * factors**2)
        combined = combine_each(operator, batch, found.beta)
        own = _with_columns(combined, self.columns, weights)
        found.gradient[:] = batch.target - measure_each(operator, batch, found.beta, own)[0]
        found.errors[:], w = 0.0, scaled(own, self.scales)
        found.weights = {index: w[[index]] for index in range(batch.problems)}
        judged = assess_batch(batch, found.beta, found.gradient)
        apart = ((weights * factors - to_dense(combined[:, self.columns]) / factors) ** 2).sum(axis=1)
        is_solved = judged.is_within(tol) & (apart <= stationarity_limit(judged.dual, tol) / 2)
        found.status[:] = np.where(is_solved, Status.OPTIMAL, np.where(is_final, found.status, UNFINISHED))


def _project(problem: Problem, beta: Floats, values: Floats, wanted: Floats) -> None:
    """Move the free variables as little as gives valuesᵀβ = wanted and keeps the sums, if they have room."""
    free = problem.free_variables(beta)
    room = np.minimum(np.abs(beta), np.minimum(problem.upper - beta, beta - problem.lower))[free]
    system = np.vstack([values[free].T, free < problem.split, free >= problem.split]) * room
    inverse = np.linalg.pinv(system, rcond=1e-10)[:, : len(wanted)]
    for _ in range(2):  # the second removes the first's rounding
        missing = wanted - [math.fsum(column) for column in (values[beta != 0].T * beta[beta != 0]).tolist()]
        shares = inverse @ missing
        if (
            np.abs(shares).max(initial=0) < 0.9
            and np.abs(system[len(wanted) :] @ shares).max() < 1e-15 * np.abs(beta).sum()
        ):
            beta[free] += room * shares


def _with_columns(matrix: Matrix, columns: Indices, values: Floats) -> Matrix:
    if is_dense(matrix):
        matrix = matrix.copy()
        matrix[:, columns] = values
        return matrix
    kept = np.ones(matrix.shape[1])
    kept[columns], count = 0, len(values)
    entries = values.ravel(), (np.arange(count).repeat(len(columns)), np.tile(columns, count))
    return scaled(matrix, kept) + type(matrix)(entries, shape=matrix.shape)
