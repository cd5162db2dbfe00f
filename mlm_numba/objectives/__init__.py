"""The built-in objectives, a module each. Importing one registers it.

An objective is a sum over the references, F(y) = Σ w f(d, δ) with d = ‖y − t‖. Each function here
gives one term f, with its slope and its curvature in d.
"""

from mlm_numba.objectives import huber, range, robust, squared

__all__ = ["huber", "range", "robust", "squared"]
