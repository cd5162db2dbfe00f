"""The two ways in: a file as a table, and a file or a name as arrays."""

import csv
import os
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from .arff import read_arff
from .catalogue import CATALOGUE, bundled, download
from .cells import as_numbers, tidy
from .delimited import read_delimited
from .encoding import Dataset, encode
from .xlsx import read_xlsx

READERS = {".arff": read_arff, ".xlsx": read_xlsx, ".xlsm": read_xlsx}
UNSUPPORTED = {".xls", ".ods", ".numbers", ".parquet", ".json", ".npy", ".mat", ".zip", ".gz"}


def read_table(path: str | os.PathLike[str], na_values: Iterable[str | float] = ()) -> pd.DataFrame:
    """Read a CSV, TSV, space-aligned, ARFF or xlsx file.

    Numbers come back as float64 and nominal ARFF attributes as categoricals. `na_values` adds to
    the usual spellings of a missing value. `attrs["notes"]` says what was skipped, if anything.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{path}: {'a folder, not a' if path.is_dir() else 'no such'} file")
    if path.suffix.lower() in UNSUPPORTED:
        raise ValueError(f"{path}: cannot read {path.suffix} files; save it as CSV, ARFF or xlsx")
    read = READERS.get(path.suffix.lower(), read_delimited)
    try:
        table = read(path, _as_texts(na_values))
    except UnicodeDecodeError:
        raise ValueError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except csv.Error as error:
        raise ValueError(f"{path}: {error}; is a quote opened but never closed?") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    table.index = pd.RangeIndex(len(table))
    return table


def load_dataset(
    dataset: str | os.PathLike[str],
    *,
    data_dir: str | os.PathLike[str] | None = None,
    targets: Sequence[str] | None = None,
    n_targets: int | None = None,
    na_values: Iterable[str | float] = (),
) -> Dataset:
    """Load a data set from `CATALOGUE` or from a file.

    The targets are the columns named in `targets`, or the last `n_targets`. By default they are
    the catalogue's, or else the last column. `data_dir` defaults to the variable MLM_DATA_DIR.
    """
    if targets is not None and n_targets is not None:
        raise ValueError("give either --targets or --n-targets, not both")
    path = Path(dataset).expanduser()
    if isinstance(dataset, str) and dataset.lower() in CATALOGUE:
        name = dataset.lower()
        table = _read_named(name, data_dir or os.environ.get("MLM_DATA_DIR"), na_values)
    elif path.exists() or path.suffix or len(path.parts) > 1:
        name, table = path.stem, read_table(path, na_values)
    else:
        raise ValueError(
            f"no data set or file is named {path.name!r}; {_nearest(path.name, CATALOGUE)}"
        )

    notes = table.attrs.pop("notes", [])
    if targets is None and n_targets is None:
        entry = CATALOGUE.get(name.lower())
        if entry and entry.shape == table.shape:
            n_targets = entry.n_targets
        else:
            n_targets = 1
            notes.append(f"The target is the last column, {table.columns[-1]}; see --targets.")
    return encode(name, table, _target_names(list(table.columns), targets, n_targets or 0), notes)


def _read_named(
    name: str, data_dir: str | os.PathLike[str] | None, na_values: Iterable[str | float]
) -> pd.DataFrame:
    entry = CATALOGUE[name]
    folder = Path(data_dir).expanduser() if data_dir else None
    if not (folder and (folder / entry.file).is_file()):
        table = download(entry, folder) if entry.file else bundled(name)
        return table.mask(table.isin(as_numbers(_as_texts(na_values))))
    table = read_table(folder / entry.file, na_values)
    if table.shape != entry.shape:
        raise ValueError(
            f"{folder / entry.file} has the shape {table.shape}, but {name} has {entry.shape}; "
            "to use it anyway, give its path as --dataset"
        )
    return table


def _target_names(columns: list[str], targets: Sequence[str] | None, n_targets: int) -> list[str]:
    if targets is None:
        if not 0 < n_targets < len(columns):
            raise ValueError(
                f"cannot take {n_targets} target(s) from {len(columns)} column(s): "
                "there must be at least one target and one input"
            )
        return columns[-n_targets:]
    names = _as_texts(targets)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"--targets must name one or more columns, each once; got {names}")
    for name in names:
        if name not in columns:
            raise ValueError(f"no column is named {name!r}; {_nearest(name, columns)}")
    return names


def _as_texts(values: Iterable[str | float]) -> list[str]:
    return [tidy(str(v)) for v in ([values] if isinstance(values, str | int | float) else values)]


def _nearest(name: str, names: Iterable[str]) -> str:
    by_key = {other.casefold(): other for other in names}
    keys = get_close_matches(name.casefold(), by_key, n=3, cutoff=0)
    return "the nearest names are " + ", ".join(repr(by_key[key]) for key in keys)
