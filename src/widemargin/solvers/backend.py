"""All that the solvers ask of the data. Each folder of `backends/` answers for one place where it can lie."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import Matrix
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import Tiles
from widemargin.solvers.settings import Settings

Result = TypeVar("Result")


@dataclass
class WorkCounter:
    """Work is counted in rough processor cycles and never timed, so that a fit repeats its choices."""

    cycles: float = 0.0
    kernel_values: int = 0

    def add_values(self, count: int, tiles: Tiles) -> None:
        self.kernel_values += count
        self.cycles += count * tiles.cost


class Resources(NamedTuple):
    """One problem's share of the machine."""

    threads: int
    cache_bytes: int
    work: WorkCounter


class KernelOperator(Protocol):
    """The kernel among the training rows. `kernels.gram.Gram` says what each part is."""

    exact: Tiles

    @property
    def fast(self) -> Tiles: ...
    @property
    def roughness(self) -> Floats | float:
        """For each row, or for all."""

    @property
    def diagonal(self) -> Floats: ...


class WorkingSet(NamedTuple):
    """The `members` of a problem that an inner solver may move, with the kernel among them."""

    problem: Problem
    beta: Floats
    gradient: Floats
    members: Indices
    kernel: Array


class Subproblem(Protocol):
    """Some of a problem's variables, with their β and gradient. The others are fixed."""

    size: int
    tiles: Tiles  # by which the gradient is updated

    @property
    def ends(self) -> Floats:
        """Each sum's `extremes`, as of the last `select_working_set`."""

    @property
    def is_cached(self) -> bool:
        """Whether updates read cached kernel rows, so that shrinking would gain nothing."""

    def count_free(self) -> int: ...
    def count_support(self) -> int: ...

    def select_working_set(self, most: int, fresh: int, all_free: bool) -> float:
        """Keep the last one's free variables, or take `all_free`, and add `fresh` violators.

        Returns the KKT violation.
        """

    def working_set(self) -> "WorkingSet | Subproblem":
        """The one last selected. One too large to store the kernel of is a subproblem, for `unshrink`."""

    def update(self, working_set: WorkingSet, values: Floats) -> float:
        """Give the members these values, and update the gradient. Returns ‖change of β‖²."""

    def shrink(self, reach: float, most: float) -> "Subproblem | None":
        """The variables within reach × violation of the bias; None if they are over the share `most`."""

    def subsample(self, share: float) -> "Subproblem":
        """An evenly scattered share of the variables."""

    def unshrink(self, inner: Any) -> None:
        """Take over what was found on the result of `shrink` or `subsample`, and update the others."""

    def write_beta(self, out: Floats) -> None:
        """The whole problem's current β."""

    def read_gradient(self) -> Floats:
        """Only asked of a subproblem that has all the variables, like `replace_gradient`."""

    def replace_gradient(self, gradient: Floats) -> None: ...


class Move(NamedTuple):
    """How the multipliers stand after a step of Newton's method."""

    free: int  # how many aren't clipped
    flips: int  # how many were clipped or released by the step
    distance: float  # ‖β − β₀‖²
    largest: float  # max |β − β₀|


class SmoothedLoss(Protocol):
    """The active rows' share of the augmented Lagrangian, which `linear/smoothed.py` defines.

    Vectors over the features end with an entry for the bias.
    """

    def activate(
        self, variables: Indices, beta: Floats, weights: Floats, penalty: float, repeats: float
    ) -> None:
        """Take up these variables, with `beta` as their proximal centre. Each stands for `repeats`."""

    def newton_direction(self, gradient: Floats, penalty: float, sticky: bool) -> tuple[Floats, bool] | None:
        """The direction, and whether it is exact; None if no row is free. See `Directions.find`."""

    def aim(self, direction: Floats) -> None:
        """Find how each score changes along the direction."""

    def line_search(
        self, direction: Floats, penalty: float, weights: Floats, gradient: Floats
    ) -> tuple[float, float]:
        """The length of the step to the minimum, and the slope at the start."""

    def move(
        self, direction: Floats, length: float, penalty: float, weights: Floats, gradient: Floats
    ) -> Move:
        """Take the step, and update `weights` and `gradient` in place."""

    def raise_penalty(self, growth: float, recentres: bool, gradient_change: Floats) -> float:
        """See `smoothed.raise_penalty`."""

    def shrink(self, reach: float, reach_by_drift: float) -> int:
        """Drop the variables that are clipped by more than the reach. Returns how many remain."""

    def write_beta(self, out: Floats) -> None:
        """Write the multipliers of the variables last activated."""

    def active_multipliers(self) -> tuple[Indices, Floats, Floats]:
        """The active variables, their β, and their β − β₀."""


class LinearOperator(Protocol):
    """Products with the rows less a centre. Vectors have `width` entries: empty columns may be left out."""

    width: int
    row_cost: float  # roughly the nanoseconds that a product with one row takes
    local_rows: Any  # the `CentredRows`, which coordinate descent needs; None if they are elsewhere

    def take(self, rows: Indices) -> Matrix: ...
    def squared_norms(self, rows: Indices) -> Floats: ...

    def scores(self, offsets: Indices, rows: Indices, weights: Floats) -> Floats:
        """x·weights[k], for the rows from offsets[k] to offsets[k + 1]."""

    def combine(self, offsets: Indices, rows: Indices, beta: Floats) -> Floats:
        """Σ βx over each such stretch of rows."""

    def gram(self, rows: Indices, factors: Floats) -> Floats:
        """Σ factor·xxᵀ, in the upper triangle."""

    def to_features(self, weights: Floats) -> Matrix:
        """Vectors with an entry for every feature, and sparse if the data is."""

    def from_features(self, weights: Matrix) -> Floats: ...
    def smoothed_loss(self, problem: Problem) -> SmoothedLoss: ...


class Backend(Protocol):
    """The training rows, wherever they lie."""

    shape: tuple[int, ...]
    is_local: bool  # whether compiled code can read them
    is_dense: bool

    def take(self, rows: Indices) -> Any:
        """Some rows, in this process's memory."""

    def fetched(self, rows: Indices) -> "Backend":
        """A local back end on some rows."""

    def rescaled(self, factors: Floats) -> "Backend":
        """The same rows, with each column times its factor."""

    def checksum(self, are_numbers: bool) -> bytes:
        """Of all the rows, which are numbers unless they are for a callable kernel."""

    # These three are the functions of `kernels.summaries`.
    def first_duplicates(self, rows: Indices, tags: Array) -> Indices: ...
    def variance(self, rows: Indices, weights: Floats) -> float: ...
    def projections(self, seed: int) -> Floats: ...

    def linear_centre(self) -> Floats: ...
    def kernel_operator(
        self, kernel: Kernel, centre: Floats | None, settings: Settings
    ) -> KernelOperator: ...
    def linear_operator(
        self, centre: Floats | None, threads: Callable[[], int], constant: float = 0.0
    ) -> LinearOperator:
        """A `constant` but 0 is a last feature of each row. `to_features` and its inverse omit it."""

    def subproblem(
        self, tiles: Tiles, problem: Problem, beta: Floats, gradient: Floats, resources: Resources
    ) -> Subproblem:
        """All of a problem's variables, at a copy of this point. `tiles` are the kernel operator's."""

    def with_retries(self, work: Callable[[], Result]) -> Result:
        """Do the work, and again if a machine is lost meanwhile."""
