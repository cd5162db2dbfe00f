"""Array types, and the checks that every entry point shares."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Seed = int | np.random.Generator | np.random.RandomState | None


class InputError(ValueError):
    """Data or an option that cannot be used. Raised in a part, it reaches the user as it is."""


def as_matrix(values: ArrayLike, name: str, shape: str) -> NDArray[Any]:
    """A 2-D array of real numbers, not copied if it is one already."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            import pandas as pd

            array = np.where(pd.isna(array), np.nan, array)  # pd.NA has no float
        if array.dtype.kind not in "fiubc":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a table of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise InputError(f"{name} must be real, not complex.")
    if array.ndim != 2:
        raise InputError(f"{name} must be 2-D with shape {shape}, got shape {array.shape}.")
    return array


def floats(values: ArrayLike) -> Floats:
    """The layout that kernels are compiled for."""
    return np.ascontiguousarray(values, dtype=np.float64)


def read_only(values: ArrayLike) -> Floats:
    """A view to hand to parts, which must not write into the caller's data or the model's."""
    view = floats(values).view()
    view.flags.writeable = False
    return view


def seen_means(values: Floats, seen: Bools) -> Floats:
    """Each column's mean over the cells that `seen` marks, or 0 if it has none."""
    return values.sum(axis=0, where=seen) / np.maximum(seen.sum(axis=0), 1)


def take(weights: Floats | None, rows: Any) -> Floats | None:
    """Some rows' weights, where None stands for weights of 1."""
    return None if weights is None else weights[rows]


def check_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_non_negative(value: Any, name: str) -> float:
    if not isinstance(value, float | Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a finite number of at least 0, got {value!r}.")
    return float(value)


def draw_seed(random_state: Seed) -> int:
    """One integer, from which every block of work derives a generator of its own."""
    if isinstance(random_state, np.random.Generator):
        return int.from_bytes(random_state.bytes(7))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int.from_bytes(check_random_state(random_state).bytes(7))
    return check_count(random_state, "random_state", least=0)
