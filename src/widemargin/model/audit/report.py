"""What an audit finds."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.dual.problem import Floats, Indices

# From the row that matters least to the one that costs most.
MARGIN_ROLES = np.array(["outside_margin", "on_margin", "inside_margin", "misclassified"], object)
TUBE_ROLES = np.array(["inside_tube", "on_tube", "outside_tube"], object)

CONDITIONS = ("stationarity", "primal_feasibility", "dual_feasibility", "complementary_slackness")
_COLUMNS = ("alpha", "slack", "functional_margin", "geometric_margin", "role")


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """A model's optimality and margins, recomputed from the data in float64.

    Attributes
    ----------
    primal, dual, gap : float
        The objectives, and the first less the second.
    kkt_violation : float
        LIBSVM's stopping quantity, as in the certificate.
    stationarity : float
        The error in Σβ and, for a linear kernel, in `coef_` = Σ βx, from which its scores come.
    primal_feasibility : float
        The largest slack of a row that may have none, as under a hard margin.
    dual_feasibility : float
        The farthest that any α lies outside its bounds.
    complementary_slackness : float
        The largest product of a multiplier and the room in its constraint.
    margin : float
        1/‖w‖; infinite at w = 0.
    min_functional_margin, min_geometric_margin : float
        The smallest among the rows that have weight.
    rows : ndarray of shape (n_rows,)
        The rows of X that the next five arrays describe: all of them, except in a part for a pair of classes.
    alpha, slack : ndarray of shape (n_rows,)
        The size of the row's dual coefficient, and how far it falls short of the margin or the tube.
    functional_margin : ndarray of shape (n_rows,)
        y f(x) for a classifier, f(x) for one class, and ε − |y − f(x)| for a regressor.
    geometric_margin : ndarray of shape (n_rows,)
        That divided by ‖w‖.
    role : ndarray of str of shape (n_rows,)
        "outside_margin", "on_margin", "inside_margin" or "misclassified"; for a regressor
        "inside_tube", "on_tube" or "outside_tube".
    parts : tuple of Audit
        One for each machine, in the order of `intercept_`. With many classes the objectives above are
        sums, and everything else is the worst case among the machines.
    """

    primal: float
    dual: float
    kkt_violation: float
    stationarity: float
    primal_feasibility: float
    dual_feasibility: float
    complementary_slackness: float
    margin: float
    min_functional_margin: float
    min_geometric_margin: float
    rows: Indices
    alpha: Floats
    slack: Floats
    functional_margin: Floats
    geometric_margin: Floats
    role_numbers: NDArray[np.int8]
    role_names: NDArray[Any]
    parts: tuple["Audit", ...] = field(default=())

    @property
    def gap(self) -> float:
        return self.primal - self.dual

    @property
    def role(self) -> NDArray[Any]:
        return self.role_names[self.role_numbers]

    @classmethod
    def of_parts(cls, parts: list["Audit"], count: int) -> "Audit":
        """The audit of a whole model, on `count` rows."""

        def by_row(name: str, worst: np.ufunc, neutral: Any) -> Any:
            values = np.full(count, neutral)
            for part in parts:
                values[part.rows] = worst(values[part.rows], getattr(part, name))
            return values

        largest = {
            name: max(getattr(part, name) for part in parts) for name in ("kkt_violation", *CONDITIONS)
        }
        margins = "margin", "min_functional_margin", "min_geometric_margin"
        return cls(
            primal=math.fsum(part.primal for part in parts),
            dual=math.fsum(part.dual for part in parts),
            **largest,
            **{name: min(getattr(part, name) for part in parts) for name in margins},
            rows=np.arange(count),
            alpha=by_row("alpha", np.maximum, 0.0),
            slack=by_row("slack", np.maximum, 0.0),
            functional_margin=by_row("functional_margin", np.fmin, np.nan),
            geometric_margin=by_row("geometric_margin", np.fmin, np.nan),
            role_numbers=by_row("role_numbers", np.maximum, np.int8(0)),
            role_names=parts[0].role_names,
            parts=tuple(parts),
        )

    def to_frame(self) -> Any:
        """The rows as a pandas data frame."""
        import pandas

        return pandas.DataFrame({name: getattr(self, name) for name in _COLUMNS}, index=self.rows)

    def __repr__(self) -> str:
        counts = np.bincount(self.role_numbers, minlength=len(self.role_names))
        machines = f" and {len(self.parts)} machines" if len(self.parts) > 1 else ""
        conditions = ", ".join(f"{name.replace('_', ' ')} {getattr(self, name):.2g}" for name in CONDITIONS)
        roles = ", ".join(f"{count} {name}" for count, name in zip(counts, self.role_names, strict=True))
        return (
            f"Audit of {len(self.rows)} rows{machines}\n"
            f"  objectives     primal {self.primal:.8g}, dual {self.dual:.8g}, gap {self.gap:.2g}\n"
            f"  KKT violation  {self.kkt_violation:.2g}\n"
            f"  residuals      {conditions}\n"
            f"  margin         {self.margin:.6g} (the data's smallest: functional "
            f"{self.min_functional_margin:.6g}, geometric {self.min_geometric_margin:.6g})\n"
            f"  roles          {roles}"
        )
