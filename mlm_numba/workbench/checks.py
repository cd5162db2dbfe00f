"""Check a new part against problems whose answers are known."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.dense.terms import CURVATURE, DELTA, SLOPE, VALUE, D, compiled_terms
from mlm_numba.distances.distance import Distance
from mlm_numba.estimators.regressor import MLMRegressor
from mlm_numba.euclidean import euclidean
from mlm_numba.parts import ContractError, Part
from mlm_numba.registry import REGISTRIES, registry_of
from mlm_numba.solving.multilateration import multilaterate
from mlm_numba.solving.results import Result

Finding = tuple[bool, str]


class Report(str):
    """What was checked, a line each."""

    def __repr__(self) -> str:
        return str(self)


def check_part(part: Any, kind: str | None = None) -> Report:
    """Try a solver, initialiser, objective, distance or selector on problems with known answers.

    `part` is a name or the object; `kind` is needed only if that does not tell. Returns a report,
    or raises a ValueError that holds it.
    """
    resolved = _find(part, kind)
    findings = list(_CHECKS[resolved.kind](resolved))
    lines = [f"  {'ok    ' if passed else 'FAILED'} {text}" for passed, text in findings]
    passed = all(passed for passed, _ in findings)
    heading = f"The {resolved.kind} {resolved.name!r} {'passes' if passed else 'fails'}:"
    report = Report("\n".join([heading, *lines]))
    if not passed:
        raise ContractError(str(report))
    return report


def _find(part: Any, kind: str | None) -> Part:
    if kind is not None:
        return registry_of(kind).resolve(part)
    name = part.partition("(")[0] if isinstance(part, str) else None
    function = getattr(part, "func", part)
    homes = [
        registry
        for registry in REGISTRIES.values()
        if any(each.name == name or each.function is function for each in registry)
    ]
    if len(homes) != 1:
        where = "as several kinds of part" if homes else "nowhere"
        raise ValueError(f"{part!r} is registered {where}: say which it is, as in kind='solver'.")
    return homes[0].resolve(part)


def _problems() -> Iterator[tuple[str, Floats, Floats, Floats]]:
    """A name, references, true points and their exact distances."""
    rng = np.random.default_rng(0)
    for size, n_targets, scale, shift in (
        (6, 1, 1, 0),
        (12, 2, 1, 0),
        (40, 5, 1, 0),
        (12, 2, 50, 1e6),
    ):
        references = shift + scale * rng.standard_normal((size, n_targets))
        truth = shift + scale * rng.standard_normal((50, n_targets))
        name = f"K = {size}, L = {n_targets}" + (", far from the origin" if shift else "")
        yield name, references, truth, euclidean(truth, references)


def _share_found(answers: Floats, truth: Floats, references: Floats) -> float:
    return float((abs(answers - truth).max(axis=1) < 1e-2 * references.std(axis=0).max()).mean())


def _check_solver(part: Part) -> Iterator[Finding]:
    def near_the_answer(references: Floats, distances: Floats, rng: np.random.Generator) -> Floats:
        truth = multilaterate(references, distances).y
        return truth + 0.1 * references.std(axis=0) * rng.standard_normal(truth.shape)

    start = near_the_answer if part.takes_start else None
    for name, references, truth, distances in _problems():
        if part.per_target and truth.shape[1] > 1:
            continue
        result = multilaterate(references, distances, part, start, tol=1e-7, random_state=0)
        share = _share_found(result.y, truth, references)
        if share < 0.95 and start and not part.is_step:
            yield _closes_in(name, result, references, distances, truth, near_the_answer)
            continue
        how = f" from nearby, in {result.n_iter.mean():.1f} iterations" if start else ""
        yield share >= 0.95, f"{name}: finds {share:.0%} of the true points{how}"
    if part.is_step:
        first = multilaterate(references, distances, part, start, max_iter=1, trace=True).trace
        moved = first is not None and first.to_frame()["step_norm"].sum() > 0
        yield moved, "it writes its step into s (`s[:] = ...`; a bare `s = ...` does not)"


def _closes_in(
    name: str, result: Result, references: Floats, distances: Floats, truth: Floats, start: Any
) -> Finding:
    """A solver of blocks has no tolerance to tighten, and may just be slow."""
    starts = multilaterate(references, distances, "lm", start, max_iter=0, random_state=0).y
    before, after = (np.linalg.norm(y - truth, axis=1) for y in (starts, result.y))
    nearer, left = (after < before).mean(), np.median(after / before)
    found = f"nears {nearer:.0%} of the true points from nearby, with {left:.0%} of the way left"
    return nearer >= 0.95 and left < 0.5, f"{name}: {found}"


def _check_warm_start(part: Part) -> Iterator[Finding]:
    X, y = _table()
    Y = np.c_[y, X[:, 2] ** 2]
    first, again = (
        MLMRegressor(random_state=0).fit(X[:100], Y[:100]).solve(X[100:], "damped_newton", part)
        for _ in "12"
    )
    best = MLMRegressor().fit(X[:100], Y[:100]).solve(X[100:], "exact")
    share, steps = first.reached(best).mean(), f"in {first.n_iter.mean():.1f} iterations"
    yield share >= 0.5, f"in a model, it leads damped_newton to {share:.0%} of the minima, {steps}"
    yield np.array_equal(first.y, again.y), "the same seed gives the same starts"


def _check_initializer(part: Part) -> Iterator[Finding]:
    if part.needs_an_estimator:
        yield from _check_warm_start(part)
        return
    for name, references, truth, distances in _problems():
        first, again = (
            multilaterate(references, distances, "damped_newton", part, random_state=0)
            for _ in "12"
        )
        share = _share_found(first.y, truth, references)
        steps = f"in {first.n_iter.mean():.1f} iterations"
        yield (
            share >= 0.5,
            f"{name}: leads damped_newton to {share:.0%} of the true points, {steps}",
        )
    yield np.array_equal(first.y, again.y), "the same seed gives the same starts"


def _check_objective(part: Part) -> Iterator[Finding]:
    rng = np.random.default_rng(0)
    table, step = np.ones((6, 400)), 1e-6
    table[DELTA] = 10 ** rng.uniform(-1, 1.5, 400)
    d = table[DELTA] * np.exp(rng.standard_normal(400) * 10 ** rng.uniform(-2, 0, 400))
    terms, found = compiled_terms(part)[1], []
    for table[D] in d, d * (1 + step), d * (1 - step):
        part.run(terms, table, 400, 5.0)
        found.append(table.copy())
    at, above, below = found
    for name, row, of in ("slope", SLOPE, VALUE), ("curvature", CURVATURE, SLOPE):
        numeric = (above[of] - below[of]) / (2 * step * d)
        errors = abs(at[row] - numeric) / (abs(numeric) + 1e-3 * np.median(abs(numeric)) + 1e-12)
        k = np.argsort(np.nan_to_num(errors, nan=np.inf))[-2]  # one sample may lie on a kink
        example = f"at d = {d[k]:.4g} and δ = {at[DELTA, k]:.4g} it is {at[row, k]:.6g}"
        yield (
            errors[k] < 1e-3,
            f"the {name} matches finite differences: {example}, for {numeric[k]:.6g}",
        )
    for name, references, truth, distances in _problems():
        share = _share_found(
            multilaterate(references, distances, objective=part).y, truth, references
        )
        yield share >= 0.95, f"{name}: its minima are {share:.0%} of the true points"


def _table() -> tuple[Floats, Floats]:
    X = np.random.default_rng(0).random((150, 3))
    return X, np.sin(3 * X[:, 0]) + X[:, 1]


def _predicts(**settings: Any) -> Finding:
    X, y = _table()
    score = MLMRegressor(random_state=0, **settings).fit(X[:100], y[:100]).score(X[100:], y[100:])
    return score > 0.3, f"a model with it predicts a smooth function: R² = {score:.3f}"


def _check_distance(part: Part) -> Iterator[Finding]:
    X = _table()[0]
    distance = Distance.fit(part, X)
    points = distance.embed(X)
    matrix = distance.pairwise(points, points)
    tolerance = 1e-6 * matrix.max()
    yield matrix.diagonal().max() <= tolerance, "a row is at distance 0 from itself"
    block = distance.pairwise(distance.embed(X[:7]), points[20:40])
    yield abs(block - matrix[:7, 20:40]).max() <= tolerance, "a block equals that part of the whole"
    yield _predicts(distance=part, n_references=20)


def _check_selector(part: Part) -> Iterator[Finding]:
    X, y = _table()
    for count in 1, 30, len(X) - 1:
        first, again = (
            MLMRegressor(count, part, random_state=0).fit(X, y).reference_indices_ for _ in "12"
        )
        yield (
            np.array_equal(first, again),
            f"the same seed chooses the same {count} of {len(X)} rows",
        )
    yield _predicts(selector=part, n_references=40)


_CHECKS = {
    "solver": _check_solver,
    "initializer": _check_initializer,
    "objective": _check_objective,
    "distance": _check_distance,
    "selector": _check_selector,
}
