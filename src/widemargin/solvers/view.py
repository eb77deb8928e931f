"""All that the outer loop asks of the data. `Workspace` answers on this machine; a cluster has its own."""

from typing import Any, NamedTuple, Protocol

from widemargin.kernels.sweep import Array
from widemargin.solvers.conditions import Assessment
from widemargin.solvers.problem import Floats, Indices, Problem


class Block(NamedTuple):
    """The `members` of a problem, with their kernel."""

    problem: Problem
    beta: Floats
    residual: Floats
    members: Indices
    gram: Array


class View(Protocol):
    """Some of a problem's variables. `Workspace` says what each method does."""

    size: int
    beta: Floats
    residual: Floats
    # A view whose `beta` is a part of another's has that one as `outer`, and `places` in it.
    outer: "View | None"
    places: Indices | None

    @property
    def ends(self) -> Floats: ...
    @property
    def is_cached(self) -> bool: ...
    def count_free(self) -> int: ...
    def count_support(self) -> int: ...
    def choose(self, most: int, fresh: int, all_free: bool = False) -> float: ...
    def block(self) -> Block: ...
    def apply(self, block: Block, values: Floats) -> int: ...
    def narrow(self, reach: float, most: float) -> "View | None": ...
    def thin(self, share: float) -> "View": ...
    def absorb(self, inner: Any) -> None: ...

    # These are only asked of the widest view.
    def recompute(self, error: float, reach: float, with_support: bool) -> None: ...
    def spoils_objectives(self, noise: float, tol: float) -> bool: ...
    def assess(self) -> tuple[Assessment, float]: ...


def whole_point(view: View) -> Floats:
    """β of all the variables, with what this view has found so far."""
    beta = view.beta
    while view.outer is not None:
        beta, inner = view.outer.beta.copy(), beta
        beta[view.places], view = inner, view.outer
    return beta
