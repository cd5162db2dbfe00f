"""Plots of results and traces. Each takes an `ax`, or makes one, and returns it.

`results` is a `Result`, a list of them, or what `compare` returns. Each result is drawn and judged
by the objective that it minimised.
"""

from mlm_numba.plots.curves import plot_convergence, plot_iterations, plot_profiles
from mlm_numba.plots.planes import plot_basins, plot_landscape

__all__ = ["plot_basins", "plot_convergence", "plot_iterations", "plot_landscape", "plot_profiles"]
