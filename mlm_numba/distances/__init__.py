"""The second step of a fit: distances between rows. Importing it registers the built-in ones."""

from mlm_numba.distances import esd, euclidean

__all__ = ["esd", "euclidean"]
