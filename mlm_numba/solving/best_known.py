"""The yardstick where nothing certifies a global minimum: the best end of many polished starts."""

from collections.abc import Iterator

import numpy as np

from mlm_numba.arrays import Floats, floats
from mlm_numba.dense.problem import DenseProblem
from mlm_numba.initializers.t_mean import t_mean
from mlm_numba.initializers.weighted_j import weighted_problem
from mlm_numba.registry import SOLVERS, register_solver
from mlm_numba.solvers.exact import global_minimum
from mlm_numba.solving.driver import UNTRACED, iterate
from mlm_numba.solving.status import Outcome


@register_solver("best_known", weighted=True)
def best_known(
    references: Floats, distances: Floats, dense: DenseProblem, n_random: int = 16
) -> Floats:
    """The best end of damped Newton from many starts: the yardstick for objectives other than J."""
    return dense.frame.from_reduced(lowest_end(dense, n_random))


def lowest_end(dense: DenseProblem, n_random: int = 16) -> Floats:
    """In reduced coordinates."""
    best, lowest = (
        np.full((len(dense), dense.frame.u.shape[1]), np.nan),
        np.full(len(dense), np.inf),
    )

    def try_from(z: Floats, tol: float) -> None:
        costs = polish(dense, z, tol).cost
        better = costs <= lowest
        best[better], lowest[better] = z[better], costs[better]

    for start in _starts(dense, n_random):
        try_from(floats(start), 1e-5)
    try_from(dense.reduced.frame.mirrored(best), 1e-5)  # type: ignore[attr-defined]
    try_from(best.copy(), 1e-10)
    return best


def polish(dense: DenseProblem, z: Floats, tol: float) -> Outcome:
    """Move each row of z down to a minimum."""
    outcome = Outcome.empty(len(z))
    iterate(SOLVERS.parts["damped_newton"], dense, z, tol, 200, outcome, UNTRACED)
    return outcome


def _starts(dense: DenseProblem, n_random: int) -> Iterator[Floats]:
    """J's minima, then random points that are at the right distance from one reference each."""
    frame, rng = dense.frame, np.random.default_rng(0)
    for problem in dense.reduced, weighted_problem(dense):
        yield frame.to_reduced(problem.frame.from_reduced(global_minimum(problem).z))
    yield t_mean(dense.queries.u, dense.queries.distances, None)
    nearest_first, n_heard = np.argsort(dense.distances, axis=1), dense.heard.sum(axis=1)
    rows = np.arange(len(dense))
    for share in np.arange(n_random) / max(n_random, 1):
        k = nearest_first[rows, (share * n_heard).astype(np.intp)]
        direction = rng.standard_normal(frame.u.shape[1])
        direction /= frame.unit * np.linalg.norm(direction)
        yield frame.u[k] + dense.distances[rows, k, None] * direction
