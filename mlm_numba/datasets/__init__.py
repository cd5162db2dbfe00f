"""Tables from users' files and data sets by name, as arrays ready to fit."""

from .catalogue import CATALOGUE
from .encoding import Dataset
from .loading import load_dataset, read_table

__all__ = ["CATALOGUE", "Dataset", "load_dataset", "read_table"]
