"""The two ways to solve a block: roughly by SMO, or exactly by Newton steps."""

import numpy as np

from widemargin.solvers.active_set import PAUSED, active_set, empty_free_set
from widemargin.solvers.control import Control
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.lines import Lines
from widemargin.solvers.problem import Floats
from widemargin.solvers.smo import INNER_REDUCTION, STEPS_PER_MEMBER, smo, smo_table
from widemargin.solvers.view import Block
from widemargin.solvers.workspace import restricted

_PAUSE = 1e8  # cycles between chances for Ctrl-C


class BlockSolver:
    def __init__(self, ledger: Ledger, control: Control, steps: int) -> None:
        self.ledger, self.control, self.steps = ledger, control, steps
        self.defeats = 0  # blocks on which SMO ran out of steps
        self._table = smo_table(1, np.float32)

    def roughly(self, block: Block, violation: float, goal: float) -> Floats:
        """The members' new values."""
        size = len(block.members)
        if self._table.shape[1] < size or self._table.dtype != block.gram.dtype:
            self._table = smo_table(size, block.gram.dtype)
        values, allowed = np.empty(size), STEPS_PER_MEMBER * size
        limit = min(allowed, self.control.max_steps - self.steps)
        steps = smo(*block, violation, max(goal / 2, violation * INNER_REDUCTION), limit, values, self._table)
        self.steps += steps
        self.defeats += steps == allowed
        self.ledger.work += steps * (size / 2 + 150)
        return values

    def exactly(self, block: Block, goal: float) -> Floats:
        """The members' values at the block's optimum. The kernel must be in float64."""
        order = np.argsort(block.members)
        members = block.members[order]
        lines = Lines(np.ascontiguousarray(block.gram[np.ix_(order, order)]), np.arange(len(members)))
        problem, beta = restricted(block.problem, members), block.beta[members]
        state = problem, beta, block.residual[members], lines, self.ledger.gram.diagonal
        limit = min(self.steps + STEPS_PER_MEMBER * len(members), self.control.max_steps)
        free, ending = empty_free_set(len(members)), PAUSED
        while ending == PAUSED and self.steps < limit and self.control.stop_reason(self.steps) is None:
            steps, ending = active_set(*state, goal / 2, limit - self.steps, _PAUSE, free)
            self.steps += steps
            self.ledger.work += _PAUSE if ending == PAUSED else _PAUSE / 10
        values = np.empty(len(members))
        values[order] = beta
        return values
