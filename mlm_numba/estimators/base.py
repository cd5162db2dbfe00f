"""What all estimators share: checking settings and data, and the one fit."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from mlm_numba import registry
from mlm_numba.arrays import Floats, Ints, Seed, check_non_negative, draw_seed
from mlm_numba.parts import Part, Spec
from mlm_numba.registry import DISTANCES, SELECTORS
from mlm_numba.regression.inputs import InputSpace, column_names
from mlm_numba.regression.plan import Plan, check_references
from mlm_numba.regression.selectors import index_fault
from mlm_numba.runtime.threads import blas_threads, thread_count

FORMAT = 1  # of a pickled estimator: see docs/architecture.md before renaming what it holds
SERIAL_ROWS = 1_000  # threads gain such a fit little, and cost it dearly on a busy machine


class BaseMLM(BaseEstimator):
    n_references: int | float | str
    selector: Spec | ArrayLike
    distance: Any
    scale: str | None
    n_jobs: int | None
    random_state: Seed
    verbose: bool

    @contextmanager
    def _fitting(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Check X, hold BLAS to `n_jobs`, and leave the model as it was if the fit is cut short."""
        before = dict(self.__dict__)
        try:
            table = self._table(X, reset=True)
            with blas_threads(thread_count(self.n_jobs) if len(table) > SERIAL_ROWS else 1):
                yield table
        except BaseException:
            self.__dict__ = before
            raise

    def _plan(self, n_rows: int, alpha: float) -> Plan:
        selector = self._selector(n_rows)
        check_references(self.n_references, selector, n_rows)
        automatic = isinstance(self.distance, str) and self.distance == "auto"
        return Plan(
            self.n_references,
            selector,
            DISTANCES.resolve("esd" if automatic else self.distance),
            check_non_negative(alpha, "alpha"),
            self.scale,
            thread_count(self.n_jobs),
            draw_seed(self.random_state),
            bool(self.verbose),
        )

    def _selector(self, n_rows: int) -> Part | Ints:
        if isinstance(self.selector, str) or callable(self.selector):
            return SELECTORS.resolve(self.selector)
        indices = np.asarray(self.selector)
        if fault := index_fault(indices, n_rows):
            raise ValueError(f"selector must be a name or different row indices, but has {fault}.")
        return indices.astype(np.intp)

    def _input_space(self, X: np.ndarray, plan: Plan) -> InputSpace:
        space = InputSpace(X, plan.distance, plan.scale)
        for columns, what in (space.empty_columns, "no"), (space.rare_columns, "too few"):
            if len(columns):
                names = column_names(self, columns)
                warnings.warn(
                    f"X has {what} values in column {names}, which is ignored.", stacklevel=3
                )
        return space

    def _require_y(self, y: object) -> None:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")

    def _queries(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._table(X, reset=False)

    def _table(self, X: ArrayLike, reset: bool) -> np.ndarray:
        """X in its own dtype and layout, so that a memory-mapped table stays on disk."""
        table = validate_data(self, masked_as_nan(X), reset=reset, ensure_all_finite="allow-nan")
        return real_numbers(table, "X")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "reference_indices_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not (
            isinstance(self.distance, str) and self.distance == "euclidean"
        )
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Take the user's registered parts along, so that their names work in other processes.

        A grid search sends an unfitted estimator ahead of its parameters, so that one takes all.
        """
        named = repr(self.get_params()) if self.__sklearn_is_fitted__() else None
        return super().__getstate__() | {
            "_format": FORMAT,
            "_user_parts": registry.export_user_parts(named),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("_format") > FORMAT:
            raise ValueError("This model was stored by a later version of mlm-numba: upgrade.")
        registry.import_user_parts(state.pop("_user_parts"))
        super().__setstate__(state)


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


def refuse_overflow(y: Floats) -> Floats:
    if not np.isfinite(y).all():
        row = np.argwhere(~np.isfinite(y))[0, 0]
        raise ValueError(
            f"Row {row} of X is so far from the training rows that its prediction overflows."
        )
    return y
