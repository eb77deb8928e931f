"""w = Σ βx for a fitted model."""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.kernels.gram import linear_centre
from widemargin.kernels.sweep import Weights
from widemargin.solvers.linear.rows import combination, narrowed, shifted_rows


def linear_weights(vectors: Any, weights: Weights) -> Any:
    """A line for each machine, sparse if the vectors are. Summed about a centre, against offsets."""
    narrow, columns = narrowed(vectors)
    centre = linear_centre(narrow)
    data = shifted_rows(narrow, centre)
    lines: list[Any] = []
    for span in map(slice, weights.starts[:-1], weights.starts[1:]):
        factors = weights.values[span]
        line = combination(data, weights.positions[span], factors)
        if abs(total := factors.sum()) > 1e-10 * np.abs(factors).sum():  # else Σβ = 0 but for rounding
            line += total * centre
        if sparse.issparse(vectors):
            places = np.flatnonzero(line != 0)
            lines.append((line[places], places if isinstance(columns, slice) else columns[places]))
        else:
            lines.append(line)
    if not sparse.issparse(vectors):
        return np.array(lines)
    values, places = map(np.concatenate, zip(*lines, strict=True))
    starts = np.cumsum([0] + [len(line[0]) for line in lines])
    return sparse.csr_array((values, places, starts), shape=(len(lines), vectors.shape[1]))
