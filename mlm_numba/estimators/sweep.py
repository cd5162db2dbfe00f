"""Fit one model for many numbers of references, sharing the work."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace

from numpy.typing import ArrayLike
from sklearn.base import clone

from mlm_numba.estimators.regressor import MLMRegressor
from mlm_numba.readouts.fitting import from_weights
from mlm_numba.readouts.joint import WeightedOutputDistances
from mlm_numba.regression.fewer_references import Identity, NormalEquations
from mlm_numba.regression.references import check_references, count_of

NESTED = ("auto", "maximin", "random")  # selectors whose smaller sets begin their larger ones


def sweep_references(
    model: MLMRegressor,
    X: ArrayLike,
    y: ArrayLike,
    n_references: Iterable[int | float],
    sample_weight: ArrayLike | None = None,
) -> Iterator[tuple[int | float, MLMRegressor]]:
    """Yield each count or share with `model` fitted for it, from the most references down.

    With nested references, the Cholesky factor for fewer is a corner of the one for more, so most
    of these models cost nothing to fit. The others are fitted as usual.
    """
    n_rows, larger = len(X), None  # type: ignore[arg-type]
    wanted = list(n_references)
    for each in wanted:
        check_references(each, None, n_rows)
    nested = (
        type(model) is MLMRegressor and isinstance(model.selector, str) and model.selector in NESTED
    )
    # A subclass's fit may take no weights.
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
    for each in sorted(wanted, key=lambda each: -count_of(each, n_rows)):
        smaller = larger and nested and not model.alpha and _cut(larger, each, n_rows)
        larger = smaller or clone(model).set_params(n_references=each).fit(X, y, **weighted)
        yield each, larger


def _cut(model: MLMRegressor, n_references: int | float, n_rows: int) -> MLMRegressor | None:
    """The model of the first references, if it is a corner of this one."""
    if model._deferred:
        return None
    joint, count = model._joint, count_of(n_references, n_rows)
    first_stage, delta = joint.first_stage, joint.first_stage.regression
    if not (
        len(model._per_target) == 1
        and isinstance(delta, WeightedOutputDistances)
        and isinstance(delta.weights, NormalEquations)
        and isinstance(delta.weights.basis, Identity)
        and joint.n_weights == n_rows
        and len(first_stage.points) == len(joint.references.rows)
    ):
        return None
    readouts = from_weights(
        replace(
            first_stage, points=first_stage.points[:count], regression=delta.weights.of_first(count)
        ),
        delta.rows,
        model._per_target[0].targets,
        joint.references.select(slice(count)),
    )
    smaller = copy.copy(model).set_params(n_references=n_references)
    smaller._adopt(readouts.joint, readouts.per_target)
    return smaller
