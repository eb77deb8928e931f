"""The compiled steps of `certify`, each over all the machines of a batch."""

import math

import numpy as np
from numba.extending import register_jitable

from widemargin.dual.conditions import Assessment
from widemargin.dual.problem import Batch, Floats, Indices, Mask, Status, variables_of
from widemargin.dual.recomputing import mark_deciding
from widemargin.runtime.compiling import compiled

_OPTIMAL, _STALLED = int(Status.OPTIMAL), int(Status.STALLED)
_AT_BOUND = 1e-12  # relative: the shares of duplicates add up to their bound only within rounding
_OFF_TOTAL = 1e-10  # of ‖β‖₁: far more than rounding leaves of a sum
# The sample has a 16th of the support vectors that don't decide, and a 512th of the other rows.
_FEWEST_SAMPLED, _MOST_SAMPLED = 4, 400
_FEW = 24  # support vectors that are sooner all recomputed than sampled
_ENOUGH_FOR_A_MEAN, _STANDARD_ERRORS = 30, 5.0
# Uncertainties in the objectives, over `tol` × the dual, worth removing: by any pass, and by a short one.
_LOOSE, _SLIGHTLY_LOOSE = 0.1, 0.005
_GENEROUS = 10.0  # an estimated error is about this many times the usual one
_SHORT = 5e6  # cycles for the machines' support vectors among themselves: about a millisecond
# Errors under this share of the violation leave few rows that could be the worst, and at most double the gap.
_PRECISE = 0.125
_CHEAP = 1e8  # cycles for all the rows of the unfinished machines: a few hundredths of a second


@register_jitable
def _is_rough(status: int, is_hard: bool) -> bool:
    """Whether a limit cut the machine short. Most rows then violate, so only the worst are recomputed."""
    return status > _STALLED and not is_hard


@register_jitable
def _hidden_error(sample: tuple[float, float, float, float], others: tuple[float, float]) -> float:
    """A bound on Σ β × error, in βᵀKβ, over the support vectors that weren't recomputed.

    `sample` has the sampled ones' count, Σ error², Σ β × error and Σ (β × error)². `others` has the rest's
    count and Σ β².
    """
    (sampled, changes, total, squares), (count, beta_squares) = sample, others
    hidden = 2 * math.sqrt(beta_squares * count * changes / max(sampled, 1.0))  # twice Cauchy and Schwarz's
    if sampled >= _ENOUGH_FOR_A_MEAN:
        hidden = min(hidden, count * (abs(total) + _STANDARD_ERRORS * math.sqrt(squares)) / sampled)
    return hidden


@compiled
def snap_and_check_feasibility(
    batch: Batch, beta: Floats, norm_limits: Floats, sizes: Floats, is_feasible: Mask
) -> None:
    """Also finds each ‖β‖₁, and puts a β that is on its bound but for rounding exactly there."""
    for index in range(len(sizes)):
        total, size, is_within = -batch.totals[index, 0], 0.0, True
        for i in variables_of(batch, index):
            if beta[i] == 0:
                continue
            bound = batch.upper[i] if beta[i] > 0 else batch.lower[i]
            is_within &= abs(beta[i]) <= abs(bound) * (1 + _AT_BOUND)
            if abs(beta[i]) >= abs(bound) * (1 - _AT_BOUND) and is_within:
                beta[i] = bound
            total, size = total + beta[i], size + abs(beta[i])
        if len(norm_limits):
            is_within &= norm_limits[index, 0] <= size * (1 + _OFF_TOTAL) and size <= norm_limits[
                index, 1
            ] * (1 + _OFF_TOTAL)
        sizes[index], is_feasible[index] = size, is_within and abs(total) <= _OFF_TOTAL * size < np.inf


@compiled
def choose_rows(
    batch: Batch,
    beta: Floats,
    gradient: Floats,
    errors: Floats,
    status: Indices,
    cost: float,
    marks: Mask,
    is_sampled: Mask,
    slack_errors: Floats,
) -> None:
    """Mark the rows that decide, and evenly spaced samples of the other support vectors and of the rest.

    `slack_errors` get what each primal may be off through violators that aren't marked.
    """
    for index in range(len(status)):
        span, is_rough = variables_of(batch, index), _is_rough(status[index], batch.is_hard)
        violation = mark_deciding(batch, index, beta, gradient, errors, is_rough, marks)
        support = marked = vectors = others = 0
        costs = slack_error = 0.0
        for i in span:
            support += beta[i] != 0
            if marks[i]:
                room = batch.upper[i] - batch.lower[i]
                marked, costs, slack_error = marked + 1, costs + room, slack_error + room * errors[i]
        is_long = marked * support * cost * len(status) > _SHORT
        is_precise = slack_error < _PRECISE * violation * costs < np.inf
        if is_long and is_precise and not is_rough:
            mark_deciding(batch, index, beta, gradient, errors, is_precise, marks)
            slack_errors[index] = slack_error
        for i in span:
            vectors = vectors + (not marks[i]) * (beta[i] != 0)
            others = others + (not marks[i]) * (beta[i] == 0)
        wanted_vectors = (
            vectors if vectors <= _FEW else min(max(vectors // 16, _FEWEST_SAMPLED), _MOST_SAMPLED)
        )
        wanted_others = min(max(others // 512, _FEWEST_SAMPLED), _MOST_SAMPLED)
        if is_rough and (vectors + others) * support * cost * len(status) < _CHEAP:
            wanted_vectors, wanted_others = vectors, others
        for_vectors, for_others = vectors // 2, others // 2  # a row is taken each time that one fills up
        for i in span:
            if not marks[i] and beta[i] != 0:
                for_vectors += wanted_vectors
                if for_vectors >= vectors:
                    marks[i], is_sampled[i], for_vectors = True, True, for_vectors - vectors
            elif not marks[i]:
                for_others += wanted_others
                if for_others >= others:
                    marks[i], for_others = True, for_others - others


@compiled
def take_recomputed(
    batch: Batch,
    beta: Floats,
    gradient: Floats,
    errors: Floats,
    status: Indices,
    K_beta: Floats,
    marks: Mask,
    is_sampled: Mask,
    is_done: Mask,
    tol: float,
    cost: float,
    slack_errors: Floats,
    norm_errors: Floats,
) -> bool:
    """Put the marked rows' Kβ into the gradient, and mark those that need it next. Returns whether any do.

    All rows do if the hint was off by more than its errors, and the support vectors do if they leave the
    objectives too uncertain. `norm_errors` get the uncertainty that remains: see `assess_batch`.
    """
    taken, has_marks = 0, False
    for index in range(len(status)):
        span, is_trusted, is_first_look = variables_of(batch, index), True, True
        sampled = total = squares = changes = others = other_squares = 0.0
        other_slacks = other_errors = support = dual = 0.0
        for i in span:
            is_first_look &= not is_done[i]
            if marks[i]:
                change = batch.target[i] - K_beta[taken] - gradient[i]
                gradient[i], taken, is_done[i] = batch.target[i] - K_beta[taken], taken + 1, True
                is_trusted &= abs(change) <= errors[i]
                if is_sampled[i]:
                    sampled, changes = sampled + 1, changes + change * change
                    total, squares = total + beta[i] * change, squares + (beta[i] * change) ** 2
            elif not is_done[i]:
                others, other_squares = others + (beta[i] != 0), other_squares + beta[i] * beta[i]
                other_errors += (beta[i] * errors[i]) ** 2
                other_slacks += errors[i] * (batch.upper[i] - batch.lower[i])
                is_trusted &= abs(gradient[i]) + errors[i] < np.inf
            support += beta[i] != 0
            dual += beta[i] * (batch.target[i] + gradient[i]) / 2 - batch.epsilons[index] * abs(beta[i])
            marks[i] = False
        if not is_first_look:
            continue

        hidden = _hidden_error((sampled, changes, total, squares), (others, other_squares))
        is_rough = _is_rough(status[index], batch.is_hard)
        allowed = _SLIGHTLY_LOOSE if support * support * cost * len(status) < _SHORT else _LOOSE
        # A sample can miss a few large errors, so the estimated ones are added up too, as a random walk.
        likely = max(hidden, math.sqrt(other_errors) / _GENEROUS)
        hidden = max(hidden, math.sqrt(other_errors))
        needs_support = likely > 2 * allowed * min(tol, 1e-3) * abs(dual) and not is_rough
        if needs_support or not is_trusted:
            for i in span:
                marks[i] = not is_done[i] and (beta[i] != 0 or not is_trusted)
                has_marks |= marks[i]
        norm_errors[0, index] = norm_errors[1, index] = hidden if is_trusted and not needs_support else 0.0
        if is_trusted:  # each slack that wasn't recomputed may be off by its error
            norm_errors[0, index] += 2 * (other_slacks if is_rough else slack_errors[index])
    return has_marks


@compiled
def final_statuses(
    found: Assessment,
    sizes: Floats,
    is_feasible: Mask,
    is_sound: Mask,
    tol: float,
    is_hard_tube: bool,
    status: Indices,
    rejected: Indices,
) -> int:
    """Turn the solver's `status` into the true one, and widen the objectives. Counts the `rejected`."""
    count = 0
    for index in range(len(status)):
        is_within = found.violation[index] + found.floor[index] <= tol * found.tolerance[index]
        is_optimal = is_within and is_feasible[index] and is_sound[index] and abs(found.bias[index]) < np.inf
        if status[index] == _OPTIMAL and not is_optimal:
            rejected[count], count = index, count + 1
        status[index] = _OPTIMAL if is_optimal else max(status[index], _STALLED)
        # A gradient that is off by e is the exact one for targets that are, whose optimum is within e‖β‖₁.
        found.primal[index] += found.floor[index] * sizes[index]
        found.dual[index] -= found.floor[index] * sizes[index] if is_feasible[index] else np.inf
        if is_hard_tube and not is_optimal:  # its slack is charged at the largest multiplier of the optimum
            found.primal[index] = np.inf
    return count
