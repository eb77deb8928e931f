"""The primal and the dual objective closing in on each other."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from widemargin import NuSVC
from widemargin.plot import style
from widemargin.plot.subject import Subject

GROWTH = 1.35


def convergence(
    model: Any, X: Any, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the primal and dual objectives against the solver's steps. The optimum always lies between them.

    The solver keeps no history, so a copy of the model is fitted in ever longer stretches, each going on from
    the last. That costs several fits. `model` is left as it is, and a bare estimator needn't be fitted.
    """
    subject = Subject.of(model, fitted=False)
    if "warm_start" not in subject.machine.get_params():
        raise ValueError(
            f"{type(subject.machine).__name__} can't go on from where it stopped; use widemargin's"
        )
    steps, primal, dual = _history(clone(subject.machine), subject.features(X), y, sample_weight)
    primal[~np.isfinite(primal)] = np.nan  # a hard margin has no primal value until it separates the rows

    ax = style.axes(ax)
    entries = {
        name: ax.plot(steps, values, "o-", color=colour, markersize=3, gid=name)[0]
        for name, values, colour in (("primal", primal, style.ORANGE), ("dual", dual, style.BLUE))
    }
    gap = ax.fill_between(steps, dual, primal, color="grey", alpha=0.15, linewidth=0)
    ax.set(xscale="log", xlabel="solver steps", ylabel="objective")
    ax.xaxis.set(major_formatter="{x:,.0f}", minor_formatter="")
    if dual.min() > 0 and np.any(primal > 10 * dual.max()):  # or early primal values would flatten the rest
        ax.set_yscale("log")
    style.legend(ax, entries | {"duality gap": gap})
    return ax


def _history(machine: Any, X: Any, y: Any, sample_weight: Any) -> NDArray[np.float64]:
    """Three rows: the steps so far, the primal and the dual. With many classes, the most steps taken."""
    most_steps = machine.max_iter if machine.max_iter >= 0 else np.inf
    machine.set_params(warm_start=True, verbose=False)
    if machine.get_params().get("probability"):
        machine.set_params(probability=False)
    history, steps = [], 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        while True:
            stretch = int(min(max(1, steps * (GROWTH - 1)), most_steps - steps))
            machine.set_params(max_iter=stretch).fit(X, y, sample_weight=sample_weight)
            certificate = machine.certificate_
            steps += stretch if certificate.status == "max_iter" else int(np.max(machine.n_iter_))
            history.append((max(steps, 1), *_objectives(machine)))
            if certificate.status != "max_iter" or steps >= most_steps:
                return np.array(history, np.float64).T


def _objectives(machine: Any) -> tuple[float, float]:
    """The primal and the dual, of a problem that stays the same from one stretch to the next."""
    certificate = machine.certificate_
    if not isinstance(machine, NuSVC):
        return certificate.primal, certificate.dual
    # Its certificate is the soft margin's at C = 1/ρ, and ρ moves. The ν problem's is ρ² (that − Σ|β|).
    sizes = np.abs(machine.dual_coef_)
    if len(machine.classes_) == 2 or machine.multi_class == "ovr":
        totals = sizes.sum(axis=1)
    else:
        by_class = np.add.reduceat(sizes, np.cumsum(machine.n_support_) - machine.n_support_, axis=1)
        first, second = np.triu_indices(len(machine.classes_), 1)
        totals = by_class[second - 1, first] + by_class[first, second]
    values = np.array([(part.primal, part.dual) for part in certificate.parts or [certificate]])
    return tuple(np.atleast_1d(machine.rho_) ** 2 @ (values - totals[:, None]))
