"""The order of convergence, as the slope of each distance to the end against the one before."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlm_numba.parts import Spec
from mlm_numba.plots.curves import ROUNDING
from mlm_numba.plots.groups import Results, traced_groups
from mlm_numba.plots.layout import Panels
from mlm_numba.plots.notes import naming, trace_notes
from mlm_numba.solving.results import Result
from mlm_numba.solving.traces import Trace

SPARSE = 0.02  # of the fullest decade's steps: the median of fewer is noise
MOST_DOTS = 1500  # of one pairing, which gets them only when it is alone in its panel


def plot_order(
    results: Results,
    ax: Axes | None = None,
    *,
    objective: Spec | None = None,
    panels: str | None = "auto",
) -> Axes:
    """Each iterate's distance to the end against the last one's. The slope is the order.

    A line joins the medians in each decade, over the accepted steps of the points that converged.
    Two guides have slopes 1 and 2. `objective` picks one of several.
    """
    groups = traced_groups(results, objective)
    found = [(g.key(r), _steps(r, trace)) for g in groups for r, trace in g.traced]
    empty = [key.solver for key, steps in found if steps.empty]
    found = [(key, steps) for key, steps in found if len(steps)]
    if not found:
        raise ValueError("No traced point converged in two steps or more, so no order shows.")
    grid, lines = Panels((key for key, _ in found), ax, panels), []
    for key, steps in found:
        ax, style = grid.of[key], grid.styles[key]
        decades = steps.groupby(np.floor(np.log10(steps["before"])))
        lines.append(line := decades.median()[decades.size() >= SPARSE * decades.size().max()])
        marks = {"marker": style.get("marker", "o"), "markersize": 4, "markevery": 1}
        ax.plot(line["before"], line["after"], **style | marks)
        if grid.company(key) == 1:
            dots = steps.sample(min(len(steps), MOST_DOTS), random_state=0)
            ax.scatter(dots["before"], dots["after"], 4, style["color"], alpha=0.2, linewidths=0)
    drawn = pd.concat(lines)
    radius = groups[0].traced[0][1].problem.frame.unit
    ends = np.array([drawn["before"].min() / 3, 3 * min(drawn["before"].max(), 100 * radius)])
    for ax in grid.axes:
        guides = [
            ax.plot(ends, radius * (ends / radius) ** order, dashes, label=f"order {order}")[0]
            for order, dashes in ((1, "--"), (2, ":"))
        ]
        for guide in guides:
            guide.set(color="0.45", linewidth=1, zorder=1)
    limits = {"xlim": ends, "ylim": (drawn["after"].min() / 10, 3 * ends[1])}
    grid.axes[0].set(xscale="log", yscale="log", **limits)
    notes = trace_notes(groups) + naming("No point converged in two steps or more", empty)
    return grid.finish("distance to the end", "distance one step later", notes, guides)


def _steps(result: Result, trace: Trace) -> pd.DataFrame:
    """A rejected step moves nothing, and the last one lands on the end by definition."""
    rows = trace.to_frame()
    rows = rows[rows["accepted"] & result.converged[rows["point"]]]
    after = rows["distance_to_end"]
    steps = pd.DataFrame({"before": after.groupby(rows["point"]).shift(), "after": after})
    return steps[(steps > ROUNDING * trace.problem.frame.unit).all(axis=1)]
