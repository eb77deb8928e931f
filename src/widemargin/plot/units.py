"""Putting a table's own units back on a picture of its scaled features and target."""

from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import AutoLocator

from widemargin.plot.style import literal, tube_label
from widemargin.preprocessing.columns import NumberColumn, Preprocessing


@dataclass(frozen=True)
class Unit:
    """The machine sees (value − centre) / scale."""

    name: str | None = None
    centre: float = 0.0
    scale: float = 1.0

    def label(self, axis: Axis) -> None:
        if self.name is not None:
            axis.set_label_text(literal(self.name))
        if (self.centre, self.scale) != (0, 1):
            low, high = (limit * self.scale + self.centre for limit in axis.get_view_interval())
            ticks = [tick for tick in AutoLocator().tick_values(low, high) if low <= tick <= high]
            places = [(tick - self.centre) / self.scale for tick in ticks]
            axis.set_ticks(places, [f"{tick + 0.0:,.12g}".replace("-", "−") for tick in ticks])

    def restate_tube(self, ax: Axes, epsilon: float) -> None:
        for text in legend.get_texts() if (legend := ax.get_legend()) else ():
            if text.get_text() == tube_label(epsilon):
                text.set_text(tube_label(epsilon * self.scale))


def units_of(preprocessing: Preprocessing) -> tuple[list[Unit], Unit]:
    """Those of the features, and that of the target."""
    features = []
    for column in preprocessing.columns:
        for place, name in enumerate(column.feature_names):
            if place == 0 and isinstance(column, NumberColumn):
                features.append(Unit(name, column.centre, column.scale))
            else:
                features.append(Unit(name))
    target = preprocessing.target
    return features, Unit(target.name, target.centre, target.scale) if target else Unit()
