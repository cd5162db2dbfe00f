"""Machine code on disk, one file per signature.

Numba numbers its files through a shared index, on which processes that compile at the same time can
disagree, and then load each other's code. So only its way to pack code is used here. That is not
public, and whatever goes wrong with it, or with a file, the function is simply compiled.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

from mlm_numba.runtime.files import write_whole

VERSIONS = numba.__version__, llvmlite.__version__, np.__version__, sys.implementation.cache_tag
# Any other of Numba's settings, even one yet to come, is taken to change the code.
HARMLESS = (
    "_", "CACHE_", "COLOR_SCHEME", "CUDA_", "DEBUG_CACHE", "DISABLE_PERFORMANCE_WARNINGS",
    "GDB_BINARY", "NUMBA_DEFAULT_NUM_THREADS", "NUMBA_NUM_THREADS", "THREADING_LAYER",
)  # fmt: skip


def _settings() -> str:
    config.reload_config()  # as Numba does before it compiles
    names = sorted(
        name for name in vars(config) if name.isupper() and not name.startswith(HARMLESS)
    )
    return repr([(name, getattr(config, name)) for name in names])


_settings_seen = {_settings()}


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


class DiskCache(NullCache):
    def __init__(self, function: Callable[..., Any], sources: str, variant: Any) -> None:
        self.numbas: Any = FunctionCache(function)
        self.stem = f"{function.__module__}.{function.__name__}"
        self.current = f"{self.stem}-{sources}"
        self.variant = variant  # tells apart two ways to compile one function

    @property
    def cache_path(self) -> str:
        return self.numbas.cache_path

    def load_overload(self, *arguments: Any, **keywords: Any) -> Any:
        with suppress(Exception):
            return self._load(*arguments, **keywords)
        return None

    def save_overload(self, *arguments: Any, **keywords: Any) -> None:
        with suppress(Exception):
            self._save(*arguments, **keywords)

    def _load(self, signature: Any, context: Any) -> Any:
        context.refresh()
        stored = self._path(signature, context.codegen()).read_bytes()
        checksum, data = stored[:32], stored[32:]
        if checksum != _checksum(data):  # damaged machine code can load, and then crash
            return None
        return self.numbas._impl.rebuild(context, pickle.loads(data))

    def _save(self, signature: Any, compiled: Any) -> None:
        if not self.numbas._impl.check_cachable(compiled):
            return
        path = self._path(signature, compiled.codegen)
        data = dumps(self.numbas._impl.reduce(compiled))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, _checksum(data) + data)
        for file in path.parent.glob(f"{self.stem}-*.nbc"):
            if not file.name.startswith(self.current):
                file.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        _settings_seen.add(settings := _settings())
        if len(_settings_seen) > 1:  # a function takes in its callees as they were compiled
            raise RuntimeError("Numba's settings have changed, so this process's code is mixed.")
        key = self.numbas._index_key(signature, codegen), self.variant, VERSIONS, settings
        name = _checksum(repr(key).encode()).hex()[:16]
        return Path(self.cache_path, f"{self.current}-{name}.nbc")
