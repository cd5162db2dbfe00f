"""Tables from users' files and data sets by name, as arrays ready to fit."""

from .catalogue import CATALOGUE
from .encoding import Dataset
from .files import read_table
from .loading import load_dataset

__all__ = ["CATALOGUE", "Dataset", "load_dataset", "read_table"]
