"""The distance regression by normal equations, summed over blocks of rows.

For a response Z and the design F = Dx, the coefficients are ZᵀF (FᵀF + αI)⁻¹. FᵀF squares the
condition number of Dx, which is too much when references lie close together, as on one- and
two-dimensional inputs. Then the sums are taken again over F = Dx D⁻¹, where D holds the distances
among the references. That spans the same space and contains an identity matrix, so it is well
conditioned.

Under sample weights W, the sums are ZᵀWF and FᵀWF.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve
from scipy.linalg.lapack import dpocon
from tqdm import tqdm

from mlm_numba.arrays import Floats, Ints, floats, take
from mlm_numba.regression.distance_matrix import DistanceMatrix
from mlm_numba.regression.first_stage import Coefficients, FirstStage
from mlm_numba.regression.inverse import Inverse, PseudoInverse, invert
from mlm_numba.regression.responses import DenseResponse, WeightedValues
from mlm_numba.regression.rows import Rows
from mlm_numba.regression.target_gaps import unit_columns
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime import blas
from mlm_numba.runtime.stages import stage
from mlm_numba.runtime.tasks import map_tasks
from mlm_numba.runtime.threads import blocks

SLAB_ROWS = 2**16  # rows in one of joblib's tasks; fixed, so that every back end adds alike
BLOCK_ROWS = 1024
LEAST_RCOND = 1e-13
TRACE = 1e-10  # of a typical distance


@dataclass(frozen=True, eq=False)
class Identity(Inverse):
    """The basis in which the design is Dx itself."""

    def __call__(self, distances: Floats, total: float = 1.0) -> Floats:
        return distances


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """Maps a query's distances d to cross (FᵀF + penalty)⁻¹ f, where f = basis(d)."""

    basis: Inverse
    factor: Floats
    cross: Floats  # ZᵀF, or F itself for weights on the training rows

    def __call__(self, distances: Floats) -> Floats:
        return blas.product(self.cross, blas.cholesky_solve(self.factor, self.basis(distances)))

    def folded(self) -> Coefficients:
        """The same map as one matrix, which overwrites `cross`."""
        intercept = np.zeros((len(self.cross), 1))
        for rows in blocks(len(self.cross), BLOCK_ROWS):
            block = self.basis.fold(blas.cholesky_solve(self.factor, self.cross[rows].T.copy()))
            self.cross[rows], intercept[rows] = block.matrix, block.intercept
        return Coefficients(self.cross, intercept)

    def of_first(self, count: int) -> "NormalEquations":
        """For the first references alone. In the identity basis, that is a corner of this."""
        return replace(self, factor=self.factor[:count, :count], cross=self.cross[:, :count])


class FewerReferences:
    def __init__(self, training: TrainingSet, rows: Rows, chosen: Ints) -> None:
        self.training, self.chosen = training, chosen
        self.matrix = DistanceMatrix(training.distance, rows[chosen], rows.n_threads, merge=True)
        self.point_of = self.matrix.row_of

    def weights(self) -> tuple[FirstStage, WeightedValues]:
        """Weights on the training rows, for which the model keeps F: N K numbers."""
        Y = self.training.filled_targets
        first_stage = self.training.first_stage(self.matrix.points, self.equations((), Y))
        return first_stage, WeightedValues.shared(Y, np.arange(len(Y)))

    def response_to(self, first_stage: FirstStage, rows: Ints) -> Floats:
        """Columns of the R in `target_gaps.py`."""
        return unit_columns(len(self.training.X), rows) - first_stage(self.training.X[rows])

    def fold(self, response: DenseResponse) -> FirstStage:
        """Coefficients that give the weighted sum of the response's rows at once."""
        Y = self.training.Y
        return self.fold_each([response], np.nan_to_num(Y) if Y.dtype.kind == "f" else Y)[0]

    def fold_each(self, responses: Sequence[DenseResponse], Y: np.ndarray) -> list[FirstStage]:
        """`fold` for several responses, in one pass over Y, which has stand-ins in its gaps."""
        equations = self.filled_equations(responses, Y)
        with stage("factorisation"):
            coefficients = equations.folded()
        return [
            self.training.first_stage(self.matrix.points, coefficients.select(outputs))
            for outputs in _stacked(responses)
        ]

    def filled_equations(
        self, responses: Sequence[DenseResponse], Y: np.ndarray
    ) -> NormalEquations:
        """`equations`, in which the stand-ins for the targets' gaps have no effect."""
        equations = self.equations(responses, Y)
        with stage("factorisation"):
            self._fill_gaps(equations, responses, Y)
        return equations

    def design(self, basis: Inverse, rows: Ints) -> Floats:
        """These rows of F, just as the sums saw them."""
        training, place = self.training, np.full(len(self.training.X), -1)
        place[rows] = np.arange(len(rows))
        design, X, Y = training.first_stage(self.matrix.points, basis), training.X, training.Y
        slab = _Slab(design, (), X[rows], Y[rows], None, place[self.chosen], self.point_of)
        return slab.design_rows(slice(0, len(rows)))

    def _fill_gaps(
        self, equations: NormalEquations, responses: Sequence[DenseResponse], Y: np.ndarray
    ) -> None:
        """In ZᵀF, move the rows that lack a target to what the other rows predict for them."""
        training = self.training
        if not len(incomplete := training.incomplete_rows):
            return
        all_F = training.first_stage(self.matrix.points, equations.basis)(training.X[incomplete])
        all_V = blas.cholesky_solve(equations.factor, all_F.copy())
        for gaps in (gaps for gaps in training.gaps if len(gaps.rows)):
            own = np.searchsorted(incomplete, gaps.rows)
            F, V = all_F[:, own].T, all_V.take(own, axis=1)
            F = _weighted(F, take(training.weights, gaps.rows))
            pull = floats(solve(np.eye(len(F)) - blas.product(floats(F), V), F))
            for response, outputs in zip(responses, _stacked(responses), strict=True):
                for column in gaps.columns:
                    some, Z = response.of_target(column, Y[gaps.rows, column])
                    cross = equations.cross[outputs][some]
                    cross -= blas.product(Z - blas.product(cross, V), pull)

    def equations(self, responses: Sequence[DenseResponse], Y: np.ndarray) -> NormalEquations:
        """The sums over all rows, factorised."""
        alpha, smoothing = self.training.settings.alpha, self.training.smoothing
        copies = np.bincount(self.point_of, self.training.reference_weights(self.chosen))
        ridge = alpha / copies  # equal columns share their coefficient, and its penalty
        if smoothing is None:
            gram, cross = self._sums(Identity(), responses, Y)
            gram[np.diag_indices_from(gram)] += ridge
            if _factorise(gram) > LEAST_RCOND:
                return NormalEquations(Identity(), gram, cross)
            del gram, cross
        # Any smoothing adds the intercept. A trace of it copes with a smooth distance's singular D.
        trace = TRACE * self.matrix.to_anchor.mean()
        basis = invert(self.matrix, None if smoothing is None else trace)
        gram, cross = self._sums(basis, responses, Y)
        if smoothing is not None:
            gram -= smoothing * basis(np.eye(len(gram)), total=0.0)  # the function's roughness
        elif alpha:
            blas.add_gram(gram, basis(np.diag(np.sqrt(ridge)), total=0.0).T.copy())
        if isinstance(basis, PseudoInverse):  # a singular D leaves directions that no row reaches
            gram[np.diag_indices_from(gram)] += 1e-10
        if not _factorise(gram):
            raise self.training.distance.broken("gave a regression with no least-squares solution")
        return NormalEquations(basis, gram, cross)

    def _sums(
        self, basis: Inverse, responses: Sequence[DenseResponse], Y: np.ndarray
    ) -> tuple[Floats, Floats]:
        """FᵀF and ZᵀF. The slabs go to joblib, which runs them here unless told of a back end."""
        training, X = self.training, self.training.X
        design = training.first_stage(self.matrix.points, basis)

        def slab(rows: slice) -> _Slab:
            chosen, weights = self.chosen - rows.start, take(training.weights, rows)
            return _Slab(design, responses, X[rows], Y[rows], weights, chosen, self.point_of)

        slabs = blocks(len(X), max(SLAB_ROWS, 32 * len(self.chosen)) if responses else len(X))
        quiet = not training.settings.verbose
        with tqdm(total=len(X), unit="row", unit_scale=True, desc="fit", disable=quiet) as bar:
            if len(slabs) == 1:
                return _slab_sums(slab(slabs[0]), bar)
            gram, cross = _zero_sums(len(design.points), _stacked(responses)[-1].stop)
            for more_gram, more_cross in map_tasks(_slab_sums, map(slab, slabs)):
                gram += more_gram
                cross += more_cross
                del more_gram, more_cross
                bar.update(min(slabs[-1].stop - slabs[-1].start, len(X) - bar.n))
        return gram, cross


@dataclass(frozen=True, eq=False)
class _Slab:
    """What a worker needs to turn some rows of the table into sums."""

    design: FirstStage  # its regression is the basis
    responses: Sequence[DenseResponse]  # with none, F itself takes the place of ZᵀF
    X: np.ndarray
    Y: np.ndarray
    weights: Floats | None
    chosen: Ints  # the references' rows, counted from the slab's first
    column_of: Ints  # and their columns of Dx

    def design_rows(self, rows: slice) -> Floats:
        distance, basis = self.design.distance, self.design.regression
        points = distance.embed(self.design.features(self.X[rows]))
        Dx = distance.pairwise(points, self.design.points)
        own = (rows.start <= self.chosen) & (self.chosen < rows.stop)
        Dx[self.chosen[own] - rows.start, self.column_of[own]] = 0  # a row's distance to itself
        with stage("factorisation"):
            return Dx if isinstance(basis, Identity) else basis(Dx.T.copy()).T.copy()


def _slab_sums(slab: _Slab, bar: tqdm | None = None) -> tuple[Floats, Floats]:
    size, outputs = len(slab.design.points), _stacked(slab.responses)
    gram, cross = _zero_sums(size, outputs[-1].stop if outputs else len(slab.X))
    for rows in blocks(len(slab.X), max(BLOCK_ROWS, 2**20 // (size + slab.design.points.shape[1]))):
        F, weights = slab.design_rows(rows), take(slab.weights, rows)
        with stage("factorisation"):
            blas.add_gram(gram, F if weights is None else _weighted(F, np.sqrt(weights)))
            F = _weighted(F, weights)
            if not outputs:
                cross[rows] = F
            for response, own in zip(slab.responses, outputs, strict=True):
                response.add(cross[own], slab.Y[rows], F)
        if bar is not None:
            bar.update(len(F))
    return gram, cross


def _weighted(F: Floats, weights: Floats | None) -> Floats:
    return F if weights is None else F * weights[:, None]


def _zero_sums(n_references: int, n_outputs: int) -> tuple[Floats, Floats]:
    return np.zeros((n_references, n_references)), np.zeros((n_outputs, n_references))


def _stacked(responses: Sequence[DenseResponse]) -> list[slice]:
    """Each response's rows of ZᵀF."""
    ends = np.cumsum([response.size for response in responses], dtype=int)
    return [slice(end - each.size, end) for each, end in zip(responses, ends, strict=True)]


def _factorise(gram: Floats) -> float:
    """Factorise in place, and estimate the reciprocal condition number; 0 on failure."""
    with stage("factorisation"):
        norm = gram.trace()  # close to the largest eigenvalue, since distances are all positive
        return dpocon(gram.T, norm)[0] if blas.cholesky(gram) else 0.0
