"""w = Σ βx, for a linear model from a file that holds only its support vectors."""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.kernels.centring import linear_centre
from widemargin.kernels.sweep import Weights
from widemargin.solvers.linear.rows import combination, narrowed, shifted_rows


def linear_weights(vectors: Any, weights: Weights) -> Any:
    """A row for each machine, sparse if the vectors are. Summed about a centre, against offsets."""
    narrow, columns = narrowed(vectors)
    centre = linear_centre(narrow)
    data = shifted_rows(narrow, centre)
    rows: list[Any] = []
    for span in map(slice, weights.starts[:-1], weights.starts[1:]):
        factors = weights.values[span]
        w = combination(data, weights.positions[span], factors)
        if abs(total := factors.sum()) > 1e-10 * np.abs(factors).sum():  # else Σβ = 0 but for rounding
            w += total * centre
        if sparse.issparse(vectors):
            places = np.flatnonzero(w != 0)
            rows.append((w[places], places if isinstance(columns, slice) else columns[places]))
        else:
            rows.append(w)
    if not sparse.issparse(vectors):
        return np.array(rows)
    values, places = map(np.concatenate, zip(*rows, strict=True))
    starts = np.cumsum([0] + [len(w[0]) for w in rows])
    return sparse.csr_array((values, places, starts), shape=(len(rows), vectors.shape[1]))
