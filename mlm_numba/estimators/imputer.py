"""The conditional means as a scikit-learn transformer."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mlm_numba.arrays import Floats, floats
from mlm_numba.estimators.tables import column_names, query_table, training_table
from mlm_numba.features.scaling import column_ranges
from mlm_numba.features.wild_values import REACH, without_wild_values
from mlm_numba.missing.model import Components, RowModel
from mlm_numba.storage import Stored


class EMImputer(OneToOneFeatureMixin, TransformerMixin, Stored, BaseEstimator):
    """Fill each gap with its conditional mean under a Gaussian mixture fitted by EM.

    Parameters
    ----------
    n_components : 1 for a single Gaussian, a larger count, or "auto" to choose by AIC.
    ignore_wild : treat wild values as gaps when modelling the rows. They are never replaced.

    Attributes
    ----------
    n_components_ : the number of Gaussians.
    objectives_ : the penalised log-likelihood at each iteration of EM.
    """

    def __init__(self, n_components: Components = 1, ignore_wild: bool = True) -> None:
        self.n_components = n_components
        self.ignore_wild = ignore_wild

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        table = training_table(self, X, categories=False)[0]
        ranges = column_ranges(table)
        if ranges.empty.any():
            names = column_names(self, ranges.empty)
            warnings.warn(
                f"These columns have no values, and are filled with 0: {names}.", stacklevel=2
            )
        sample = floats(table[ranges.sample()])
        self._tame = np.full((2, table.shape[1]), [[-np.inf], [np.inf]])
        if self.ignore_wild:
            tame = without_wild_values(ranges, sample, ranges.varying)
            reach = REACH * np.where(tame.varying, tame.span, 0)
            self._tame = np.where(tame.varying, [tame.low - reach, tame.high + reach], self._tame)
        self.model_ = RowModel.fit(self._without_wild(sample), self.n_components)
        self.n_components_ = len(self.model_.mixture.weights)
        self.objectives_ = np.array(self.model_.objectives)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        table = floats(query_table(self, X, {}))
        return np.where(np.isnan(table), self.model_.moments(self._without_wild(table))[0], table)

    def _without_wild(self, table: Floats) -> Floats:
        low, high = self._tame
        return np.where((table < low) | (table > high), np.nan, table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
