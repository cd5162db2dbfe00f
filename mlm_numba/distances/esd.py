"""The expected squared distance (ESD) of Mesquita, Gomes and Souza Junior.

With conditional means m and total conditional variances v, ESD(a, b) = ‖m_a − m_b‖² + v_a + v_b.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mlm_numba.arrays import Floats, as_matrix, floats
from mlm_numba.euclidean import euclidean
from mlm_numba.missing.mixture import Mixture
from mlm_numba.missing.model import Components, RowModel, check_components
from mlm_numba.registry import register_distance
from mlm_numba.runtime.threads import blas_threads, built_once

SPARE_ROWS = 2_000  # of a complete table, kept in case a query has gaps


@register_distance("esd", checked=False)
@dataclass(eq=False)
class ESD:
    """The root of the expected squared distance: Euclidean wherever nothing is missing."""

    n_components: Components = "auto"
    model: RowModel | None = field(default=None, init=False)  # None if the rows were complete
    spare: Floats = field(default_factory=lambda: np.empty((0, 0)), init=False)

    def __post_init__(self) -> None:
        check_components(self.n_components)

    def fit(self, X: Floats) -> Self:
        if np.isnan(X).any():
            self.model, self.spare = RowModel.fit(X, self.n_components), np.empty((0, 0))
        else:  # most users never meet a gap, so EM waits until a query has one
            order = np.random.default_rng(0).permutation(len(X))
            self.model, self.spare = None, X[np.sort(order[:SPARE_ROWS])]
        return self

    def moments(self, X: Floats) -> tuple[Floats, Floats | None]:
        """Each entry's conditional mean, and its variance if there is any gap."""
        if not np.isnan(X).any():
            return X, None
        return (self.model or self._model_of_spare_rows).moments(X)

    def embed(self, X: Floats) -> Floats:
        """The conditional means, with the total variance as a last column."""
        means, variances = self.moments(X)
        return _with_variance(means, 0.0 if variances is None else variances.sum(axis=1))

    def pairwise(self, A: Floats, B: Floats) -> Floats:
        return euclidean(A, B, variances=True)

    def rescaled(self, factors: Floats) -> "ESD":
        """What `fit` would give on X · factors, without running EM again."""
        other = ESD(self.n_components)
        if self.model is None:
            other.spare = self.spare * factors
        else:
            location, spread = self.model.location * factors, self.model.spread * factors
            other.model = self.model._replace(location=location, spread=spread)
        return other

    @built_once
    def _model_of_spare_rows(self) -> RowModel:
        return RowModel.fit(self.spare, self.n_components)


def _with_variance(means: Floats, variance: Floats | float) -> Floats:
    points = np.empty((len(means), means.shape[1] + 1))
    points[:, :-1], points[:, -1] = means, variance
    return points


def expected_squared_distances(
    A: ArrayLike,
    B: ArrayLike | None = None,
    *,
    mean: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
    n_components: Components = "auto",
) -> Floats:
    """E‖a − b‖² for all rows a of A and b of B, where NaN marks a gap.

    Without B, A is compared with itself, and a row is at distance 0 from itself. The rows follow
    the Gaussian given by `mean` and `covariance`, or else a mixture fitted to A.
    """
    tables = [floats(as_matrix(A, "A", "(n, M)"))]
    if B is not None:
        tables.append(floats(as_matrix(B, "B", "(n, M)")))
    width = tables[0].shape[1]
    if tables[-1].shape[1] != width:
        raise ValueError(f"A has {width} columns, but B has {tables[-1].shape[1]}.")
    if any(np.isinf(table).any() for table in tables):
        raise ValueError("The rows hold infinity. Mark a gap with NaN.")
    esd = ESD(n_components)
    if mean is None and covariance is None:
        if len(empty := np.flatnonzero(np.isnan(tables[0]).all(axis=0))):
            raise ValueError(f"Column {empty[0]} of A has no values: give mean and covariance.")
        esd.fit(tables[0])
    else:
        means, covariances = (np.array([given], np.float64) for given in (mean, covariance))
        if means.shape != (1, width) or covariances.shape != (1, width, width):
            raise ValueError(
                f"Give both a mean of length {width} and a square covariance to match."
            )
        if not (np.isfinite(means).all() and np.allclose(covariances, covariances.mT)):
            raise ValueError("The mean must be finite and the covariance symmetric.")
        with blas_threads(1):
            gaussian = Mixture.from_covariances(np.ones(1), means, covariances)
        esd.model = RowModel(gaussian, np.zeros(width), np.ones(width), [])
    points = [esd.embed(table) for table in tables]
    squares = euclidean(points[0], points[-1], variances=True, root=False)
    if B is None:
        np.fill_diagonal(squares, 0)
    return squares
