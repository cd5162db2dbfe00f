"""The training rows on which an initialiser that learns is fitted, whenever it is first used."""

import copy
import inspect
from dataclasses import dataclass, replace

import numpy as np

from mlm_numba.arrays import Floats, Ints, read_only
from mlm_numba.parts import Part
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.runtime.threads import built_once

LEAST_ROWS = 2_000
ROWS_PER_REFERENCE = 10  # so that they stay small beside the model


@dataclass(frozen=True, eq=False)
class Examples:
    X: Floats  # as numbers, unscaled
    Y: Floats  # scaled, like the references

    @classmethod
    def of(cls, training: TrainingSet, reference_rows: Ints) -> "Examples":
        n, most = len(training.X), max(LEAST_ROWS, ROWS_PER_REFERENCE * len(reference_rows))
        rows = np.sort(np.random.default_rng(0).choice(n, most, False)) if n > most else slice(None)
        X, Y = training.X[rows], training.filled_targets[rows]
        return cls(np.array(X, np.float64, order="C"), np.array(Y))

    def fitted(self, part: Part) -> Part:
        if not len(self.X):
            raise ValueError(
                f"The initializer {part.name!r} learns from training rows, which models of version "
                "0.1.0 did not keep: fit the model again."
            )
        return self._learners.setdefault(part, _Learner(self, part)).fitted

    @built_once
    def _learners(self) -> dict[Part, "_Learner"]:
        return {}


NO_EXAMPLES = Examples(np.empty((0, 0)), np.empty((0, 0)))


@dataclass(eq=False)
class _Learner:
    examples: Examples
    part: Part

    @built_once
    def fitted(self) -> Part:
        part, is_class = self.part, inspect.isclass(self.part.function)
        learner = part() if is_class else copy.deepcopy(part.function)
        part.run(learner.fit, read_only(self.examples.X), read_only(self.examples.Y))
        return replace(
            part, function=learner, options={} if is_class else part.options, fitted=True
        )
