"""Data sets known by name: those that scikit-learn ships, and those on OpenML."""

import socket
import warnings
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

import pandas as pd

TIMEOUT_SECONDS = 10


class Entry(NamedTuple):
    n_rows: int
    n_inputs: int  # before one-hot encoding
    n_targets: int  # the last columns
    file: str = ""  # empty for a set that scikit-learn ships
    openml_id: int | None = None  # None: look it up by name
    openml_name: str = ""  # if it is not the file's stem

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_inputs + self.n_targets


_HOUSING = Entry(506, 13, 1, "housing.arff", 531, "boston")
CATALOGUE = {
    "atp1d": Entry(337, 411, 6, "atp1d.arff", 41475),
    "atp7d": Entry(296, 411, 6, "atp7d.arff", 41476),
    "wq": Entry(1060, 16, 14, "wq.arff", 41491),
    "scm20d": Entry(8966, 61, 16, "scm20d.arff", 41486),
    "scm1d": Entry(9803, 280, 16, "scm1d.arff", 41485),
    "concrete": Entry(1030, 8, 1, "concrete.csv", 4353, "concrete_data"),
    "housing": _HOUSING,
    "boston": _HOUSING,
    "servo": Entry(167, 4, 1, "servo.arff"),
    "stock": Entry(950, 9, 1, "stock.arff", 223),
    "edm": Entry(154, 16, 2, "edm.arff", 41477),
    "enb": Entry(768, 8, 2, "enb.arff", 41478),
    "oes10": Entry(403, 298, 16, "oes10.arff", 41480),
    "osales": Entry(639, 401, 12, "osales.arff", 41482),
    "sf1": Entry(323, 10, 3, "sf1.arff", 41488),
    "digits": Entry(1797, 48, 16),
    "breast_cancer": Entry(569, 30, 1),
    "wine": Entry(178, 13, 1),
    "diabetes": Entry(442, 10, 1),
}


def bundled(name: str) -> pd.DataFrame:
    from sklearn import datasets  # slow to import, and files do without

    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    return bunch.data if name == "digits" else bunch.frame  # digits' targets are its last pixels


def download(entry: Entry, folder: Path | None) -> pd.DataFrame:
    """Fetch a set from OpenML, or from scikit-learn's cache of it."""
    from sklearn import datasets

    name = entry.openml_name or Path(entry.file).stem
    which = {"data_id": entry.openml_id} if entry.openml_id else {"name": name, "version": 1}
    remedy = f"put {entry.file} in {folder or 'a folder named by --data-dir or MLM_DATA_DIR'}"
    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)  # fetch_openml has no limit of its own
    try:
        with warnings.catch_warnings(action="ignore"):  # it warns at each retry
            bunch = datasets.fetch_openml(
                **which, target_column=None, as_frame=True, n_retries=1, delay=0.1
            )
    except (OSError, ValueError, HTTPException) as error:
        cause = " ".join(str(error).split())
        raise FileNotFoundError(f"could not download {name} ({cause}); {remedy}") from error
    finally:
        socket.setdefaulttimeout(previous)
    found = bunch.details["name"].lower(), bunch.frame.shape
    if found != (name, entry.shape):
        raise ValueError(f"OpenML sent {found} in place of {(name, entry.shape)}; {remedy}")
    return bunch.frame
