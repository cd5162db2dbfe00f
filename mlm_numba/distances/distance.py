"""A fitted distance: D(a, b) = metric(v · a, v · b)^p, for input weights v and an exponent p."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mlm_numba.arrays import Floats, read_only
from mlm_numba.parts import NamedCode, Part, Pickled
from mlm_numba.powers import raise_to
from mlm_numba.runtime.stages import stage


@dataclass(frozen=True, eq=False)
class FunctionMetric:
    """A plain f(A, B), in the form of a distance that learns."""

    pairwise: Callable[[Floats, Floats], Any]

    def fit(self, X: Floats) -> None:
        pass

    def embed(self, X: Floats) -> Floats:
        return X


@dataclass(frozen=True, eq=False)
class Distance(NamedCode):
    metric: Any  # has fit, embed and pairwise
    checked: bool
    weights: Floats  # one per feature
    exponent: float = 1.0

    @classmethod
    def fit(cls, part: Part, features: Floats, weights: Floats | None = None) -> "Distance":
        if not hasattr(part.function, "pairwise"):
            metric = FunctionMetric(partial(part.function, **part.options))
        else:
            metric = part() if inspect.isclass(part.function) else copy.deepcopy(part.function)
        with stage("embedding"):
            part.run(metric.fit, features if weights is None else features * weights)
        weights = np.ones(features.shape[1]) if weights is None else weights
        distance = cls(part.kind, part.name, metric, part.checked, weights)
        if part.checked:
            some = distance.embed(features[:8])
            matrix = distance.pairwise(some, some)
            if abs(matrix - matrix.T).max() > 1e-6 * matrix.max():
                raise part.broken("is not symmetric")
        return distance

    @cached_property
    def _is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def embed(self, features: Floats) -> Floats:
        """A point per row: its coordinates, then any columns that the metric needs."""
        with stage("embedding"):
            weighted = features * self.weights if self._is_weighted else features
            points = self.numbers(self.run(self.metric.embed, weighted))
        if points.ndim != 2 or len(points) != len(features):
            raise self.broken(f"embedded {len(features)} rows as shape {points.shape}")
        return points

    def pairwise(self, A: Floats, B: Floats) -> Floats:
        """A new (len(A), len(B)) array, which the caller may overwrite."""
        if not A.shape[1]:
            return np.zeros((len(A), len(B)))
        with stage("distances"):
            out = self.numbers(self.run(self.metric.pairwise, read_only(A), read_only(B)))
            if out.shape != (len(A), len(B)):
                raise self.broken(f"returned shape {out.shape} for {len(A)} and {len(B)} rows")
            if self.checked and out.size and not 0 <= out.min() <= out.max() < np.inf:
                raise self.broken("returned NaN, infinity or a negative number")
            if self.exponent != 1:
                raise_to(out, self.exponent)
            return out

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker: the metric may be a lambda, or a class from a notebook cell."""
        return _with_metric, (Pickled(self.metric), vars(self) | {"metric": None})

    def __deepcopy__(self, memo: object) -> "Distance":
        return self

    def raised(self, exponent: float) -> "Distance":
        return replace(self, exponent=exponent)

    def reweighted(self, weights: Floats, part: Part, features: Floats) -> "Distance":
        """With other weights. A metric that has no `rescaled` is fitted again, on `features`."""
        if not hasattr(self.metric, "rescaled"):
            return Distance.fit(part, features, weights).raised(self.exponent)
        metric = self.run(self.metric.rescaled, weights / self.weights)
        return replace(self, metric=metric, weights=weights)


def _with_metric(metric: Any, state: dict[str, Any]) -> Distance:
    distance = object.__new__(Distance)
    vars(distance).update(state, metric=Pickled.content(metric))
    return distance
