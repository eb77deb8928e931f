"""The values of each searched parameter: checked if given, and otherwise scaled to the data."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from widemargin.estimators.parameters import InvalidParameterError
from widemargin.kernels.gram import Gram
from widemargin.kernels.layout import is_dense
from widemargin.machines.dealing import projections
from widemargin.machines.reductions import target_spread
from widemargin.machines.sample import Sample
from widemargin.tuning.grid import MOST_POINTS, Axis
from widemargin.tuning.study import Study

_ROWS_MEASURED = 128  # for the typical distance


def axes_for(search: Any, study: Study) -> dict[str, Axis]:
    shape, owner = search._kernel_shape(), type(search).__name__
    wanted: dict[str, Any] = {"C": search.Cs} | (
        {"epsilon": search.epsilons} if hasattr(search, "epsilons") else {}
    )
    if search.sigmas is not None:
        if search.gammas is not None:
            raise InvalidParameterError("Give gammas or sigmas, not both: they are the same, as γ = 1/(2σ²).")
        if shape.name != "rbf":
            raise InvalidParameterError("sigmas are widths of the 'rbf' kernel. For others, use gammas.")
        wanted["sigma"] = search.sigmas
    elif not shape.is_supplied and shape.name != "linear":
        wanted["gamma"] = search.gammas

    axes = {}
    for name, values in wanted.items():
        if values is not None and not _is_count(values):
            axes[name] = Axis.given(name, values, owner)
        elif name == "sigma":
            gammas = Axis.around("gamma", _unit("gamma", study), values)
            axes[name] = gammas._replace(values=[(2 * gamma) ** -0.5 for gamma in reversed(gammas.values)])
        else:
            axes[name] = Axis.around(name, _unit(name, study), values)
    return axes


def _is_count(values: Any) -> bool:
    return isinstance(values, Integral) and 0 < int(values) <= MOST_POINTS


def _unit(name: str, study: Study) -> float:
    """A value that suits the data, and follows the units of its features and targets."""
    estimator, sample = study.estimator, study.sample
    shape, spread = estimator._kernel_shape(), 1.0 if len(study.classes) else target_spread(sample)[1]
    if name == "epsilon":
        return spread / 10
    if name == "gamma":
        return 2 / _typical_distance(study.X, sample, shape.name)
    # Weights multiply the costs, and may be on any scale.
    cost = spread / _power_of_four(sample.weights.mean())
    cost *= sample.weights.sum() if estimator.reduction == "mean" else 1.0
    if shape.name == "linear":
        return float(cost / _typical_distance(study.X, sample, shape.name))
    if not shape.is_supplied:
        return float(cost)
    rows = sample.rows[_evenly(sample.weights)]
    values = Gram(shape, study.X, 0).exact.block(rows, rows)[:, : len(rows)]
    distance = _median(values.diagonal() + values.diagonal()[:, None] - 2 * values)
    return float(cost / _power_of_four(distance))


def _power_of_four(value: float) -> float:
    return float(4.0 ** np.floor(np.log2(value) / 2 + 0.4))


def _typical_distance(X: Any, sample: Sample, kernel: str) -> float:
    """The median distance between rows, in the kernel's own measure. The rows' order doesn't change it."""
    order = projections(X)[sample.rows].argsort()
    rows = X[sample.rows[order[_evenly(sample.weights[order])]]]
    if not is_dense(rows):
        rows = rows[:, np.unique(rows.indices)].toarray()
    if kernel in ("poly", "sigmoid"):  # products, unlike distances, grow with an offset
        return 8 * _median(np.einsum("ij,ij->i", rows, rows))
    return _median(pdist(rows, "cityblock" if kernel == "laplacian" else "sqeuclidean"))


def _evenly(weights: Any) -> Any:
    """Places at even steps of the total weight, but never only those of one heavy row."""
    totals = np.sqrt(weights).cumsum() if weights.max() > weights.sum() / 2 else weights.cumsum()
    steps = (np.arange(_ROWS_MEASURED) + 0.618) / _ROWS_MEASURED
    return np.unique(totals.searchsorted(steps * totals[-1]))


def _median(distances: Any) -> float:
    distances = distances[distances > 1e-12 * distances.max(initial=0)]
    return float(np.clip(np.median(distances), 1e-290, 1e290)) if len(distances) else 1.0
