"""The study of accuracy on real targets, classes and several labels."""

from experiments.accuracy.command import main

__all__ = ["main"]
