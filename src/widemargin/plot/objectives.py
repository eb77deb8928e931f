"""The primal and the dual objective closing in on each other."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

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
    # The first primal values can be so large that they would flatten everything else.
    reach = 3 * (dual.max() - dual.min())
    if reach > 0 and np.any(primal > dual.max() + reach):
        ax.set_ylim(dual.min() - reach / 20, dual.max() + reach)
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
            history.append((max(steps, 1), certificate.primal, certificate.dual))
            if certificate.status != "max_iter" or steps >= most_steps:
                return np.array(history, np.float64).T
