"""Fit one model for many numbers of references, sharing the work."""

import copy
from collections.abc import Iterable, Iterator

from numpy.typing import ArrayLike
from sklearn.base import clone

from mlm_numba.estimators.regressor import MLMRegressor
from mlm_numba.estimators.training import Group
from mlm_numba.regression.plan import check_references, count_of

NESTED = ("maximin", "random")  # selectors whose smaller sets begin their larger ones


def sweep_references(
    model: MLMRegressor, X: ArrayLike, y: ArrayLike, n_references: Iterable[int | float]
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
    for each in sorted(wanted, key=lambda each: -count_of(each, n_rows)):
        smaller = larger and nested and not model.alpha and _cut(larger, each, n_rows)
        larger = smaller or clone(model).set_params(n_references=each).fit(X, y)
        yield each, larger


def _cut(model: MLMRegressor, n_references: int | float, n_rows: int) -> MLMRegressor | None:
    group, count = model._joint, count_of(n_references, n_rows)
    whole = model._groups == [group] and len(group.machine.shares) == n_rows
    machine = group.machine.truncated(count) if whole else None
    if machine is None:
        return None
    smaller = copy.copy(model).set_params(n_references=n_references)
    cut = Group(machine, group.columns, group.reference_indices[:count])
    smaller._adopt(cut, [cut])
    return smaller
