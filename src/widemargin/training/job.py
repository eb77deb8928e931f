"""What a fit is given, and what it returns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from widemargin.dual.problem import Floats, Indices, Status
from widemargin.formulations.formulation import Formulation
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.kernel import Kernel
from widemargin.model.certificate import Certificate
from widemargin.model.model import Model
from widemargin.model.sigmoids import Sigmoids
from widemargin.runtime.atomic import PathLike
from widemargin.solvers.backend import Backend
from widemargin.solvers.settings import Settings
from widemargin.solvers.solution import Method

if TYPE_CHECKING:
    from widemargin.solvers.solver import Solver


class DualPoint(NamedTuple):
    beta: Floats
    gradient: Floats | None


class Job(NamedTuple):
    formulation: Formulation
    kernel: Kernel
    data: Backend
    rows: UniqueRows
    settings: Settings
    class_weights: Floats | None = None
    calibration_seed: int | None = None  # for the folds of probabilities; None if none are wanted
    earlier: Model | None = None  # to start from
    checkpoint: PathLike | None = None
    on_progress: Callable[[float], None] | None = None  # is told the fraction that is done
    points: list[DualPoint] | None = None  # for each batch, where a fit of this very job stopped
    carries_sums: bool = False  # whether a later fit may start from this one

    def solver(self) -> "Solver":
        from widemargin.solvers.solver import Solver  # which a process that only predicts is spared

        is_centred = self.kernel.name == "linear" and self.formulation.sums_to_zero
        centre = self.data.linear_centre() if is_centred else None
        classes = self.rows.targets if self.formulation.paired_classes(self.rows) else None
        return Solver(self.data, self.kernel, self.rows.rows, self.settings, centre, classes)


class Fit(NamedTuple):
    model: Model
    certificate: Certificate
    status: Status  # the worst machine's
    steps: Indices  # for each machine
    parameters: Floats  # for each machine: ρ for ν-classification and one-class, ε for ν-regression
    evaluations: int  # kernel values computed
    methods: Method  # all that worked on any machine
    found_indefinite: bool  # a supplied kernel turned out not to be positive semi-definite
    has_collapsed: bool  # the margin ρ of a ν-classifier or a one-class machine is next to nothing
    is_usable: bool  # near enough to an optimum to predict about as well
    sigmoids: Sigmoids | None = None
    is_overconfident: bool = False  # time ran out, and the sigmoids rest on the training scores
    sample_size: int = 0  # the rows that were fitted, if time allowed only some
    points: list[DualPoint] | None = None  # for each batch, if the deadline stopped the solvers
    resumption: "Resumption | None" = None  # if the time allowed only a sample


class Resumption(NamedTuple):
    """What the next time-limited fit needs to go on, if it is of the same `problem`."""

    problem: tuple[object, ...]
    best: Fit  # the last that was complete, usually of a sample
    points: list[DualPoint] | None  # on all the rows
    share: float  # of `max_time` that the solvers may take. Stopping them takes the rest
    earlier: Model | None = None  # in place of `points`, for a machine that keeps only w
