"""Data sets known by name: those that scikit-learn ships, and those on OpenML."""

import re
import socket
import warnings
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from .columns import numbers_if_possible

TIMEOUT_SECONDS = 10


class Entry(NamedTuple):
    n_rows: int
    n_inputs: int  # before one-hot encoding
    n_targets: int  # the last columns
    file: str = ""  # empty for a set that scikit-learn ships
    openml_id: int | None = None  # None: it cannot be downloaded
    openml_name: str = ""  # if it is not the file's stem
    target: str = ""  # a pattern for the names that a single target goes by

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_inputs + self.n_targets

    def find_target(self, columns: list[str]) -> list[str]:
        """The target by its name, since copies of a set differ in the order of their columns."""
        found = [name for name in columns if re.fullmatch(self.target, name, re.IGNORECASE)]
        return found if len(found) == 1 else []


_HOUSING = Entry(506, 13, 1, "housing.arff", 531, "boston", target="class|medv|target")
CATALOGUE = {
    "atp1d": Entry(337, 411, 6, "atp1d.arff", 41475),
    "atp7d": Entry(296, 411, 6, "atp7d.arff", 41476),
    "wq": Entry(1060, 16, 14, "wq.arff", 41491),
    "scm20d": Entry(8966, 61, 16, "scm20d.arff", 41486),
    "scm1d": Entry(9803, 280, 16, "scm1d.arff", 41485),
    "concrete": Entry(1030, 8, 1, "concrete.csv", 4353, "concrete_data", target=".*strength.*"),
    "housing": _HOUSING,
    "boston": _HOUSING,
    # OpenML's servo, version 1, has two classes in place of the rise time.
    "servo": Entry(167, 4, 1, "servo.arff", target="class"),
    "stock": Entry(950, 9, 1, "stock.arff", 223, target="company10"),
    "edm": Entry(154, 16, 2, "edm.arff", 41477),
    "enb": Entry(768, 8, 2, "enb.arff", 41478),
    "oes10": Entry(403, 298, 16, "oes10.arff", 41480),
    "osales": Entry(639, 401, 12, "osales.arff", 41482),
    "sf1": Entry(323, 10, 3, "sf1.arff", 41488),
    "digits": Entry(1797, 48, 16),
    "breast_cancer": Entry(569, 30, 1, target="class|diagnosis|target"),
    "wine": Entry(178, 13, 1, target="class|cultivar|target"),
    "diabetes": Entry(442, 10, 1, target="progression|target|y"),
}


def bundled(name: str) -> pd.DataFrame:
    from sklearn import datasets  # slow to import, and files do without

    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    if name in ("breast_cancer", "wine"):
        return bunch.frame.astype({"target": "category"})
    return bunch.data if name == "digits" else bunch.frame  # digits' targets are its last pixels


def download(entry: Entry, folder: Path | None) -> pd.DataFrame:
    """Fetch a set from OpenML, or from scikit-learn's cache of it."""
    from sklearn import datasets

    name = entry.openml_name or Path(entry.file).stem
    remedy = f"put {entry.file} in {folder or 'a folder named by --data-dir or MLM_DATA_DIR'}"
    if entry.openml_id is None:
        raise FileNotFoundError(f"{name} has no known copy on OpenML with its target; {remedy}")
    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)  # fetch_openml has no limit of its own
    try:
        with warnings.catch_warnings(action="ignore"):  # it warns at each retry
            bunch = datasets.fetch_openml(
                data_id=entry.openml_id, target_column=None, as_frame=True, n_retries=1, delay=0.1
            )
    except (OSError, ValueError, HTTPException) as error:
        cause = " ".join(str(error).split())
        raise FileNotFoundError(f"could not download {name} ({cause}); {remedy}") from error
    finally:
        socket.setdefaulttimeout(previous)
    found = bunch.details["name"].lower(), bunch.frame.shape
    if found != (name, entry.shape):
        raise ValueError(f"OpenML sent {found} in place of {(name, entry.shape)}; {remedy}")
    for label in bunch.frame.columns[-entry.n_targets :]:
        if numbers_if_possible(bunch.frame[label]).dtype.kind not in "iuf":
            raise ValueError(f"OpenML sent {name} with classes for the target {label!r}; {remedy}")
    return bunch.frame
