"""The Minimal Learning Machine, compiled: estimators and a workbench for its solvers."""

from pathlib import Path as _Path

# In a checkout, solvers/ and initializers/ lie beside this package. An install puts them inside.
_root = _Path(__file__).resolve().parents[1]
if not (_root / "mlm_numba" / "solvers").is_dir():
    __path__.append(str(_root))

from mlm_numba import initializers, objectives, solvers
from mlm_numba.arrays import InputError
from mlm_numba.distances.esd import expected_squared_distances
from mlm_numba.estimators.classifier import MLMClassifier
from mlm_numba.estimators.classifier_cv import MLMClassifierCV
from mlm_numba.estimators.cv import MLMRegressorCV
from mlm_numba.estimators.extreme import EMLMRegressor
from mlm_numba.estimators.imputer import EMImputer
from mlm_numba.estimators.regressor import MLMRegressor
from mlm_numba.estimators.sweep import sweep_references
from mlm_numba.locating import Fix, locate
from mlm_numba.registry import (
    load_plugin,
    register_distance,
    register_initializer,
    register_objective,
    register_selector,
    register_solver,
    registered,
)
from mlm_numba.solving.multilateration import multilaterate
from mlm_numba.solving.results import Result
from mlm_numba.workbench.checks import check_part
from mlm_numba.workbench.comparison import compare

__version__ = "0.2.0"
__all__ = [
    "EMImputer",
    "EMLMRegressor",
    "Fix",
    "InputError",
    "MLMClassifier",
    "MLMClassifierCV",
    "MLMRegressor",
    "MLMRegressorCV",
    "Result",
    "check_part",
    "compare",
    "expected_squared_distances",
    "initializers",
    "load_plugin",
    "locate",
    "multilaterate",
    "objectives",
    "register_distance",
    "register_initializer",
    "register_objective",
    "register_selector",
    "register_solver",
    "registered",
    "solvers",
    "sweep_references",
]
