"""X, in any form that the estimators take, as one array in which NaN marks a gap."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import assert_all_finite, check_array, validate_data

from mlm_numba.arrays import Bools
from mlm_numba.features.categories import Levels, columns_of, encode, find_levels
from mlm_numba.runtime import memory


def training_table(estimator: Any, X: Any, categories: bool = True) -> tuple[np.ndarray, Levels]:
    """Also sets the estimator's `n_features_in_` and `feature_names_in_`."""
    if not _has_own_columns(X):
        return _array(estimator, X, reset=True), {}
    validate_data(estimator, X, reset=True, skip_check_array=True)
    levels = find_levels(columns_of(X)) if categories and not _is_numbers(X) else {}
    return _encoded(X, levels), levels


def query_table(estimator: Any, X: Any, levels: Levels) -> np.ndarray:
    if levels and not _has_own_columns(X) and not issparse(X):
        X = check_array(X, dtype=object, ensure_all_finite=False)
    elif not _has_own_columns(X):
        return _array(estimator, X, reset=False)
    validate_data(estimator, X, reset=False, skip_check_array=True)
    return _encoded(X, levels)


def is_plain(X: Any) -> bool:
    """Whether it is a small, sound array, on which scikit-learn's checks outlast the work."""
    plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2
    return plain and 0 < X.size <= 2**16 and not np.isinf(X).any()


def _has_own_columns(X: Any) -> bool:
    """Whether it is a DataFrame, or one that was turned into an array with its text."""
    if isinstance(X, np.ndarray):
        mixed = X.ndim == 2 and X.dtype.kind in "OUT"
        return mixed and any(isinstance(v, str) or type(v).__name__ == "NAType" for v in X.flat)
    return hasattr(X, "shape") and hasattr(X, "columns") and hasattr(X, "dtypes")


def _is_numbers(X: Any) -> bool:
    dtypes = getattr(X, "dtypes", [None])
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)


def _encoded(X: Any, levels: Levels) -> np.ndarray:
    if not levels and _is_numbers(X):
        table = X.to_numpy(np.result_type(np.float32, *set(X.dtypes)))
    else:
        table = encode(columns_of(X), levels)
    if (infinite := np.isinf(table).any(axis=0)).any():
        name = list(getattr(X, "columns", range(len(infinite))))[infinite.argmax()]
        raise ValueError(f"Column {name!r} of X holds infinity. Mark a gap with NaN.")
    return table if table.size else check_array(table, input_name="X")  # it words the error


def _array(estimator: Any, X: Any, reset: bool) -> np.ndarray:
    """In its own dtype and layout, so that a memory-mapped table stays on disk."""
    if issparse(X):
        what, copies = f"As dense rows, this sparse X of shape {X.shape}", 4 if reset else 1
        remedy = "Pass fewer rows, or reduce its columns, as with scikit-learn's TruncatedSVD."
        memory.require(copies * np.prod(X.shape, dtype=float), what, remedy)
        X = X.toarray()
    if reset and is_plain(X):
        return validate_data(estimator, X, skip_check_array=True)
    table = validate_data(estimator, masked_as_nan(X), reset=reset, ensure_all_finite="allow-nan")
    return real_numbers(table, "X")


def column_names(estimator: object, mask: Bools) -> str:
    """Columns for a message: by name if the estimator was fitted on a DataFrame."""
    names = getattr(estimator, "feature_names_in_", None)
    return ", ".join(str(c) if names is None else repr(names[c]) for c in np.flatnonzero(mask))


def masked_as_nan(values: Any) -> Any:
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values


def real_numbers(checked: np.ndarray, name: str) -> np.ndarray:
    """What scikit-learn's checks let through: dates, and lists with None beside infinity."""
    if checked.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations: convert them to numbers.")
    if checked.dtype == object:
        checked = checked.astype(np.float64)
        assert_all_finite(checked, allow_nan=True, input_name=name)
    return checked
