"""Columns of a sparse matrix that may be billions wide."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


def select_features(rows: csr_array, features: NDArray[np.integer]) -> csr_array:
    """The columns at the ascending `features`. Unlike indexing, it costs nothing for a huge width."""
    if rows.shape[1] <= rows.nnz:
        places = np.searchsorted(features, np.arange(rows.shape[1])).astype(np.int32)[rows.indices]
    else:
        places = np.searchsorted(features, rows.indices).astype(np.int32)
    kept = np.append(features, -1)[places] == rows.indices
    ends = np.append(0, np.cumsum(kept))[rows.indptr].astype(rows.indptr.dtype)
    return csr_array((rows.data[kept], places[kept], ends), shape=(rows.shape[0], len(features)))
