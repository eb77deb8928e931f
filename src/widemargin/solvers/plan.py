"""The thresholds that decide which method solves which problems, each with its reason.

`Solver.go_on` follows them. They are pure functions of the problems' shape, the kernel's costs and the
settings. Work is in cycles.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices, is_free
from widemargin.kernels.tiles import WORTH_A_THREAD, WORTH_CACHING, Tiles
from widemargin.runtime.vectors import padded
from widemargin.solvers.settings import Settings

# The route of a batch.
MOST_EXACT_ROWS = 700  # solved to float64 precision whatever the tolerance, for a millisecond more
SMALL_BUDGET = 2e8  # for one problem in compiled code, which Ctrl-C can't interrupt: about 0.1 s
_WORTH_SHARING = 1e7  # a lone problem with more work gains from threads, which the small solver can't give it
_LONGEST_CACHED_ROW = 3000  # longer kernel rows spill out of the processor's cache
_SMALL_OVERHEAD = 40_000  # of each problem, however few its rows
ALWAYS_SOLVED = 8  # variables, up to which solving a problem takes no longer than giving it up
_SHORTEST_FOR_W = 200  # variables of a lone linear problem, up to which forming K beats keeping w
_STEPS_FOR_W, _STEPS_FOR_A_FEATURE = 3000, 40  # SMO steps that take as long as a linear solver would
_WIDEST_CHEAP_SPARSE = 1000  # features, beyond which sparse rows are slow to pack for the tile
MOST_FETCHED = 2048  # variables of a remote problem that are sooner fetched than visited in round trips
_WIDEST_REMOTE_HESSIAN = 1024  # features: the Hessian, of this size squared, travels at every step
_FEWEST_SHARING_CLASSES, _VECTORS_IN_A_PAIR = 4, 300  # for the pairs of a class to need half of its rows

# The decomposition solver.
WORKING_SET = 1024  # variables, whose float32 kernel then stays in the processor's cache
LARGEST_WORKING_SET = 4096  # for the active-set method, whose steps cost the square of this
_MOST_FRESH, _FEWEST_FRESH = 512, 96  # violators that join a working set
INNER_REDUCTION = 0.15  # of the violation. Solving a working set further is wasted, since others will move
LARGE_SET_REDUCTION = 0.3  # the same for one that is decomposed in turn, with dearer steps
STEPS_PER_MEMBER = 50  # SMO has failed on a working set that needs more
FEWEST_SUBSAMPLED = 4000  # variables, under which a first pass over all of them is cheap anyway
SUBSAMPLE_SHARE = 0.25  # the subsample then costs a sixteenth
SUBSAMPLE_VIOLATION = 1.5  # in margins: enough to tell which rows matter
FEWEST_SHRUNK = 600  # variables, under which one working set takes most of them anyway
SHRUNK_SHARE = 0.6  # a subproblem that would keep more isn't worth making
SHRUNK_REDUCTION = 0.03  # of the violation, after which the other variables get another look
# Rows three times as far from the bias as violators seldom become ones. A subproblem that reaches so far is
# solved to the end, which spares the others' gradient repeated updates, if it keeps no more than this share.
SAFE_REACH, SAFE_SHARE = 3.0, 0.35
FIRST_REVIEW = 3e7  # counting the free variables is negligible beside this much work
REVIEW_GROWTH = 1.2  # of the work between reviews, so that a change of strategy is at most a fifth late
_CRAWLING = 100  # SMO steps for each support vector; tens are usual
_MOST_SMO_FAILURES = 30  # of SMO on a working set
_NEAR_ACTIVE_SET, _FAR_ACTIVE_SET = 0.15, 5.0  # its work, over the cube of the free variables
# A gradient's recomputation *fails* if the violation hasn't halved since the last.
FAILURES_FOR_FLOAT64, FAILURES_FOR_ACTIVE_SET, MOST_FAILED_REFRESHES = 2, 4, 8

# Pivoting.
LARGE_COST = 1000.0  # a `relative_cost` from which pivoting beats SMO, if many variables are on their bounds
COST_STEP, STAGE_TOL = 4.0, 0.03  # between the costs that lead to a larger one, and how well each is solved
FEWEST_APPROACHED = 1500  # variables, under which one working set takes nearly all that matter
LARGEST_PIVOTED_COST = 1e8  # beyond it, the least ridge that float64 allows would hold back every step
_MOST_FREE_TO_SCALE = 0.6  # of the support vectors. With more, a larger C changes few coefficients
_LEAST_FOR_PIVOTING = 16 << 20  # bytes, however small the cache
_SLOW = 40  # SMO steps for each support vector, before which the free set says little of the optimum's
_PIVOTING_SETUP = 3e7
_NEAR = 0.1  # margins of violation. Farther off, SMO may yet speed up, unless C is very large

# The linear solvers.
LARGEST_FACTOR = 2048  # the order of a Cholesky factorisation that Ctrl-C can wait for
MOST_CANCELLED = 1e9  # σ‖x‖². Terms of this size cancel in a Newton system over the rows
STEPS_PER_ITERATION = 10  # sweeps or steps on shrunk sets, which cost about one Newton step on all the rows
_OPENING_SWEEPS, _FEWEST_SWEEPS, MOST_SWEEPS = 12, 100, 500
# On wide dense rows.
WIDE_FEATURES = 500  # with fewer, a new factor costs less than the Python of an update
_LARGEST_WIDE_FACTOR = 4200  # found by blocks: 4,096 features fit, and one takes about 0.3 s
_TALL = 20  # rows for each feature, from which a sample is a small share of them
_FACTOR_OVERHEAD, _FLOPS = 2e6, 60  # nanoseconds of Python in a factor's steps; BLAS's work in a nanosecond
_VISIT_COST = 3.0  # products: a visit reads a row from memory, on one thread, and adds it
# For the hinge and a squared loss: the fewest sweeps, Newton's usual factors, and descent's share.
_WIDE_EFFORT = (12, 12, 1 / 3), (3, 1, 1 / 4)
WIDE_OVERRUN = 4.0  # times its budget, within which descent may go on if its pace promises an end


class Shape(NamedTuple):
    """Of a batch, and of its data."""

    problems: int
    largest: int  # variables in a problem
    squared_sizes: float  # summed over the problems
    rows: int  # distinct ones in the data
    features: int
    is_dense: bool
    is_local: bool
    is_hard: bool
    can_keep_w: bool  # the kernel is linear, and each problem's only equality is Σβ = 0

    @property
    def is_exact(self) -> bool:
        """Whether it is so small that it is solved to float64's precision."""
        return self.is_local and self.rows <= MOST_EXACT_ROWS

    @property
    def keeps_w(self) -> bool:
        return self.can_keep_w and (self.is_local or self.features <= _WIDEST_REMOTE_HESSIAN)

    @property
    def tries_small_solver(self) -> bool:
        """A linear batch has a use for K only if its problems are short."""
        many = self.problems >= 3 and (self.is_dense or self.features <= _WIDEST_CHEAP_SPARSE)
        # Long problems on wide rows have few support vectors for their rows, and w finds those sooner.
        many &= not (self.is_dense and WIDE_FEATURES < self.features < self.largest / 2)
        is_wide = self.is_dense and 2 * self.rows <= self.features  # K then costs less than the sweeps
        is_short = self.largest <= (_LONGEST_CACHED_ROW if many or is_wide else _SHORTEST_FOR_W)
        return not self.keeps_w or (self.is_local and (self.is_exact or is_short))


class Costs(NamedTuple):
    """Of the kernel values that the batch would be solved with."""

    value: float
    itemsize: int
    is_stored: bool
    is_compiled: bool  # false for a Python function, and for rows that are elsewhere


class Plan(NamedTuple):
    small_steps: int  # that the small solver may take on each problem before it hands it on; −1 to skip it
    small_threads: int
    small_together: int  # problems for each of its calls


NO_SMALL_SOLVER = Plan(-1, 1, 1)


def plan(shape: Shape, costs: Costs | None, settings: Settings) -> Plan:
    """What the small solver gets. The rest goes to the linear solvers if `keeps_w`, or to decomposition."""
    if costs is None or not costs.is_compiled or shape.largest**2 * costs.value > SMALL_BUDGET:
        return NO_SMALL_SOLVER
    work = shape.squared_sizes * costs.value
    caches = settings.cache_bytes // (shape.largest * padded(shape.largest) * costs.itemsize)
    wants_threads = shape.problems < 3 and work > _WORTH_SHARING and not (shape.keeps_w and costs.is_stored)
    spills = shape.largest > _LONGEST_CACHED_ROW and costs.value < WORTH_CACHING and not costs.is_stored
    if not shape.is_exact and (wants_threads or spills or not caches or shape.is_hard):
        return NO_SMALL_SOLVER
    steps = settings.max_steps
    if shape.keeps_w and not shape.is_exact:  # for about as long as keeping w would take
        steps = min(steps, _STEPS_FOR_W + _STEPS_FOR_A_FEATURE * shape.features)
    threads = max(1, min(threads_for(work + _SMALL_OVERHEAD * shape.problems, settings), caches))
    # A call should be worth its Python, and each thread should get about four, so that they end together.
    by_work = int(_WORTH_SHARING / (shape.largest**2 * costs.value + _SMALL_OVERHEAD / 8))
    return Plan(steps, threads, max(1, min(by_work, shape.problems // (4 * threads) + 3 * (threads == 1))))


def shares_class_blocks(sizes: Indices, tiles: Tiles, settings: Settings) -> bool:
    """Whether the kernel within each class is sooner computed once than in part by each of its pairs."""
    fits = int(sizes @ padded(sizes)) * np.dtype(tiles.dtype).itemsize <= settings.cache_bytes // 2
    is_used = _FEWEST_SHARING_CLASSES <= len(sizes) >= sizes.max() / _VECTORS_IN_A_PAIR
    return fits and is_used and tiles.cost >= WORTH_CACHING


def threads_for(work: float, settings: Settings) -> int:
    """Asking for the thread count takes longer than a tiny fit."""
    return 1 if work < 20 * WORTH_A_THREAD else settings.threads


def side_by_side(shape: Shape, threads: int) -> int:
    """Problems side by side need no waiting for each other, unless one is most of the work."""
    is_even = 2 * shape.largest**2 < shape.squared_sizes
    return min(threads, shape.problems) if is_even else 1


def smo_working_set(tiles: Tiles, support: int) -> tuple[int, int]:
    """Its size at most, and how many violators may join."""
    if tiles.is_stored:  # its kernel then costs a trip along each member's whole row
        return WORKING_SET * 3 // 8, _MOST_FRESH * 3 // 8
    if tiles.cost < WORTH_CACHING:
        return WORKING_SET, _MOST_FRESH
    # Expensive kernel values aren't spent on violators that their neighbours' moves would cure.
    return WORKING_SET, min(_MOST_FRESH, max(_FEWEST_FRESH + tiles.spare_rows, support // 4))


def active_working_set(free: int, settings: Settings) -> tuple[int, int]:
    """The same for the active-set method, whose three square matrices stay within the cache's size."""
    most = max(WORKING_SET, min(LARGEST_WORKING_SET, math.isqrt(settings.cache_bytes // 24)))
    return most, min(most // 4, max(_MOST_FRESH, free // 3))


class Pace(NamedTuple):
    """How SMO is getting on."""

    work: float
    work_at_last_halving: float  # of the violation
    steps: int
    failures: int  # working sets on which it ran out of steps
    support: int
    free: int
    distance: float  # the violation among all variables, in margins
    halving_work: float  # that the last halving took, or that the next has taken
    work_since_pivoting: float


def relative_cost(ranges: Floats, diagonal: Floats, target: Floats) -> float:
    """How far a typical variable can move its own score, over the size of the targets."""
    return float(np.median(ranges * np.abs(diagonal))) / max(float(np.abs(target).mean()), 1e-300)


def scales_with_cost(beta: Floats, lower: Floats, upper: Floats) -> bool:
    free = np.count_nonzero(is_free(beta, lower, upper))
    return bool(free < _MOST_FREE_TO_SCALE * np.count_nonzero(beta))


def pivoting_size(free: int, distance: float, settings: Settings) -> int:
    """The working set has the more room the farther the optimum is. Its triangle stays within the cache."""
    room = 100 + (free / 2 + 400) * min(1.0, distance) ** 0.5
    return min(math.isqrt(max(settings.cache_bytes, _LEAST_FOR_PIVOTING) // 4), free + int(room))


def can_pivot(free: int, settings: Settings) -> bool:
    return 0 < free < 0.95 * pivoting_size(free, 1.0, settings)


def prefers_pivoting(pace: Pace, variables: int, largest_cost: float, settings: Settings) -> bool:
    """Whether SMO crawls, and would take longer to finish than pivoting."""
    if not can_pivot(pace.free, settings):
        return False
    size = min(variables, pivoting_size(pace.free, pace.distance, settings))
    pivots = pace.free * (1 + 2 * min(1.0, pace.distance))  # one for each, and for those that join or leave
    needed = pivots * size * (size / 32 + 25) + _PIVOTING_SETUP
    if pace.work_since_pivoting < pace.work:  # between two, SMO calms the violations that the first caused
        return pace.work_since_pivoting > 0.3 * needed
    remaining = pace.halving_work * math.log2(max(1.0, pace.distance / settings.tol))
    is_telling = pace.distance < _NEAR or largest_cost > 2 * LARGE_COST
    is_late = is_telling and remaining > 1.5 * needed and pace.work > 0.3 * needed
    is_due = is_late or pace.work > 3 * needed
    return is_due and pace.steps > _SLOW * pace.support


def prefers_active_set(pace: Pace, is_hard: bool, settings: Settings) -> bool:
    """Whether SMO crawls, and has spent what the active-set method would cost."""
    # The farther the optimum, the more variables must join and leave the free set.
    needed = SMALL_BUDGET + (_NEAR_ACTIVE_SET + _FAR_ACTIVE_SET * min(1.0, pace.distance)) * pace.free**3
    # The free set must leave room in the working set for violators.
    is_affordable = pace.free < 0.7 * active_working_set(0, settings)[0] and pace.work > needed
    crawls = pace.steps > _CRAWLING * pace.support or (is_hard and pace.work > 20 * pace.work_at_last_halving)
    return (is_affordable and crawls) or pace.failures > _MOST_SMO_FAILURES


def is_hopeless(pace: Pace, pass_work: float) -> bool:
    """Whether the violation hasn't halved in a minute, 200 passes over K, and 20 times all earlier work."""
    return pace.work > 20 * pace.work_at_last_halving + 2e11 + 200 * pass_work


def largest_wide_factor(rows: int, features: int) -> int:
    """Its three square matrices may take the default cache's size, and 1.5 times the data's in float32."""
    return min(_LARGEST_WIDE_FACTOR, math.isqrt(_wide_entries(rows, features)))


def wide_factors_at_once(rows: int, features: int) -> int:
    return max(1, _wide_entries(rows, features) // min(rows, features) ** 2)


def _wide_entries(rows: int, features: int) -> int:
    return (Settings.cache_bytes + 6 * rows * features) // 24


def wide_visits(
    variables: int, free: int, shape: tuple[int, int], row_cost: float, is_squared: bool
) -> float:
    """The visits that coordinate descent gets on wide dense rows, while so many variables are `free`.

    They also give Newton's method its start, so they get a share of what that would then take.
    """
    if (order := min(free, features := shape[1])) > largest_wide_factor(*shape):
        return MOST_SWEEPS * variables
    sweeps, factors, share = _WIDE_EFFORT[is_squared]
    nanoseconds = factors * _FACTOR_OVERHEAD + (free * order * features + factors * order**3 / 3) / _FLOPS
    return sweeps * variables + share * nanoseconds / (_VISIT_COST * row_cost)


def is_tall(variables: int, features: int) -> bool:
    """Whether samples give Newton's method a cheaper start on wide dense rows than descent does."""
    return variables > _TALL * features


def prefers_rows(free: int, fresh: int, features: int, changes: int) -> bool:
    """Whether to factorise over the free rows, of which `fresh` lack their products, or over the features,
    whose products need `changes`. The choice is likely to stand for several factors.
    """
    return 2 * free**3 + fresh * (2 * free - fresh) * features < 2 * features**3 + changes * features**2


def descent_sweeps(variables: int, features: int, row_cost: float, relative_cost: float) -> float:
    """Coordinate descent may be far quicker or far slower than Newton's method, so it gets about as long.

    `relative_cost` is C × a typical ‖x‖².
    """
    factorising = 0.4 * min(variables, features) ** 3  # nanoseconds, over all the steps of a typical solve
    sweeps = factorising / (variables * row_cost)
    if features <= LARGEST_FACTOR and sweeps < _FEWEST_SWEEPS:
        # At a small C a few sweeps get most rows right, and more cheaply than steps on all the rows do.
        return _OPENING_SWEEPS if sweeps > _OPENING_SWEEPS and relative_cost < 20 else 0
    return min(max(sweeps, _FEWEST_SWEEPS), MOST_SWEEPS)


def ridge_sweeps(variables: int, features: int, row_cost: float) -> float:
    """The same for a squared loss, where Newton's method needs only about ten steps."""
    sweeps = 0.1 * features**3 / (variables * row_cost)
    return min(sweeps, MOST_SWEEPS) if sweeps > _FEWEST_SWEEPS and features > MOST_EXACT_ROWS else 0


def is_fetched_for_weights(rows: int, features: int) -> bool:
    """Whether a problem with no equality, which has no kernel solver to turn to, leaves the cluster."""
    return rows <= MOST_FETCHED or features > _WIDEST_REMOTE_HESSIAN


def scattered(size: int, count: int) -> Indices:
    """A sample of `size` places among `count`: one from each stretch, but at no fixed period."""
    places, golden = np.arange(size), (math.sqrt(5) - 1) / 2
    return ((places + places * golden % 1) * (count / size)).astype(np.int64)
