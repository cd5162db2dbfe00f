"""Plots of results and traces. Each takes an `ax`, or makes one, and returns it.

`results` is a `Result`, a list of them, or what `compare` returns. Each result is drawn and judged
by the objective that it minimised.

`panels` makes small multiples: one for each "initializer", "solver", "objective" or "pairing", or
None for a single plot. By default a crowded plot that was given no `ax` is split. The first panel
is returned, and its `figure` holds them all.
"""

from mlm_numba.plots.curves import plot_convergence
from mlm_numba.plots.heatmap import plot_heatmap
from mlm_numba.plots.order import plot_order
from mlm_numba.plots.planes import plot_basins, plot_landscape
from mlm_numba.plots.work import plot_iterations, plot_profiles, plot_work_precision

__all__ = [
    "plot_basins",
    "plot_convergence",
    "plot_heatmap",
    "plot_iterations",
    "plot_landscape",
    "plot_order",
    "plot_profiles",
    "plot_work_precision",
]
