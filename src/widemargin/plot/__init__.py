"""Pictures of fitted machines. Each function draws on `ax`, or on a new figure, and returns the axes."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        "pictures need Matplotlib: run `pip install matplotlib`, or install widemargin with its `plot` extra",
        name="matplotlib",
    )

from widemargin.plot.distribution import margins
from widemargin.plot.heat_map import search
from widemargin.plot.objectives import convergence
from widemargin.plot.regions import boundary
from widemargin.plot.regression import residuals, tube

__all__ = ["boundary", "convergence", "margins", "residuals", "search", "tube"]
