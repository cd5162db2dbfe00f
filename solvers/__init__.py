"""The built-in solvers, a module each. Importing one registers it."""

from mlm_numba.solvers import cubic, damped_newton, exact, lls, lm, nearest, newton

__all__ = ["cubic", "damped_newton", "exact", "lls", "lm", "nearest", "newton"]
