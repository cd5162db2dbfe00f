"""A file as a table: which reader takes it, and errors that name it."""

import csv
import os
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from .arff import read_arff
from .cells import as_texts
from .delimited import read_delimited
from .schema import Schema
from .xlsx import read_xlsx

READERS = {".arff": read_arff, ".xlsx": read_xlsx, ".xlsm": read_xlsx}
UNSUPPORTED = {".xls", ".ods", ".numbers", ".parquet", ".json", ".npy", ".mat", ".zip", ".gz"}


def read_table(path: str | os.PathLike[str], na_values: Iterable[str | float] = ()) -> pd.DataFrame:
    """Read a CSV, TSV, space-aligned, ARFF or xlsx file.

    Numbers come back as float64 and nominal ARFF attributes as categoricals. `na_values` adds to
    the usual spellings of a missing value. `attrs["notes"]` says what was skipped, if anything.
    """
    table = read_file(path, as_texts(na_values))
    table.attrs = {"notes": table.attrs.get("notes", [])}
    return table


def read_file(
    path: str | os.PathLike[str], na_values: Collection[str], schema: Schema | None = None
) -> pd.DataFrame:
    """The whole table or, given a training table's `schema`, only its inputs."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{path}: {'a folder, not a' if path.is_dir() else 'no such'} file")
    if path.suffix.lower() in UNSUPPORTED:
        raise ValueError(f"{path}: cannot read {path.suffix} files; save it as CSV, ARFF or xlsx")
    read = READERS.get(path.suffix.lower(), read_delimited)
    try:
        table = read(path, na_values, schema)
    except UnicodeDecodeError:
        raise ValueError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except csv.Error as error:
        raise ValueError(f"{path}: {error}; is a quote opened but never closed?") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    table.index = pd.RangeIndex(len(table))
    return table
