"""What a folded regression would give for a training row that it had never seen.

The row leaves the regression and the references alike, and its repeats go with it.
"""

import numpy as np

from mlm_numba.arrays import Floats, Ints, take
from mlm_numba.regression.all_rows import AllRows
from mlm_numba.regression.distance_regression import DistanceRegression
from mlm_numba.regression.fewer_references import FewerReferences
from mlm_numba.regression.first_stage import FirstStage
from mlm_numba.regression.responses import DenseResponse
from mlm_numba.regression.target_gaps import group_means, unit_columns
from mlm_numba.runtime import blas
from mlm_numba.runtime.threads import blocks

BLOCK = 512


def fold_and_leave_out(
    regression: DistanceRegression, response: DenseResponse, rows: Ints
) -> tuple[FirstStage, Floats]:
    """`fold`, and the leave-one-out outputs of these rows. The targets must have no gaps.

    With fewer than three points, the others have no distance to regress on, and the outputs are 0.
    """
    if len(regression.matrix.points) < 3:
        return regression.fold(response), np.zeros((len(rows), response.size))
    if isinstance(regression, AllRows):
        return _with_all_rows(regression, response, rows)
    return _with_fewer_references(regression, response, rows)


def _with_all_rows(
    regression: AllRows, response: DenseResponse, rows: Ints
) -> tuple[FirstStage, Floats]:
    """With P = D⁻¹, a point's residual is its coefficient over P_ii."""
    inverse, points = regression.inverse, regression.matrix.points
    Z, own = regression.at_points(response), regression.point_of_row[rows]
    outputs = Z[own]
    coefficients = inverse.fold(Z)
    for block in blocks(len(rows), BLOCK):
        asked = own[block]
        P = inverse(unit_columns(len(points), asked), total=0.0)
        outputs[block] -= _over(coefficients.matrix.T[asked], P[asked, np.arange(len(asked))])
    return regression.training.first_stage(points, coefficients), outputs


def _with_fewer_references(
    regression: FewerReferences, response: DenseResponse, rows: Ints
) -> tuple[FirstStage, Floats]:
    """A row's residual is its usual one over 1 − h, for its leverage h."""
    training, size = regression.training, len(regression.matrix.points)
    equations = regression.equations([response], training.Y)
    _, firsts, group = np.unique(
        training.features_of(rows), axis=0, return_index=True, return_inverse=True
    )
    group, weights = group.ravel(), take(training.weights, rows)
    Z = group_means(response.values(training.Y[rows]), group, weights)
    copies = np.bincount(group, weights)
    point_of_row, own = np.full(len(training.X), -1), np.full(len(firsts), -1)
    point_of_row[regression.chosen] = regression.point_of
    np.maximum.at(own, group, point_of_row[rows])

    for block in blocks(len(firsts), BLOCK):
        F = regression.design(equations.basis, rows[firsts[block]]).T
        V = blas.cholesky_solve(equations.factor, F.copy())
        if len(references := np.flatnonzero(own[block] >= 0)):
            # Dropping a reference holds its coefficient at 0, a linear constraint in any basis.
            A = equations.basis(unit_columns(size, own[block][references]), total=0.0)
            U = blas.cholesky_solve(equations.factor, A.copy())
            V[:, references] -= U * (U * F[:, references]).sum(axis=0) / (U * A).sum(axis=0)
        residuals = Z[block] - blas.product(equations.cross, V).T
        Z[block] -= _over(residuals, 1 - copies[block] * (F * V).sum(axis=0))
    return training.first_stage(regression.matrix.points, equations.folded()), Z[group]


def _over(residuals: Floats, divisors: Floats) -> Floats:
    """A divisor is 0 where the other rows say nothing about a row, as under a singular distance."""
    return residuals / np.where(divisors == 0, np.inf, divisors)[:, None]
