"""The members' predictions, averaged with the shares that make the held-out error least."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from mlm_numba.arrays import Floats, Ints
from mlm_numba.blending.intervals import Intervals
from mlm_numba.blending.leaf_fit import fit_leaves
from mlm_numba.blending.leaf_model import LeafModel
from mlm_numba.blending.reference_fit import fit_references
from mlm_numba.distances.distance import Distance
from mlm_numba.readouts.leave_one_out import NEEDS_ALL_ROWS
from mlm_numba.regression.distance_regression import reference_rows
from mlm_numba.regression.references import wanted_count
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import UNLIMITED, blas_threads, blocks, built_once, map_blocks
from mlm_numba.tuning.members import Tuned, rare_columns
from mlm_numba.tuning.points import Points, as_evidence
from mlm_numba.tuning.tuner import Member

DOUBT = 20  # so many rows' worth of evidence for equal shares
QUERY_CELLS = 2**21  # embedded at a time
FEW_QUERIES = 32  # on which limiting BLAS would outlast the work


@dataclass(frozen=True, eq=False)
class Blend:
    model: LeafModel
    members: list[Member]
    shares: Floats  # (members, L)
    points: Points
    held_out: Floats  # (points, L), each point's prediction without its group
    plain: Distance  # the plain member's, which may have no share

    @classmethod
    def fit(cls, training: TrainingSet, points: Points, tuned: Tuned, real: bool) -> "Blend":
        members = list(tuned.members)
        if _has_fewer_references(training):
            model, held_out = fit_references(training, points, members, reference_rows(training, 0))
        else:
            model, held_out = fit_leaves(training, points, tuned)
        for m, member in enumerate(members):
            if member.logarithm:
                logarithm = member.logarithm.unbiased(held_out[m], points.Y, points.weights)
                members[m] = replace(member, logarithm=logarithm)
                held_out[m] = logarithm.undo(held_out[m])

        errors = (held_out - points.Y) * np.sqrt(as_evidence(points.weights))[:, None]
        shares = np.empty((len(members), points.Y.shape[1]))
        for columns in _sharing(points, real):
            shares[:, columns] = best_shares(errors[:, :, columns])[:, None]
        kept = np.flatnonzero(shares.any(axis=1))
        blended = np.einsum("ml,mnl->nl", shares, held_out)
        blended[np.isnan(points.Y)] = np.nan
        return cls(
            model.of_members(kept), [members[m] for m in kept], shares[kept], points, blended,
            members[0].distance,
        )  # fmt: skip

    @property
    def targets(self) -> Ints:
        return self.model.training.targets

    def predict(self, X: np.ndarray, n_threads: int) -> Floats:
        """In scaled units, (n, L)."""
        features, y = self.model.training.features, np.empty((len(X), len(self.targets)))
        for rows in blocks(len(X), QUERY_CELLS // (len(features) + y.shape[1])):
            # Threads that BLAS woke for the embedding would spin against ours.
            with blas_threads(1) if len(X) > FEW_QUERIES else UNLIMITED:
                y[rows] = self.from_features(features(X[rows]), n_threads)
        return y

    def from_features(self, features: Floats, n_threads: int = 1) -> Floats:
        y, each = np.zeros((len(features), len(self.targets))), self.model(features, n_threads)
        for member, shares, predicted in zip(self.members, self.shares, each, strict=True):
            y += shares * (member.logarithm.undo(predicted) if member.logarithm else predicted)
        return y

    def leave_one_out(self) -> Floats:
        """`held_out` for each row of the training set."""
        training = self.model.training
        if len(self.points) < 2 or _has_fewer_references(training):
            raise ValueError(NEEDS_ALL_ROWS)
        return np.where(np.isnan(training.Y), np.nan, self.held_out[self.points.point_of])

    def half_widths(self, X: np.ndarray, y: Floats, coverage: float, n_threads: int) -> Floats:
        """Of the intervals around the predictions y, (n, L)."""
        intervals, widths = self._intervals, np.empty(y.shape)

        def work(rows: slice) -> None:
            features = self.model.training.features(X[rows])
            widths[rows] = intervals.half_widths(features, y[rows], coverage)

        map_blocks(work, blocks(len(X), 128), n_threads if len(X) > 128 else 1)
        return widths

    @built_once
    def _intervals(self) -> Intervals:
        """They cost a tuning for each target, so they wait until one is asked for."""
        optimism = np.array([member.optimism for member in self.members]) @ self.shares
        with blas_threads(1):
            return Intervals.fit(
                self.model.training, self.from_features, self.plain, self.points, self.held_out,
                optimism / len(optimism),
            )  # fmt: skip


def _sharing(points: Points, real: bool) -> list[Ints]:
    """Each real target has its own shares. Rare classes have theirs in common, as do the others."""
    columns = np.arange(points.Y.shape[1])
    if real:
        return list(columns[:, None])
    rare = rare_columns(points)
    return [some for some in (rare, np.delete(columns, rare)) if len(some)]


def best_shares(errors: Floats) -> Floats:
    """Shares that sum to 1, for errors (members, points, targets) that may be NaN."""
    n_points = np.count_nonzero(~np.isnan(errors).all(axis=(0, 2)))
    errors = errors.reshape(len(errors), -1)
    errors = errors[:, ~np.isnan(errors).any(axis=0)]
    if not errors.any():
        return np.full(len(errors), 1 / len(errors))
    errors = errors / abs(errors).max()
    products = errors @ errors.T
    products += np.diag(products.diagonal() * DOUBT / n_points + 1e-30)
    # Least squares with a row that asks for a sum of 1 has the same solution, up to a factor.
    root = np.linalg.cholesky(products / products.diagonal().min()).T
    shares = nnls(np.vstack([root, np.ones(len(root))]), np.r_[np.zeros(len(root)), 1])[0]
    return shares / shares.sum()


def _has_fewer_references(training: TrainingSet) -> bool:
    """Only if the user has asked for that: leaves let every row of any table be one."""
    settings, n_rows = training.settings, len(training.X)
    is_asked = settings.n_references != "auto" or isinstance(settings.selector, np.ndarray)
    return is_asked and wanted_count(settings, n_rows) < n_rows
