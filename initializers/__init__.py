"""The built-in initialisers, a module each. Importing one registers it."""

from mlm_numba.initializers import delta_pm, delta_pm2, extreme, lls, random, t_mean, weighted_j

__all__ = ["delta_pm", "delta_pm2", "extreme", "lls", "random", "t_mean", "weighted_j"]
