"""One block of queries: distances → reduced problem → start → solver → answer."""

from typing import Any

import numpy as np

from mlm_numba.arrays import Bools, Floats, read_only
from mlm_numba.parts import Part
from mlm_numba.reduced import Frame, Minimum, Problem, is_ambiguous, reduce, reduced_cost
from mlm_numba.runtime.jit import inner_kernel, kernel
from mlm_numba.runtime.stages import stage
from mlm_numba.solving import status
from mlm_numba.solving.driver import iterate
from mlm_numba.solving.method import Method, is_step
from mlm_numba.solving.results import Result


def solve_block(
    frame: Frame, distances: Floats, method: Method, seed: tuple[int, int], traced: Bools,
    out: Result, rows: slice,
) -> tuple[Problem, Floats | None]:  # fmt: skip
    """Fill `rows` of `out`. Returns the reduced problem and the driver's log, for traces."""
    references, distances = read_only(frame.references), read_only(distances)
    n_iter, codes, log = out.n_iter[rows], out.codes[rows], None
    with stage("reduction"):
        problem = reduce(frame, distances)
    if method.initializers:
        with stage("start"):
            z = _best_start(references, distances, problem, method.initializers, seed)
    with stage("iterations"):
        solver = method.solver
        if is_step(solver):
            log = iterate(solver, problem, z, method.tol, method.max_iter, n_iter, codes, traced)
        else:
            start = frame.from_reduced(z) if method.initializers else None
            answers = solver(references, distances, problem=problem, start=start)
            if isinstance(answers, Minimum):
                z, n_iter[:], codes[:] = answers.z, answers.n_iter, status.CONVERGED
            else:
                y = _checked(solver, answers, problem, several=False)
                z = frame.to_reduced(y)
                n_iter[:] = 0
                codes[:] = status.judge_answers(
                    frame.eigenvalues, problem.c, problem.b, z, method.tol
                )
    with stage("result"):
        _finish(
            frame.centre, frame.unit, frame.axes, frame.eigenvalues, frame.cost_unit,
            problem.c, problem.b, problem.variance, z,
            out.y[rows], out.cost[rows], codes, out.ambiguous[rows],
        )  # fmt: skip
        if not is_step(solver) and not isinstance(answers, Minimum):
            # As given, without the rounding of two rotations.
            np.copyto(out.y[rows], y, where=(codes != status.NON_FINITE)[:, None])
    return problem, log


def _best_start(
    references: Floats,
    distances: Floats,
    problem: Problem,
    initializers: tuple[Part, ...],
    seed: tuple[int, int],
) -> Floats:
    # Seeding takes as long as solving a point, so it is skipped if all call theirs `_rng`.
    draws = any("_rng" not in part.parameters for part in initializers)
    frame, rng = problem.frame, np.random.default_rng(seed) if draws else None
    z, lowest = np.empty(problem.b.shape), np.empty(len(distances))
    for part in initializers:
        returned = part(references, distances, rng, problem=problem)
        starts = _checked(part, returned, problem, several=True)
        starts = starts.reshape(len(z), -1, len(frame.centre))
        _keep_lowest(
            starts, frame.centre, frame.unit, frame.axes, frame.eigenvalues, problem.c, problem.b,
            part is initializers[0], z, lowest,
        )  # fmt: skip
    return z


def _checked(part: Part, returned: Any, problem: Problem, several: bool) -> Floats:
    if part.builtin:
        return returned
    y, n, size = part.numbers(returned), len(problem.c), len(problem.frame.centre)
    if y.ndim not in (2, 2 + several) or (len(y), y.shape[-1]) != (n, size) or not y.size:
        raise part.broken(f"returned shape {y.shape} where n = {n} and L = {size}")
    if not np.isfinite(y[np.isfinite(problem.variance)]).all():
        raise part.broken("returned NaN or infinity")
    return y


@kernel
def _keep_lowest(
    starts: Floats, centre: Floats, unit: float, axes: Floats, eigenvalues: Floats,
    c: Floats, b: Floats, first: bool, z: Floats, lowest: Floats,
) -> None:  # fmt: skip
    """Put in z each candidate start whose J is the lowest so far."""
    candidate = np.empty(z.shape[1])
    for q in range(len(starts)):
        for option in range(starts.shape[1]):
            for i in range(len(candidate)):
                candidate[i] = 0.0
            for j in range(len(centre)):
                offset = (starts[q, option, j] - centre[j]) / unit
                for i in range(len(candidate)):
                    candidate[i] += offset * axes[j, i]
            cost = reduced_cost(candidate, eigenvalues, c[q], b[q])
            if (first and option == 0) or cost < lowest[q]:
                lowest[q] = cost
                for i in range(len(candidate)):
                    z[q, i] = candidate[i]


@inner_kernel
def _finish(
    centre: Floats, unit: float, axes: Floats, eigenvalues: Floats, cost_unit: float,
    c: Floats, b: Floats, variance: Floats, z: Floats,
    y: Floats, cost: Floats, codes: np.ndarray, ambiguous: Bools,
) -> None:  # fmt: skip
    for q in range(len(z)):
        reduced = reduced_cost(z[q], eigenvalues, c[q], b[q]) + variance[q]
        finite = np.isfinite(reduced)
        for j in range(len(centre)):
            offset = 0.0
            for i in range(z.shape[1]):
                offset += axes[j, i] * z[q, i]
            y[q, j] = centre[j] + unit * offset if finite else np.nan
        cost[q] = 0.0 if reduced <= 0 else reduced * cost_unit  # the reduced form cancels near 0
        ambiguous[q] = finite and is_ambiguous(eigenvalues, c[q], b[q])
        if not finite:
            codes[q] = status.NON_FINITE
