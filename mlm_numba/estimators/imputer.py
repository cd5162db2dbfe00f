"""The conditional means as a scikit-learn transformer."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from mlm_numba.arrays import Floats, floats
from mlm_numba.estimators.base import column_names
from mlm_numba.features.scaling import column_ranges
from mlm_numba.missing.model import Components, RowModel
from mlm_numba.storage import Stored


class EMImputer(OneToOneFeatureMixin, TransformerMixin, Stored, BaseEstimator):
    """Fill each gap with its conditional mean under a Gaussian mixture fitted by EM.

    Parameters
    ----------
    n_components : 1 for a single Gaussian, a larger count, or "auto" to choose by AIC.

    Attributes
    ----------
    n_components_ : the number of Gaussians.
    objectives_ : the penalised log-likelihood at each iteration of EM.
    """

    def __init__(self, n_components: Components = 1) -> None:
        self.n_components = n_components

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        table = validate_data(self, X, ensure_all_finite="allow-nan")
        ranges = column_ranges(table)
        if ranges.empty.any():
            names = column_names(self, ranges.empty)
            warnings.warn(
                f"These columns have no values, and are filled with 0: {names}.", stacklevel=2
            )
        self.model_ = RowModel.fit(floats(table[ranges.sample()]), self.n_components)
        self.n_components_ = len(self.model_.mixture.weights)
        self.objectives_ = np.array(self.model_.objectives)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        return self.model_.moments(table)[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
