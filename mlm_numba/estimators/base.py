"""What all estimators share: checking settings and data, and the one fit."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from mlm_numba.arrays import Bools, Floats, Ints, Seed, check_non_negative, draw_seed
from mlm_numba.estimators.own_parts import OwnsParts
from mlm_numba.estimators.tables import (
    column_names,
    is_plain,
    masked_as_nan,
    query_table,
    training_table,
)
from mlm_numba.features.categories import levels_among
from mlm_numba.parts import Part, Spec
from mlm_numba.registry import DISTANCES, SELECTORS
from mlm_numba.regression.references import check_references
from mlm_numba.regression.selectors import index_fault
from mlm_numba.regression.settings import Settings
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import fit_threads, thread_count
from mlm_numba.storage import Stored


class BaseMLM(Stored, OwnsParts):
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
            self._take_parts(vars(self))
            table, self._levels = training_table(self, X)
            with fit_threads(len(table), thread_count(self.n_jobs)):
                yield table
        except BaseException:
            self.__dict__ = before
            raise

    def _training_set(
        self,
        X: np.ndarray,
        Y: np.ndarray,
        alpha: float,
        keep: Bools | None = None,
        weights: Floats | None = None,
    ) -> TrainingSet:
        """The rows that `keep` marks, less those to which `checked_weights` gives 0."""
        if weights is not None:
            keep = weights > 0 if keep is None else keep & (weights > 0)
            self._levels = levels_among(self._levels, X, weights > 0)
            weights = None if (weights[keep] == 1).all() else weights
        training = TrainingSet.fit(X, Y, self._settings(len(X), alpha), keep, weights)
        unused = np.ones(X.shape[1], bool)
        unused[[*training.features.inputs, *self._levels]] = False
        for columns, what in (training.ranges.empty, "no"), (training.ranges.rare, "too few"):
            if (ignored := columns & unused).any():
                names = column_names(self, ignored)
                warnings.warn(
                    f"X has {what} values in column {names}, which is ignored.", stacklevel=3
                )
        return training

    def _settings(self, n_rows: int, alpha: float) -> Settings:
        selector = self._selector(n_rows)
        check_references(self.n_references, selector, n_rows)
        automatic = isinstance(self.distance, str) and self.distance == "auto"
        return Settings(
            self.n_references,
            selector,
            DISTANCES.resolve("esd" if automatic else self._own("distance")),
            automatic,
            np.array([m in self._levels for m in range(self.n_features_in_)]),
            check_non_negative(alpha, "alpha"),
            self.scale,
            thread_count(self.n_jobs),
            draw_seed(self.random_state),
            bool(self.verbose),
        )

    def _selector(self, n_rows: int) -> Part | Ints:
        if isinstance(self.selector, str) or callable(self.selector):
            return SELECTORS.resolve(self._own("selector"))
        indices = np.asarray(self.selector)
        if fault := index_fault(indices, n_rows):
            raise ValueError(f"selector must be a name or different row indices, but has {fault}.")
        return indices.astype(np.intp)

    def _require_y(self, y: object) -> None:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")

    def _queries(self, X: ArrayLike) -> np.ndarray:
        if self._is_plainly_valid(X):
            return np.asarray(X)
        check_is_fitted(self)
        return query_table(self, X, self._levels)

    def _is_plainly_valid(self, X: Any) -> bool:
        return (
            is_plain(X)
            and self.__sklearn_is_fitted__()
            and not self._levels
            and not hasattr(self, "feature_names_in_")
            and X.shape[1] == self.n_features_in_
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "reference_indices_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not (
            isinstance(self.distance, str) and self.distance == "euclidean"
        )
        tags.input_tags.sparse = True
        return tags


def checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    """A weight for every row of X, zeros included, in an array of its own."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(masked_as_nan(sample_weight)).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight needs one number for each of the {n_rows} rows of X, "
            f"but has shape {weights.shape}."
        )
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[bad[0]]} "
            f"in row {bad[0]}."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero in every row, which leaves nothing to fit.")
    return weights


def refuse_overflow(y: Floats) -> Floats:
    if not np.isfinite(y).all():
        row = np.argwhere(~np.isfinite(y))[0, 0]
        raise ValueError(
            f"Row {row} of X is so far from the training rows that its prediction overflows."
        )
    return y
