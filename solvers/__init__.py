"""The built-in solvers, a module each. Importing one registers it."""

from mlm_numba.solvers import bfgs, cubic, damped_newton, dogleg, exact, lls, lm, nearest, newton

__all__ = ["bfgs", "cubic", "damped_newton", "dogleg", "exact", "lls", "lm", "nearest", "newton"]
