"""Run every start to its end, keep the best, and sum the work."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.solving import status
from mlm_numba.solving.dense_block import every_start
from mlm_numba.solving.driver import UNTRACED
from mlm_numba.solving.method import GIVEN_START, Method
from mlm_numba.solving.queries import Block
from mlm_numba.solving.results import Result

Solve = Callable[[Block, Method, Result], Any]


def solve_from_every_start(solve: Solve, block: Block, method: Method, out: Result) -> Any:
    """Also sets `out.ends`. A trace follows the start that wins."""
    starts, single = every_start(block, method), method._replace(initializers=(GIVEN_START,))
    (n, _, n_targets), rows, ends = starts.shape, np.arange(len(starts)), []
    if block.weights is None and method.objective.is_j:
        _ = block.reduced  # once, for all the starts
    for y in starts.swapaxes(0, 1):
        absent = np.isnan(y[:, 0])  # with gaps, some queries may have fewer starts
        ends.append(end := Result.empty(n, n_targets, method))
        solve(block.starting_at(np.nan_to_num(y), UNTRACED), single, end)
        _blank(end, absent)
    out.ends = ends
    costs = np.array([end.cost for end in ends])
    best = np.where(np.isnan(costs), np.inf, costs).argmin(axis=0)
    traced = None
    if len(block.traced):
        traced = solve(
            block.starting_at(np.nan_to_num(starts[rows, best]), block.traced), single, out
        )
    for whole, *each in zip(out.arrays, *(end.arrays for end in ends), strict=True):
        whole[:] = np.array(each)[best, rows]
    out.n_iter[:] = sum(end.n_iter for end in ends)
    out.n_evals[:] = sum(end.n_evals for end in ends)
    return traced


def join_ends(blocks: list[tuple[slice, list[Result]]], result: Result, method: Method) -> None:
    """Give `result` the ends of all its blocks."""
    n, n_targets = result.y.shape
    for number in range(max((len(ends) for _, ends in blocks), default=0)):
        result.ends.append(whole := Result.empty(n, n_targets, method))
        _blank(whole, np.ones(n, bool))
        for rows, ends in blocks:
            if number < len(ends):
                for target, source in zip(whole.arrays, ends[number].arrays, strict=True):
                    target[rows] = source


def _blank(end: Result, rows: np.ndarray) -> None:
    blanks: dict[str, float | Floats] = {"y": np.nan, "cost": np.nan, "cost_unit": np.nan}
    for name, value in (blanks | {"n_iter": 0, "n_evals": 0, "ambiguous": False}).items():
        getattr(end, name)[rows] = value
    end.codes[rows] = status.NON_FINITE
