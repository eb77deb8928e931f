"""Which support vectors a smaller model starts from, and where it moves them."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from widemargin.dual.problem import Floats
from widemargin.kernels.tiles import Tiles
from widemargin.model.compression.least_squares import VALUE_WORK, Centres, LeastSquares, Sample, ridge_solve
from widemargin.runtime.threads import parallel_map

# Work is counted in multiplications, so that results repeat. Two cores do about 5e10 in a second.
_STEP_WORK = 5e9  # for one fit along the way
_MACHINE_WORK = 5e6  # Python's share of each machine's fit
_MOST_STEPS = 200
_SHARES = (0.2, 0.3, 0.42, 0.55, 0.7, 0.85)  # of the centres, after each round of picking
_LARGEST_ROUND = 2500  # centres of one machine. Factorising more takes longer than all the rest
_RIDGE = 1e-9  # keeps centres from closing in on each other, with huge coefficients of opposite signs


def pick(problem: LeastSquares, count: int) -> Centres:
    """Draw support vectors in rounds, by the squared error that those drawn so far leave at them."""
    vectors, total = problem.model.vectors, len(problem.model.support)
    scores, weights = problem.scores[:, :total], problem.weights[:, :total] * problem.is_member
    random, origins = np.random.default_rng(0), np.zeros(0, np.int64)
    errors = scores - problem.model.biases[:, None]
    sizes = np.ceil(count * np.array(_SHARES)).astype(int)
    for size in np.union1d(sizes[sizes * problem.is_member.mean() <= _LARGEST_ROUND], [count]):
        if len(origins):
            smaller = problem.solve(Centres(vectors[origins], origins), _STEP_WORK)
            errors = scores - smaller.scores(vectors, problem.n_jobs).T
        priorities = (weights * errors**2).sum(axis=0) / random.exponential(size=total)
        priorities[origins] = -1
        origins = np.union1d(origins, np.argsort(-priorities)[: size - len(origins)])
    return Centres(vectors[origins], origins)


def move(problem: LeastSquares, centres: Centres, work: float) -> Centres:
    """L-BFGS on the centres, with the coefficients eliminated: variable projection (Golub and Pereyra, 1973).

    Only a dense RBF model's move. Sparse centres would become dense.
    """
    kernel, (count, width) = problem.model.kernel, centres.points.shape
    if kernel.name != "rbf" or kernel.gamma == 0 or sparse.issparse(centres.points):
        return centres
    samples = problem.samples(centres.origins, _STEP_WORK)
    sizes, lengths = np.array([(len(each.members), len(each.rows)) for each in samples], float).T
    step_work = (sizes * lengths * (sizes + VALUE_WORK + 2 * width) + sizes**3 + _MACHINE_WORK).sum()
    steps = min(int(work / step_work), _MOST_STEPS)
    if lengths.sum() < sizes.sum() or not steps:  # too few rows to tell good centres from bad
        return centres
    origin, unit = centres.points.mean(axis=0), kernel.gamma**-0.5
    rows = (problem.rows - origin) / unit

    def machine_error(tiles: Tiles, points: Floats, sample: Sample) -> tuple[Floats, Floats]:
        """With its gradient, for the machine's own centres."""
        values, system = problem.normal_matrix(tiles, sample)
        coefficients = ridge_solve(system, values @ sample.targets, _RIDGE)
        residuals = coefficients @ values - sample.targets
        towards = values @ (residuals[:, None] * rows[sample.rows])
        towards -= (values @ residuals)[:, None] * points[sample.members]
        return residuals @ residuals + _RIDGE * coefficients @ coefficients, 4 * coefficients[
            :, None
        ] * towards

    def log_error(flat: Floats) -> tuple[Floats, Floats]:
        points, gradient = flat.reshape(count, width), np.zeros((count, width))
        tiles = problem.gram.against(origin + unit * points, False)
        parts = parallel_map(partial(machine_error, tiles, points), samples, problem.threads)
        for sample, (_, own) in zip(samples, parts, strict=True):
            gradient[sample.members] += own
        error = sum(error for error, _ in parts) + np.finfo(float).tiny
        return np.log(error), gradient.ravel() / error

    start = ((centres.points - origin) / unit).ravel()
    found = minimize(log_error, start, jac=True, method="L-BFGS-B", options={"maxfun": steps})
    return Centres(origin + unit * found.x.reshape(count, width), centres.origins)
