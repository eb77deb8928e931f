"""Folds with one kernel between them, and with whatever depends on their training rows kept apart."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from sklearn.base import clone

from widemargin.kernels.kernel import Kernel
from widemargin.machines.cross_validation import CrossValidation, Fold
from widemargin.solvers.control import Control
from widemargin.solvers.solver import Solver, solver_for
from widemargin.tuning.grid import Point
from widemargin.tuning.study import Study

_FITS_WORTH_STORING = 10
_STORED_SHARE = 0.9  # of the cache


@contextmanager
def shared_kernel(
    study: Study, points: list[Point], numbers: Sequence[int], control: Control
) -> Iterator[CrossValidation]:
    """These folds at the points' common width. The kernel is stored if there is room and it pays."""
    folds, sample = [_fold(study, number) for number in numbers], study.sample
    kernel, room = _kernel(study, points[0], folds[0]), int(control.cache_bytes * _STORED_SHARE)
    solver = solver_for(study.X, kernel, sample.rows, control)
    is_worthwhile = len(points) * len(folds) >= _FITS_WORTH_STORING and kernel.name != "linear"
    if not is_worthwhile or type(solver) is not Solver or solver.is_small or 4 * len(study.y) ** 2 > room:
        yield CrossValidation(solver, folds)
        return
    if len(study.classes) > 2 and not kernel.is_supplied:
        # With the rows in order of class, a pair reads two short stretches of each line.
        order = sample.targets[sample.owners].argsort(kind="stable")
        places = order.argsort()
        solver = Solver(kernel, study.X[order], places[sample.rows], control)
        folds = [
            Fold(fold.sample._replace(rows=solver.rows), fold.class_weights, places[fold.test])
            for fold in folds
        ]
    used = solver.gram.store(room, control.threads)
    control.cache_bytes -= used
    try:
        yield CrossValidation(solver, folds)
    finally:
        control.cache_bytes += used


def _fold(study: Study, number: int) -> Fold:
    fold = Fold.of(study.sample, *study.splits[number], study.class_weights)
    if not fold.sample.weights.any():
        raise ValueError(f"Fold {number} of cv has no training row with a positive sample weight.")
    if getattr(study.estimator, "class_weight", None) != "balanced":
        return fold
    totals = np.bincount(fold.sample.targets, fold.sample.weights)
    share = totals.sum() / np.count_nonzero(totals)
    return fold._replace(class_weights=np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0))


def _kernel(study: Study, point: Point, fold: Fold) -> Kernel:
    estimator, sample = clone(study.estimator).set_params(**point), fold.sample
    trained = sample._replace(
        rows=sample.rows[sample.weights > 0], weights=sample.weights[sample.weights > 0]
    )
    return estimator._kernel(estimator._kernel_shape(), study.X, trained)
