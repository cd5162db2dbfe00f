"""The Minimal Learning Machine, compiled: estimators and a workbench for its solvers."""

from pathlib import Path as _Path

# In a checkout, solvers/ and initializers/ lie beside this package. An install puts them inside.
_root = _Path(__file__).resolve().parents[1]
if not (_root / "mlm_numba" / "solvers").is_dir():
    __path__.append(str(_root))

from mlm_numba import initializers, solvers  # noqa: E402
from mlm_numba.registry import register_initializer, register_solver  # noqa: E402
from mlm_numba.solving.multilateration import multilaterate  # noqa: E402
