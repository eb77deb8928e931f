"""Users' arrays in the forms that the machines take. Plain arrays skip scikit-learn's slower checks."""

import math
import sys
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.pieces import in_float64
from widemargin.runtime.threads import parallel_map, thread_count

MOST_FEATURES = 2**31 - 1
_CELLS_FOR_A_THREAD = 1 << 19
_KEPT_TYPES = [np.dtype(code) for code in "dfe?bBhHiIqQ"]  # any other becomes the first


def _is_plain(array: Any, dimensions: int, kinds: str = "fiub") -> bool:
    return (
        type(array) is np.ndarray
        and array.ndim == dimensions
        and array.dtype.kind in kinds
        and array.size > 0
    )


def _is_finite(array: Any, n_jobs: int | None = 1) -> bool:
    if array.dtype.kind != "f":
        return True
    if array.size < 4096:
        return bool(np.isfinite(array).all())
    if array.size > 2 * _CELLS_FOR_A_THREAD and array.flags.c_contiguous and n_jobs != 1:
        parts = np.array_split(array.reshape(-1), array.size // _CELLS_FOR_A_THREAD)
        return all(parallel_map(_is_finite, parts, thread_count(n_jobs)))
    with np.errstate(over="ignore", invalid="ignore"):
        return math.isfinite(array.sum(dtype=np.float64 if array.itemsize < 4 else None))


def features(estimator: Any, X: Any, reset: bool) -> Any:
    """X as a C-contiguous float64 array or a canonical float64 CSR array. The input is never changed."""
    X = numbers(estimator, X, reset)
    return X if sparse.issparse(X) else in_float64(np.asarray(X))


def numbers(estimator: Any, X: Any, reset: bool, check_finite: bool = True) -> Any:
    """As `features`, but dense rows keep their type and order, to be converted piece by piece."""
    is_sparse = sparse.issparse(X) and X.ndim == 2
    if is_sparse or (_is_plain(np.asarray(X) if type(X) is np.memmap else X, 2) and X.itemsize <= 8):
        X = canonical(X) if is_sparse else X
        expected = "feature_names_in_" not in vars(estimator) and (
            reset or X.shape[1] == estimator.n_features_in_
        )
        values, n_jobs = X.data if is_sparse else np.asarray(X), getattr(estimator, "n_jobs", 1)
        if expected and min(X.shape) > 0 and (not check_finite or _is_finite(values, n_jobs)):
            if reset:
                estimator.n_features_in_ = X.shape[1]
            return X
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=_KEPT_TYPES)
    X = canonical(X) if sparse.issparse(X) else X
    if check_finite and get_config()["assume_finite"]:  # the kernels would take a NaN for a large distance
        with config_context(assume_finite=False):
            assert_all_finite(X, input_name="X")
    return X


def canonical(X: Any) -> Any:
    """Sorted, unique, non-zero entries. It shares memory with X only if X is like that already."""
    if X.shape[1] > MOST_FEATURES:
        raise ValueError(f"X has {X.shape[1]} features, and the limit is {MOST_FEATURES}.")
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    X = X.tocsr()
    X = sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape)  # X's own flags may be stale
    X.check_format()
    if not (X.has_canonical_format and X.data.all()):
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    X.data = np.require(X.data, np.float64, ["C", "A"])
    X.indices = np.ascontiguousarray(X.indices)
    return X


def items(estimator: Any, X: Any, reset: bool) -> Any:
    """The rows for a callable kernel, which may be anything. Tables of numbers are checked like features."""
    if sparse.issparse(X):
        checked = features(estimator, X, reset)
        return sparse.csr_matrix(checked) if sparse.isspmatrix(X) else checked
    if hasattr(X, "iloc"):
        if X.ndim == 2:
            validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif (table := _as_table(X)) is not None and (reset or "n_features_in_" in vars(estimator)):
        checked = features(estimator, table, reset)
        return table if table.dtype.kind in "iub" else checked
    elif not hasattr(X, "shape"):
        X = list(X)
    if len(X) == 0:
        raise ValueError("X has 0 samples, while a minimum of 1 is required.")
    return X


def _as_table(X: Any) -> Any:
    try:
        table = np.asarray(X)
    except ValueError:  # rows of different lengths
        return None
    return table if table.ndim == 2 and table.dtype.kind in "fiub" else None


def column(estimator: Any, y: Any, count: int) -> Any:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if not _is_plain(y, 1, "iubUS") and not (_is_plain(y, 1) and _is_finite(y)):
        y = column_or_1d(y, warn=True)
        if y.dtype.kind == "O":
            _refuse_missing(y)
        with config_context(assume_finite=False):
            y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if len(y) != count:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {count}, but y has {len(y)}.")
    return y


def _refuse_missing(y: Any) -> None:
    """None and pandas' NA pass scikit-learn's checks, or break them with an error about something else."""
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    for row, value in enumerate(y):
        if value is None or value is absent:
            raise ValueError(f"Input y contains NaN or another missing value: row {row} has {value}.")


def regression_targets(estimator: Any, y: Any, count: int) -> Floats:
    y = column(estimator, y, count).astype(np.float64)
    if not np.abs(y).max() < 1e150:
        raise ValueError("Input y contains NaN, infinity or a value too large to be squared in float64.")
    return y


def class_numbers(estimator: Any, y: Any, count: int, weights: Floats | None) -> tuple[Any, Indices]:
    """The sorted labels of the rows that have weight, and each row's place among them."""
    y = column(estimator, y, count)
    if y.dtype.kind not in "iubU" and not (y.dtype.kind == "f" and (y == np.floor(y)).all()):
        check_classification_targets(y)
    present = y if weights is None else y[weights > 0]
    ordered = np.sort(present) if y.dtype.kind != "O" else np.array(sorted(set(present)), object)
    classes = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
    if len(classes) < 2:
        cause = "" if len(present) == len(y) else " among the rows with a positive sample weight"
        raise ValueError(f"The number of classes has to be greater than one; got 1 class{cause}.")
    return classes, np.minimum(classes.searchsorted(y), len(classes) - 1)


def sample_weights(given: Any, count: int) -> Floats | None:
    if given is None:
        return None
    weights = np.full(count, float(given)) if np.isscalar(given) else np.array(given, np.float64)  # type: ignore[arg-type]
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {count} samples: expected ({count},)."
        )
    if not (weights.min() >= 0 and weights.max() < 1e150):
        row = np.flatnonzero(~((weights >= 0) & (weights < 1e150)))[0]
        raise ValueError(f"sample_weight must be finite and not negative, but row {row} has {weights[row]}.")
    if not weights.any():
        raise ValueError("Every sample weight is zero. At least one weight must be a non-zero number.")
    return weights


def class_weights(given: Any, classes: Any, totals: Any, labels: Any) -> Floats:
    """A factor for each class. `totals` are the classes' sample weights, and `labels` is y."""
    if given is None:
        return np.ones(len(classes))
    if isinstance(given, str):
        return totals.sum() / (len(classes) * totals)
    names = classes.tolist()
    unknown = set(given) - set(names)
    if unknown and not set(names) <= set(given) and (unknown := unknown - set(np.ravel(labels).tolist())):
        raise ValueError(f"The classes {sorted(unknown, key=str)} in class_weight are not in y.")
    factors = np.array([given.get(name, 1.0) for name in names], np.float64)
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError(f"Each class_weight must be finite and not negative. Got {given}.")
    if np.count_nonzero(factors) < 2:
        raise ValueError(f"At least two classes need a class_weight above zero. Got {given}.")
    return factors
