"""Load plug-in files, and tell when their code has changed."""

import hashlib
import inspect
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from mlm_numba import load_plugin
from mlm_numba.registry import users_parts


def load_plugins(files: list[str]) -> str:
    """Returns a hash of the user's code: the files, the modules they import and the parts."""
    known = set(sys.modules)
    for file in files:
        try:
            load_plugin(file)
        except Exception as error:
            if not Path(file).is_file():
                raise
            lines = [
                f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file
            ]
            place = f"{file}, line {lines[-1]}" if lines else file
            raise ValueError(f"{place}: {type(error).__name__}: {error}") from error
    imported = (
        getattr(sys.modules[name], "__file__", None) for name in sorted(set(sys.modules) - known)
    )
    own = [path for path in imported if path and not path.startswith((sys.prefix, sys.base_prefix))]
    digest = hashlib.sha256(b"".join(Path(path).read_bytes() for path in files + own))
    for part in users_parts():
        digest.update(part.name.encode())
        with suppress(OSError, TypeError):  # typed at a prompt
            digest.update(inspect.getsource(part.source).encode())
    return digest.hexdigest()[:16]
