"""The library's clock, by which the studies are timed too."""

from mlm_numba.runtime.clock import clocked, seconds

__all__ = ["clocked", "seconds"]
