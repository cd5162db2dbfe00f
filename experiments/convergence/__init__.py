"""The study of solvers, initialisers and objectives."""

from experiments.convergence.command import main

__all__ = ["main"]
