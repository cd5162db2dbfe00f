"""A run's finished cells on disk, so that a killed run resumes and no two runs mix."""

import base64
import hashlib
import json
import platform
import sys
import zlib
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from experiments.common.output import FORMATS, file_name, write_text
from mlm_numba.datasets import Dataset
from mlm_numba.runtime.jit import source_digest

Cell = dict[str, Any]
Tables = dict[str, list[dict[str, Any]]]  # rows by table; "results" is the main one


def digest(*pieces: Any) -> str:
    hashed = hashlib.sha256()
    for piece in pieces:
        hashed.update(piece)
    return hashed.hexdigest()[:12]


@cache
def code_digest() -> str:
    files = sorted(Path(__file__).resolve().parents[1].rglob("[!.]*.py"))
    return digest(source_digest().encode(), *(file.read_bytes() for file in files))


def versions() -> dict[str, str]:
    names = ("numpy", "scipy", "numba", "scikit-learn")
    return {"python": platform.python_version()} | {name: version(name) for name in names}


def pack(arrays: dict[str, np.ndarray]) -> dict[str, list[str]]:
    """Vectors for a cell's file, in a fraction of the room that JSON's numbers would take."""
    return {
        name: [array.dtype.str, base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()]
        for name, array in arrays.items()
    }


def unpack(packed: dict[str, list[str]]) -> dict[str, np.ndarray]:
    return {
        name: np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)
        for name, (dtype, text) in packed.items()
    }


class Store:
    """A file per finished cell, under the settings that made them."""

    def __init__(
        self, command: str, out: Path | None, datasets: list[Dataset], settings: dict[str, Any]
    ) -> None:
        data = {each.name: digest(each.X, each.Y, each.input_sources) for each in datasets}
        self.settings = settings | {"data": data, "code": code_digest(), "versions": versions()}
        text = json.dumps(self.settings, indent=1)
        name = file_name("-".join([command, *data])) + "-" + digest(text.encode())[:6]
        self.folder = out or Path("results", name)
        self.cells = self.folder / f"{command}.cells"
        record = self.cells / "settings.json"
        if record.exists():
            old, new = _read(record), json.loads(text)
            if not old:
                raise ValueError(
                    f"{record} is damaged, so the run in {self.folder} cannot be resumed. "
                    "Choose another --out, or delete that one."
                )
            if changed := [key for key in old | new if old.get(key) != new.get(key)]:
                raise ValueError(
                    f"{self.folder} holds a run that differs in: {', '.join(changed)}. "
                    "Choose another --out, or delete that one."
                )
            return
        outputs = (self.folder.glob(f"{command}*.{kind}") for kind in ("csv", "tex", *FORMATS))
        if found := [*chain(*outputs), *self.cells.glob("*.json")]:
            raise ValueError(f"{found[0]} is in the way: choose another --out, or delete it.")
        self.cells.mkdir(parents=True, exist_ok=True)
        write_text(record, text)

    def _path(self, cell: Cell) -> Path:
        return self.cells / f"{digest(json.dumps(cell, sort_keys=True).encode())}.json"

    def has(self, cell: Cell) -> bool:
        """A damaged file counts as none, so that its cell is run again."""
        path = self._path(cell)
        if not path.exists():
            return False
        if not (whole := _is_tables(_read(path))):
            print(f"{path} is damaged, so its cell is run again.", file=sys.stderr)
        return whole

    def save(self, cell: Cell, tables: Tables) -> None:
        write_text(self._path(cell), json.dumps(tables, default=lambda number: number.item()))

    def load(self, cell: Cell) -> Tables:
        path = self._path(cell)
        if not _is_tables(tables := _read(path)):
            raise ValueError(f"{path} is damaged. Run the command again to replace it.")
        return tables


def _read(path: Path) -> dict[str, Any]:
    """Empty unless the file holds a JSON object."""
    try:
        found = json.loads(path.read_text("utf-8"))
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _is_tables(found: dict[str, Any]) -> bool:
    return "results" in found and all(
        isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
        for rows in found.values()
    )
