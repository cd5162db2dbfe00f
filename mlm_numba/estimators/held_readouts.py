"""How a regressor holds its joint and per-target readouts: built, or to be built on first use."""

from collections.abc import Iterable

from mlm_numba.arrays import Floats, Ints
from mlm_numba.estimators.real_targets import BaseRegressor
from mlm_numba.readouts.deferred import DeferredReadouts
from mlm_numba.readouts.examples import Examples
from mlm_numba.readouts.joint import JointReadout
from mlm_numba.readouts.per_target import PerTargetReadout
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import thread_count


class HoldsReadouts(BaseRegressor):
    """`_joint` is there unless `_deferred` is. `_per_target`, if not empty, comes before it."""

    _joint: JointReadout
    _per_target: list[PerTargetReadout]
    _deferred: DeferredReadouts | None = None

    def _fit_readouts(self, joint: TrainingSet, per_target: Iterable[TrainingSet]) -> None:
        """A target that is in several of the sets `per_target` is predicted by the last."""
        readouts = DeferredReadouts(joint, list(per_target))
        self._adopt(readouts.joint, readouts.per_target)
        self._examples = Examples.of(joint, self.reference_indices_)

    def _adopt(self, joint: JointReadout, per_target: list[PerTargetReadout]) -> None:
        self._joint, self._per_target, self._deferred = joint, per_target, None
        self._show_references(joint.references.values, joint.references.rows)

    def _defer_readouts(
        self, joint: TrainingSet, per_target: Iterable[TrainingSet]
    ) -> DeferredReadouts:
        """Like `_fit_readouts`, but the model keeps only the training sets."""
        deferred = DeferredReadouts.to_keep(joint, per_target)
        self.__dict__.pop("_joint", None)  # of an earlier fit
        self._per_target, self._deferred = [], deferred
        self._show_references(joint.filled_targets[deferred.chosen], joint.rows[deferred.chosen])
        self._examples = Examples.of(joint, self.reference_indices_)
        return deferred

    def _show_references(self, values: Floats, rows: Ints) -> None:
        self.references_, self.reference_indices_ = values, rows
        self.n_iter_ = 1  # scikit-learn asks for it; the fit is direct, and only solves iterate

    def _joint_readout(self) -> JointReadout:
        return self._deferred.joint if self._deferred else self._joint

    def _per_target_readouts(self) -> list[PerTargetReadout]:
        if self._deferred and not self._per_target:
            return self._deferred.per_target
        return self._per_target

    def _joint_threads(self, n_queries: int) -> int:
        return thread_count(self.n_jobs) if self._joint_readout().is_worth_threads(n_queries) else 1

    def _per_target_blocks(self, n_queries: int) -> tuple[int, int]:
        """The queries in a block, and the threads. It builds no joint readout to find them."""
        if not self._deferred:
            return self._joint.block_height(), self._joint_threads(n_queries)
        height = self._per_target_readouts()[0].first_stage.block_height
        return height, thread_count(self.n_jobs) if n_queries > height else 1
