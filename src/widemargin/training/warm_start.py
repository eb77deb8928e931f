"""A feasible point to start from, out of an earlier model."""

import numpy as np

from widemargin.dual.feasibility import made_feasible, scaled_to_fit
from widemargin.dual.problem import Floats
from widemargin.formulations.formulation import DualBatch
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.model.model import Model


def warm_start(dual: DualBatch, numbers: range, rows: UniqueRows, model: Model) -> Floats:
    """The coefficients of the model's machines of these `numbers`, for the rows in the same places now."""
    starts, positions, values = model.weights
    entries, count = slice(starts[numbers.start], starts[numbers.stop]), len(rows.rows) + 1
    owners = np.append(rows.owners, -1)[np.minimum(model.support, len(rows.owners))][positions[entries]]
    machines = np.arange(len(numbers)).repeat(np.diff(starts[numbers.start : numbers.stop + 1]))
    known, places = np.unique(machines * count + owners + 1, return_inverse=True)
    wanted = dual.batch.spread(np.arange(len(numbers))) * count + dual.positions + 1
    found, totals = known.searchsorted(wanted), np.append(np.bincount(places, values[entries]), 0.0)
    guess = np.where(np.append(known, -1)[found] == wanted, totals[found], 0.0)
    return made_feasible(dual.batch, scaled_to_fit(dual.batch, guess))
