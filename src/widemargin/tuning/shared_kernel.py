"""Folds with one kernel between them, and with whatever depends on their training rows kept apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from widemargin.kernels.gram import Gram
from widemargin.kernels.kernel import Kernel
from widemargin.solvers.plan import MOST_EXACT_ROWS
from widemargin.solvers.settings import Settings
from widemargin.training.cross_validation import CrossValidation, Fold
from widemargin.training.job import Job
from widemargin.tuning.grid import Point
from widemargin.tuning.search_settings import SearchSettings

_FITS_WORTH_STORING = 10  # a fit computes a tenth of the kernel or more
_STORED_SHARE = 0.9  # of the cache
_PAIRS_SHARE = 0.8  # of that, if only some class pairs' blocks fit. The pairs in hand need the rest


def shared_kernel(
    search: SearchSettings, points: list[Point], numbers: Sequence[int], settings: Settings
) -> CrossValidation:
    """These folds at the points' common width. The kernel is stored if there is room and it pays."""
    folds, rows = [_fold(search, number) for number in numbers], search.rows
    kernel, room = _kernel(search, points[0], folds[0]), int(settings.cache_bytes * _STORED_SHARE)
    solver = Job(search.estimator._formulation(), kernel, search.data, rows, settings).solver()
    pays = (
        len(points) * len(folds) >= _FITS_WORTH_STORING
        and kernel.name != "linear"
        and len(rows.rows) > MOST_EXACT_ROWS
    )
    if not (pays and search.data.is_local):
        return CrossValidation(solver, folds)
    if 4 * len(search.y) ** 2 > room:
        return CrossValidation(replace(solver, room_for_pairs=int(room * _PAIRS_SHARE)), folds)
    if len(search.classes) > 2 and not kernel.is_supplied:
        # With the rows in order of class, a pair reads two short stretches of each kernel row.
        order = rows.targets[rows.owners].argsort(kind="stable")
        places = order.argsort()
        solver = replace(solver, backend=search.data.fetched(order), rows=places[rows.rows])
        folds = [
            Fold(fold.rows._replace(rows=solver.rows), fold.class_weights, places[fold.test])
            for fold in folds
        ]
    assert isinstance(solver.gram, Gram)
    used = solver.gram.store(room, settings.threads)
    return CrossValidation(solver.with_settings(cache_bytes=settings.cache_bytes - used), folds)


def _fold(search: SearchSettings, number: int) -> Fold:
    fold = Fold.of(search.rows, *search.splits[number], search.class_weights)
    if not fold.rows.weights.any():
        raise ValueError(f"Fold {number} of cv has no training row with a positive sample weight.")
    if getattr(search.estimator, "class_weight", None) != "balanced":
        return fold
    totals = np.bincount(fold.rows.targets, fold.rows.weights)
    share = totals.sum() / np.count_nonzero(totals)
    return fold._replace(class_weights=np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0))


def _kernel(search: SearchSettings, point: Point, fold: Fold) -> Kernel:
    estimator, rows = clone(search.estimator).set_params(**point), fold.rows
    trained = rows._replace(rows=rows.rows[rows.weights > 0], weights=rows.weights[rows.weights > 0])
    return estimator._kernel(estimator._kernel_without_gamma(), search.data, trained)
