"""Plots of the work done: iteration counts, performance profiles and work against precision."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from mlm_numba.arrays import Floats
from mlm_numba.parts import Spec
from mlm_numba.plots.curves import ROUNDING
from mlm_numba.plots.groups import (
    Group,
    Results,
    gap_label,
    grouped,
    least,
    listed,
    solves_blocks,
    symbol,
)
from mlm_numba.plots.layout import Panels, check_choice
from mlm_numba.plots.notes import block_notes, naming
from mlm_numba.plots.profiles import over_the_least, share_within
from mlm_numba.plots.style import Key, pairing
from mlm_numba.solving.results import Result

Runs = Results | Iterable[Mapping[str, Result]]
WORK = {"iterations": "iterations", "evaluations": "evaluations", "time": "microseconds"}


def plot_iterations(
    results: Results,
    ax: Axes | None = None,
    *,
    objective: Spec | None = None,
    panels: str | None = "auto",
) -> Axes:
    """A histogram of the iterations per point, on a logarithmic axis if some take very many.

    `objective` picks one of several.
    """
    groups = grouped(results, objective)
    found = [(g.key(r), r.n_iter) for g in groups for r in g.results if not solves_blocks(r)]
    grid = Panels((key for key, _ in found), ax, panels)
    counts = np.concatenate([n_iter.ravel() for _, n_iter in found] or [np.zeros(1, int)])
    most = counts.max()
    edges = np.arange(counts.min(), most + 2) - 0.5
    grid.axes[0].xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if most > 60:
        edges = np.unique(np.geomspace(max(counts.min(), 1), most + 1, 32).round()) - 0.5
        _log_x(grid.axes[0])
    for key, n_iter in found:
        shares = np.histogram(n_iter.clip(edges[0]), edges)[0] / n_iter.size
        ax, style = grid.of[key], grid.styles[key]
        ax.stairs(shares, edges, linewidth=1.6, color=style["color"], linestyle=style["linestyle"])
        if "marker" in style:  # which stairs cannot carry
            middles, filled = (edges[1:] + edges[:-1]) / 2, shares > 0
            ax.plot(middles[filled], shares[filled], **style)[0].set(linestyle="", markevery=1)
    return grid.finish("iterations", "share of points", block_notes(groups))


def plot_profiles(
    results: Runs,
    ax: Axes | None = None,
    exact: Results | None = None,
    *,
    by: str = "iterations",
    objective: Spec | None = None,
    panels: str | None = "auto",
) -> Axes:
    """The share of points solved within τ times the least work that any pairing needed.

    Work is counted `by` "iterations", "evaluations" or "time", which is a comparison's mean for the
    pairing. A list of comparisons pools their points.

    Solved means at J's global minimum, or at another objective's best known value, so a curve
    levels off at its success rate. That comes from `compare` or from `exact`, which is a result for
    each objective; failing both, the lowest cost known stands in. Pairings race only against those
    on their own objective. `objective` picks one of several.
    """
    runs = _runs(results, by)
    if len(runs) > 1 and exact is not None:
        raise ValueError("Pooled comparisons bring their own yardsticks, so give no exact.")
    if len(runs) > 1 and not all(isinstance(run, Mapping) for run in runs):
        raise ValueError("Give a list of results or a list of comparisons, and not a mixture.")
    pooled: dict[Key, list[Floats]] = defaultdict(list)
    groups: list[Group] = []
    for run in runs:
        for group in grouped(run, objective, exact):
            groups.append(group)
            for key, ratio in _effort_ratios(group, by, run):
                pooled[key].append(ratio)
    found = {key: np.concatenate(ratios) for key, ratios in pooled.items()}
    ratios = np.concatenate([[1], *found.values()])
    taus = np.unique(ratios[np.isfinite(ratios)])
    taus = np.r_[taus, 1.5 * taus[-1]]
    grid = Panels(found, ax, panels)
    for key, ratio in found.items():
        grid.of[key].step(taus, share_within(ratio, taus), where="post", **grid.styles[key])
    _log_x(grid.axes[0], base=2)
    grid.axes[0].set(ylim=(0, 1.02), xlim=(1, taus[-1]))
    notes = block_notes(groups, drawn=by == "time")
    if len(runs) > 1:
        names = [group.name for group in groups]
        partial = [pairing(*key[:2]) for key in pooled if len(pooled[key]) < names.count(key.on)]
        notes += [f"The points of {len(runs)} comparisons, pooled."]
        notes += naming("In only some of them, and judged on those", partial)
    ylabel = f"share at the {least(*(group.objective for group in groups))}"
    return grid.finish(f"τ, {by} over the best pairing's", ylabel, notes)


def plot_work_precision(
    results: Runs,
    ax: Axes | None = None,
    exact: Results | None = None,
    *,
    by: str = "evaluations",
    quantile: float = 0.5,
    objective: Spec | None = None,
    panels: str | None = "auto",
) -> Axes:
    """The gap that is left against the mean work, from results or comparisons at several `tol`.

    Each pairing has a line, with a marker for each run at the `quantile` of its points' gaps.
    `by`, `exact` and `objective` are as for `plot_profiles`.
    """
    if not 0 <= quantile <= 1:
        raise ValueError(f"quantile must be from 0 to 1, got {quantile!r}.")
    runs = _runs(results, by)
    run_of = {result: run for run in runs for result in listed(run)}
    if exact is None:
        exact = [best for run in runs for best in getattr(run, "best", {}).values()] or None
    groups = grouped(list(run_of), objective, exact)
    found: dict[Key, list[tuple[float, float]]] = defaultdict(list)
    floors = []
    for group in groups:
        lowest = group.least_cost()
        solved = np.isfinite(lowest)
        if not solved.any():
            raise ValueError(f"No point has a finite cost on {group.name}: nothing can be drawn.")
        sizes = np.maximum(abs(lowest), group.results[0].cost_unit)[solved]
        floors.append(ROUNDING * np.nanmedian(sizes))
        # Times are too noisy to put the runs in order.
        for result in sorted(_measured(group, by), key=lambda result: result.n_evals.sum()):
            gaps = np.nan_to_num((result.cost - lowest)[solved], nan=np.inf)
            gap = np.quantile(gaps, quantile, method="higher")
            work = _work(result, by, run_of[result]).mean()
            found[group.key(result)].append((work, gap if gap > floors[-1] else 0))
    grid, floor = Panels(found, ax, panels), min(floors)
    for key, pairs in found.items():
        (work, gap), style = np.array(pairs).T, grid.styles[key]
        marks = {"marker": style.get("marker", "o"), "markersize": 4, "markevery": list(gap > 0)}
        grid.of[key].plot(work, np.maximum(gap, floor), **style | marks)
        grid.of[key].plot(work[gap == 0], gap[gap == 0] + floor, "v", color=style["color"])
    _log_x(grid.axes[0])
    grid.axes[0].set_yscale("log")
    names = [group.objective for group in groups]
    known = all(group.yardstick is not None for group in groups)
    label = gap_label(*names) if known else f"{symbol(*names)} above the lowest found"
    which = "median" if quantile == 0.5 else f"quantile {quantile:g}"
    rounded = Line2D([], [], color="0.3", marker="v", linestyle="", label="rounding or less")
    entries = [rounded] if any(gap == 0 for pairs in found.values() for _, gap in pairs) else []
    notes = block_notes([g for run in runs for g in grouped(run, objective)], drawn=by == "time")
    return grid.finish(f"mean {WORK[by]} per point", f"{label}, {which}", notes, entries)


def _runs(results: Runs, by: str) -> list[Any]:
    """Several comparisons, or else one comparison or one list of results."""
    check_choice("by", by, WORK)
    runs: list[Any] = [results]
    if isinstance(results, Iterable) and not isinstance(results, Mapping):
        given = list(results)
        runs = given if any(isinstance(each, Mapping) for each in given) else [given]
    if by == "time" and not all(hasattr(run, "table") for run in runs):
        raise ValueError("by='time' needs what compare() returns, since a result holds no time.")
    return runs


def _measured(group: Group, by: str) -> list[Result]:
    return [result for result in group.results if by == "time" or not solves_blocks(result)]


def _work(result: Result, by: str, run: Any) -> np.ndarray:
    """For each point."""
    if by != "time":
        return result.n_iter if by == "iterations" else result.n_evals
    row = result.objective, result.solver, result.initializer or "-"
    return np.full(result.cost.shape, run.table["us_per_point"][row[-run.table.index.nlevels :]])


def _effort_ratios(group: Group, by: str, run: Any) -> list[tuple[Key, Floats]]:
    """Each result's work over the least in its group; infinite where it missed the best."""
    best, found = group.best(), _measured(group, by)
    if not found:
        return []
    fewest = 0 if by == "time" else 1  # a start may need no iteration, and 0 has no multiples
    effort = np.array(
        [np.where(r.reached(best), np.maximum(_work(r, by, run), fewest), np.inf) for r in found]
    )
    ratios = over_the_least(effort)
    return [(group.key(r), ratio.ravel()) for r, ratio in zip(found, ratios, strict=True)]


def _log_x(ax: Axes, base: int = 10) -> None:
    ax.set_xscale("log", base=base)
    if base == 10 and not ax.dataLim.x1 > 300 * ax.dataLim.x0 > 0:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
