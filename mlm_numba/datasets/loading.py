"""A file or a name as arrays: where the table comes from, and which columns are its targets."""

import os
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from .catalogue import CATALOGUE, bundled, download
from .cells import as_texts, without_listed
from .encoding import Dataset, make_dataset
from .files import read_file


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
    path, gaps = Path(dataset).expanduser(), as_texts(na_values)
    is_named = isinstance(dataset, str) and dataset.lower() in CATALOGUE
    if is_named:
        name = str(dataset).lower()
        table = _read_named(name, data_dir or os.environ.get("MLM_DATA_DIR"), gaps)
    elif path.exists() or path.suffix or len(path.parts) > 1:
        name, table = path.stem, read_file(path, gaps)
    else:
        raise ValueError(
            f"no data set or file is named {path.name!r}; {_nearest(path.name, CATALOGUE)}"
        )

    notes, columns = table.attrs.pop("notes", []), list(table.columns)
    if targets is None and n_targets is None:
        entry = CATALOGUE.get(name.lower())
        if entry and entry.shape != table.shape:
            entry = None
        n_targets = entry.n_targets if entry else 1
        targets = (entry and entry.find_target(columns)) or None
        # A name and a shape do not prove the order of a file's columns.
        if n_targets == 1 and not targets:
            notes.append(f"The target is the last column, {columns[-1]}; see --targets.")
        elif not (targets or is_named):
            notes.append(f"The targets are the last {n_targets} columns; see --targets.")
    return make_dataset(name, table, _target_names(columns, targets, n_targets or 0), gaps, notes)


def _read_named(
    name: str, data_dir: str | os.PathLike[str] | None, na_values: list[str]
) -> pd.DataFrame:
    entry = CATALOGUE[name]
    folder = Path(data_dir).expanduser() if data_dir else None
    if not (folder and (folder / entry.file).is_file()):
        table = download(entry, folder) if entry.file else bundled(name)
        return pd.DataFrame(
            {label: without_listed(column, na_values) for label, column in table.items()}
        )
    table = read_file(folder / entry.file, na_values)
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
    names = as_texts(targets)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"--targets must name one or more columns, each once; got {names}")
    for name in names:
        if name not in columns:
            raise ValueError(f"no column is named {name!r}; {_nearest(name, columns)}")
    return names


def _nearest(name: str, names: Iterable[str]) -> str:
    by_key = {other.casefold(): other for other in names}
    keys = get_close_matches(name.casefold(), by_key, n=3, cutoff=0)
    return "the nearest names are " + ", ".join(repr(by_key[key]) for key in keys)
