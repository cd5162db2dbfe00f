"""A model of a table's rows, in the table's own units."""

from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats, InputError, check_count, floats
from mlm_numba.features.scaling import check_magnitude
from mlm_numba.missing.em import fit_mixture
from mlm_numba.missing.low_rank import LowRankGaussian, fit_low_rank, is_wide
from mlm_numba.missing.mixture import Mixture, conditional_moments
from mlm_numba.runtime.threads import blas_threads

Components = int | str


class RowModel(NamedTuple):
    """A mixture over (x − location) / spread, so that shrinkage does not depend on units."""

    mixture: Mixture | LowRankGaussian
    location: Floats
    spread: Floats  # 0 for a column that was constant or empty
    objectives: list[float]

    @classmethod
    def fit(cls, X: Floats, n_components: Components) -> "RowModel":
        size = check_components(n_components)
        if size is not None and size > len(X):
            raise InputError(f"n_components={size} is more than the n_samples={len(X)} rows.")
        seen = ~np.isnan(X)
        counts = np.maximum(seen.sum(axis=0), 1)
        # Counted from an observed value, a constant column has a spread of exactly 0.
        first = np.nan_to_num(X[seen.argmax(axis=0), np.arange(X.shape[1])])
        location = first + (X - first).sum(axis=0, where=seen) / counts
        deviations = np.where(seen, X - location, 0)
        check_magnitude(abs(deviations).max(initial=0), "X")
        spread = np.sqrt(np.square(deviations).sum(axis=0) / counts)
        Z = _standardise(X, location, spread)
        with blas_threads(1):  # many small products, for which threads only get in the way
            if size in (None, 1) and is_wide(Z):
                gaussian, objectives = fit_low_rank(Z)
                return cls(gaussian, location, spread, objectives)
            found = fit_mixture(Z, size)
        return cls(found.mixture, location, spread, found.objectives)

    def moments(self, X: Floats) -> tuple[Floats, Floats]:
        """Each entry's conditional mean and variance. An observed entry is itself, exactly."""
        Z = _standardise(X, self.location, self.spread)
        if isinstance(self.mixture, Mixture):
            means, variances = conditional_moments(self.mixture, Z)
        else:
            with blas_threads(1):
                means, variances, _ = self.mixture.condition(Z)
        means = np.where(np.isnan(X), self.location + self.spread * means, X)
        return means, np.multiply(variances, self.spread**2, out=variances)


def check_components(n_components: Components) -> int | None:
    automatic = isinstance(n_components, str) and n_components == "auto"
    return None if automatic else check_count(n_components, "n_components, if not 'auto',")


def _standardise(X: Floats, location: Floats, spread: Floats) -> Floats:
    return floats((X - location) / np.where(spread > 0, spread, np.inf))
