"""The colours, markers and legend that the pictures share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
BLUE, ORANGE = PALETTE[:2]
INK = "#222222"
MOST_POINTS = 2000
MOST_NAMED_CLASSES = 10
LONGEST_LABEL = 40

SUPPORT_MARKERS = {
    "on_margin": "o",
    "inside_margin": "s",
    "misclassified": "X",
    "on_tube": "o",
    "outside_tube": "s",
    "support_vector": "o",  # where a row has a role in each of several machines
}


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    return ax


def literal(value: object) -> str:
    """A user's text as a label: short, printable, and never read as TeX."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    return (text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…").replace("$", r"\$")


def tube_label(epsilon: float) -> str:
    return f"tube, ε = {epsilon:.3g}"


def colours(count: int) -> NDArray[Any]:
    if count <= len(PALETTE):
        return to_rgba_array(list(PALETTE[:count]))
    return colormaps["turbo"](np.linspace(0.05, 0.95, count))


def some_rows(count: int, most: int = MOST_POINTS) -> NDArray[np.int64]:
    """Every row, or a sample that is the same each time."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def rows_by_role(ax: Axes, points: NDArray[Any], roles: NDArray[Any], faces: NDArray[Any]) -> dict[str, Any]:
    """Draw support vectors outlined, a shape for each role, and the rest small. Returns legend entries."""
    across, up = points.T
    plain = ~np.isin(roles, list(SUPPORT_MARKERS))
    ax.scatter(
        across[plain], up[plain], c=faces[plain], s=12, alpha=0.7, linewidths=0, zorder=3, gid="other rows"
    )
    size = 42 if np.sum(~plain) <= 150 else 16
    entries = {}
    for role, marker in SUPPORT_MARKERS.items():
        if (chosen := roles == role).any():
            look: dict[str, Any] = {"marker": marker, "edgecolors": INK, "linewidths": size / 50}
            ax.scatter(across[chosen], up[chosen], c=faces[chosen], s=size, zorder=4, gid=role, **look)
            entries[role.replace("_", " ")] = ax.scatter([], [], c="white", s=42, **look)
    return entries


def legend(ax: Axes, entries: Mapping[str, Any]) -> None:
    """A legend above the picture, where it hides nothing."""
    columns = 4 if max(map(len, entries), default=0) <= 18 else 2
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0.2}
    look: dict[str, Any] = {"frameon": False, "fontsize": "small", "columnspacing": 1.2, "handlelength": 1.5}
    ax.legend(list(entries.values()), list(entries), ncols=columns, **place, **look)
