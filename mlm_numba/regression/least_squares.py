"""Least squares on the distances to K references, accumulated over blocks of rows.

The normal equations square the condition number of Dx, which is too much when references lie
close together, as on one- and two-dimensional inputs. Then the sums are taken again over
Dx D⁻¹, where D holds the distances among the references. That spans the same space and contains
an identity matrix, so it is well conditioned.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.linalg.lapack import dpocon
from tqdm import tqdm

from mlm_numba.arrays import Floats, Ints
from mlm_numba.regression.inputs import InputSpace, Rows
from mlm_numba.regression.interpolation import Interpolant, Square
from mlm_numba.regression.responses import Response
from mlm_numba.regression.scaling import Scaling
from mlm_numba.runtime import blas
from mlm_numba.runtime.stages import stage
from mlm_numba.runtime.threads import blocks

SLAB_ROWS = 2**16  # rows in one of joblib's tasks; fixed, so that every back end adds alike
BLOCK_ROWS = 1024
LEAST_RCOND = 1e-13


class Linear(NamedTuple):
    """Maps distances (K, n) to coefficients · distances + intercept."""

    coefficients: Floats
    intercept: Floats  # a column

    def __call__(self, distances: Floats) -> Floats:
        out = blas.product(self.coefficients, distances)
        return np.add(out, self.intercept, out=out) if self.intercept.any() else out

    def select(self, rows: slice) -> "Linear":
        return Linear(self.coefficients[rows], self.intercept[rows])


class NormalEquations(NamedTuple):
    """Maps distances (K, n) to Zᵀ F (FᵀF + penalty)⁻¹ f, for features F and f of the distances."""

    basis: Interpolant | None  # None where the distances are the features
    factor: Floats
    cross: Floats  # Zᵀ F, or F itself for weights on the training rows

    def __call__(self, distances: Floats) -> Floats:
        features = distances if self.basis is None else self.basis(distances)
        return blas.product(self.cross, blas.cholesky_solve(self.factor, features))

    def solved(self) -> Linear:
        """The same map as one matrix, which overwrites `cross`."""
        linear = Linear(self.cross, np.zeros((len(self.cross), 1)))
        for rows in blocks(len(self.cross), BLOCK_ROWS):
            columns = blas.cholesky_solve(self.factor, self.cross[rows].T.copy())
            if self.basis is None:
                linear.coefficients[rows] = columns.T
            else:
                linear.coefficients[rows], linear.intercept[rows] = fold(self.basis, columns)
        return linear


def fold(basis: Interpolant, values: Floats) -> Linear:
    """d ↦ valuesᵀ basis(d) as one matrix, which the symmetry of D allows. Overwrites `values`."""
    intercept = values.T @ basis(np.zeros((len(values), 1)))
    return Linear(basis(values, total=0.0).T.copy(), intercept)


class Design(NamedTuple):
    """What a worker needs to turn a slab of the table into sums."""

    space: InputSpace
    references: Floats
    basis: Interpolant | None
    responses: Sequence[Response] | None  # None keeps the features themselves
    targets: Scaling


def least_squares(
    rows: Rows,
    Y: np.ndarray,
    targets: Scaling,
    chosen: Ints,
    square: Square,
    responses: Sequence[Response] | None,
    alpha: float,
    smoothing: float | None,
    verbose: bool,
) -> NormalEquations:
    """Regress `responses` on the distances to the square's points, which are the rows `chosen`."""
    design = Design(rows.space, square.points, None, responses, targets)
    ridge = alpha / square.counts  # equal columns share their coefficient, and so its penalty
    if smoothing is None:
        gram, cross = _accumulate(design, rows.X, Y, chosen, square.group, verbose)
        gram[np.diag_indices_from(gram)] += ridge
        if _factorise(gram) > LEAST_RCOND:
            return NormalEquations(None, gram, cross)
        del gram, cross
    basis = Interpolant(square, None if smoothing is None else 0.0)  # 0.0 adds the intercept
    gram, cross = _accumulate(
        design._replace(basis=basis), rows.X, Y, chosen, square.group, verbose
    )
    if smoothing is not None:
        gram -= smoothing * basis(np.eye(len(gram)), total=0.0)  # the fitted function's roughness
    elif alpha:
        blas.add_gram(gram, basis(np.diag(np.sqrt(ridge)), total=0.0).T.copy())
    if basis.inverse is not None:  # a singular D leaves directions that no row reaches
        gram[np.diag_indices_from(gram)] += 1e-10
    if not _factorise(gram):
        raise rows.space.distance.broken("gave a regression with no least-squares solution")
    return NormalEquations(basis, gram, cross)


def _factorise(gram: Floats) -> float:
    """Factorise in place, and estimate the reciprocal condition number; 0 on failure."""
    with stage("factorisation"):
        norm = gram.trace()  # close to the largest eigenvalue, since distances are all positive
        return dpocon(gram.T, norm)[0] if blas.cholesky(gram) else 0.0


def _accumulate(
    design: Design, X: np.ndarray, Y: np.ndarray, chosen: Ints, group: Ints, verbose: bool
) -> tuple[Floats, Floats]:
    """FᵀF and ZᵀF. The slabs go to joblib, which runs them here unless told of a back end."""
    most = len(X) if design.responses is None else max(SLAB_ROWS, 32 * len(chosen))
    slabs = blocks(len(X), most)
    with tqdm(total=len(X), unit="row", unit_scale=True, desc="fit", disable=not verbose) as bar:
        if len(slabs) == 1:
            return _slab_sums(design, X, Y, chosen, group, bar)
        tasks = (delayed(_slab_sums)(design, X[s], Y[s], chosen - s.start, group) for s in slabs)
        sums = iter(Parallel(return_as="generator", batch_size=1)(tasks))
        gram, cross = next(sums)
        bar.update(slabs[0].stop)
        for slab in slabs[1:]:
            more_gram, more_cross = next(sums)
            gram += more_gram
            cross += more_cross
            del more_gram, more_cross
            bar.update(slab.stop - slab.start)
        next(sums, None)
    return gram, cross


def _slab_sums(
    design: Design, X: np.ndarray, Y: np.ndarray, chosen: Ints, group: Ints, bar: tqdm | None = None
) -> tuple[Floats, Floats]:
    space, references, basis, responses, targets = design
    offsets = [len(X)] if responses is None else np.cumsum([0, *(r.size for r in responses)])
    gram = np.zeros((len(references), len(references)))
    cross = np.zeros((offsets[-1], len(references)))
    for rows in blocks(len(X), max(BLOCK_ROWS, 2**20 // (len(references) + X.shape[1]))):
        features = space.pairwise(space.embed(X[rows]), references)
        own = (rows.start <= chosen) & (chosen < rows.stop)
        features[chosen[own] - rows.start, group[own]] = 0  # a row's distance to itself
        with stage("factorisation"):
            if basis is not None:
                features = basis(features.T.copy()).T.copy()
            blas.add_gram(gram, features)
            if responses is None:
                cross[rows] = features
            for response, top in zip(responses or (), offsets, strict=False):
                response.add(cross[top : top + response.size], targets.apply(Y[rows]), features)
        if bar is not None:
            bar.update(len(features))
    return gram, cross
