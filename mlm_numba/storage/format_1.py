"""Open pickles of format 1, which name internal classes that have since moved or gone.

pickle imports `mlm_numba` before it looks for a submodule, so stand-ins under the old paths are
there in time. They only hold what was stored; `migrate` then builds today's steps from that.
"""

import pickle
import sys
import traceback
from dataclasses import replace
from functools import cache, partial
from pkgutil import resolve_name
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from mlm_numba import parts, steps
from mlm_numba.distances.distance import Distance, FunctionMetric
from mlm_numba.distances.esd import ESD
from mlm_numba.distances.euclidean import Euclidean
from mlm_numba.features.features import Features
from mlm_numba.features.scaling import Scaling
from mlm_numba.parts import Part
from mlm_numba.readouts.examples import NO_EXAMPLES
from mlm_numba.readouts.joint import JointReadout, WeightedOutputDistances
from mlm_numba.readouts.linear import LinearReadout
from mlm_numba.readouts.per_target import PerTargetReadout, SortedValues
from mlm_numba.readouts.references import References
from mlm_numba.registry import listed, name_in
from mlm_numba.regression.fewer_references import Identity, NormalEquations
from mlm_numba.regression.first_stage import Coefficients, FirstStage
from mlm_numba.regression.inverse import AnchoredCholesky, PseudoInverse
from mlm_numba.regression.responses import WeightedValues
from mlm_numba.regression.target_gaps import NONE_LEFT_OUT

# By module: a class that has gone, with its fields if it was a tuple; or where a name is now.
GONE = {
    "estimators.training": {"Group": ""},
    "regression.inputs": {"InputSpace": ""},
    "regression.interpolation": {"Interpolant": ""},
    "regression.least_squares": {
        "Linear": "coefficients intercept",
        "NormalEquations": "basis factor cross",
    },
    "regression.machines": {"Machine": "", "LinearMachine": ""},
    "regression.per_target": {
        "Ladders": "starts sources shares heights marks centres units variances n_references"
    },
    "regression.scaling": {"Scaling": "offset span"},
}
MOVED = {
    "missing.esd": {"ESD": "distances.esd", "expected_squared_distances": "distances.esd"},
    "missing.imputer": {"EMImputer": "estimators.imputer"},
    "regression.distances": {"Euclidean": "distances.euclidean", "euclidean": "euclidean"},
}


class _Held:
    """The attributes of an object whose class has gone."""

    fields: list[str] = []

    def __new__(cls, *values: Any) -> Any:
        held = super().__new__(cls)
        vars(held).update(zip(cls.fields, values, strict=True))
        return held


def _old_name(module: str, name: str) -> Any:
    if name in MOVED.get(module, ()):
        return resolve_name(f"mlm_numba.{MOVED[module][name]}:{name}")
    if name in GONE.get(module, ()):
        return type(name, (_Held,), {"fields": GONE[module][name].split()})
    raise AttributeError(name)


def _unpickle_part(pickled: bytes) -> Any:
    kind, name, function, options = pickle.loads(pickled)
    _call_todays_pieces(function, set())
    return SimpleNamespace(kind=kind, name=name, function=function, options=options)


def _call_todays_pieces(function: Any, seen: set[int]) -> None:
    """A stored step holds copies of the pieces that it calls, which know no objective but J."""
    source = getattr(function, "py_func", function)
    if not isinstance(source, FunctionType) or id(source) in seen:
        return
    seen.add(id(source))

    def todays(callee: Any) -> Any:
        if getattr(getattr(callee, "py_func", None), "__module__", None) == steps.__name__:
            return getattr(steps, callee.__name__)
        if hasattr(callee, "py_func"):
            _call_todays_pieces(callee, seen)
        return callee

    for name in source.__globals__.keys() & source.__code__.co_names:
        source.__globals__[name] = todays(source.__globals__[name])
    for cell in source.__closure__ or ():
        cell.cell_contents = todays(cell.cell_contents)


for _module in [*GONE, *MOVED]:
    _stand_in = sys.modules[f"mlm_numba.{_module}"] = ModuleType(f"mlm_numba.{_module}")
    vars(_stand_in)["__getattr__"] = cache(partial(_old_name, _module))
vars(parts)["unpickle_part"] = _unpickle_part


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Today's attributes for an estimator's stored ones."""
    if "_user_parts" not in state:  # the imputer
        unbounded = np.full((2, state.get("n_features_in_", 0)), [[-np.inf], [np.inf]])
        return state | {"ignore_wild": False, "_tame": unbounded}
    state |= {"_own_parts": _own_parts(state.pop("_user_parts"), state), "_levels": {}}
    if "_targets" in state:
        state["_targets"] = _scaling(state["_targets"])
    first_stage = cache(_first_stage)  # so that what was shared still is
    if "_joint" in state:
        del state["_frame"]
        state["_examples"] = NO_EXAMPLES
        state["_joint"] = _joint(state["_joint"], first_stage)
        state["_per_target"] = [_per_target(group, first_stage) for group in state.pop("_groups")]
    elif "_machine" in state:
        classes, machine = np.arange(len(state["classes_"])), state.pop("_machine")
        state["_readout"] = _linear(machine, classes, machine.chosen)
    elif "reference_indices_" in state:
        groups = state.pop("_groups")
        state["_readouts"] = [_linear(g.machine, g.columns, g.reference_indices) for g in groups]
    return state


def _own_parts(stored: list[tuple[str, str, bytes]], state: dict[str, Any]) -> list[Any]:
    if "reference_indices_" in state:  # it may carry parts whose names only occur in its text
        stored = [
            (kind, name, pickled)
            for kind, name, pickled in stored
            if name in [name_in(each) for each in listed(state.get(kind)) if isinstance(each, str)]
        ]
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if stored and any(caller.startswith("skops.") for caller in callers):
        # Otherwise, trusting an estimator's class in skops would mean trusting any code.
        raise ValueError("This model holds pickled code, so only pickle or joblib can load it.")
    found = [_unpickle_part(pickled) for _, _, pickled in stored]
    return [Part(old.kind, old.name, old.function, old.options).packed() for old in found]


def _scaling(old: Any) -> Scaling:
    return Scaling(old.offset, old.span)


def _distance(space: Any) -> Distance:
    part, metric = space.distance, space.metric
    if isinstance(metric, bytes):
        metric = pickle.loads(metric)
    if metric is None:
        metric = FunctionMetric(partial(part.function, **part.options))
    checked = not isinstance(metric, ESD | Euclidean)
    weights = np.ones(len(space.columns))  # learnt ones were folded into the scaling
    return Distance(part.kind, part.name, metric, checked, weights, space.exponent)


def _regression(old: Any) -> Any:
    if old is None:
        return Identity()
    if hasattr(old, "coefficients"):
        return Coefficients(old.coefficients, old.intercept)
    if hasattr(old, "cross"):
        return NormalEquations(_regression(old.basis), old.factor, old.cross)
    if old.inverse is not None:
        return PseudoInverse(old.inverse[:, :-1], old.inverse[:, -1:])
    return AnchoredCholesky(old.factor, old.anchor, old.edge, old.pull, old.affine)


def _first_stage(machine: Any) -> FirstStage:
    space = machine.space
    none = np.full(len(space.columns), np.nan)
    scaling = _scaling(space.scaling)
    features = Features(space.columns, none, scaling, False, none, np.arange(0), np.empty(0))
    regression = machine.linear if hasattr(machine, "linear") else machine.weights
    return FirstStage(features, _distance(space), machine.points, _regression(regression))


def _linear(machine: Any, targets: np.ndarray, reference_rows: np.ndarray) -> LinearReadout:
    return LinearReadout(_first_stage(machine), targets, reference_rows)


def _references(group: Any) -> References:
    machine, rows = group.machine, group.reference_indices
    # Which point each reference is was kept only with all rows, where alone it is needed.
    points = machine.group if hasattr(machine.weights, "anchor") else np.arange(len(rows))
    return References(machine.references, rows, points)


def _per_target(group: Any, first_stage: Any) -> PerTargetReadout:
    machine, old = group.machine, group.machine.ladders
    return PerTargetReadout(
        first_stage(machine),
        group.columns,
        _references(group),
        SortedValues(old.starts, old.heights, old.sources, old.shares, old.marks),
        old.centres,
        old.units,
        constant=old.variances == 0,
        left_out=NONE_LEFT_OUT,
    )


def _joint(group: Any, first_stage: Any) -> JointReadout:
    machine = group.machine
    if machine.joint is not None:
        delta = _regression(machine.joint)
    else:
        rows = WeightedValues(machine.values, machine.group, machine.shares[machine.group])
        delta = WeightedOutputDistances(first_stage(machine).regression, rows, machine.references)
    return JointReadout(
        replace(first_stage(machine), regression=delta),
        _references(group),
        float(machine.ladders.units.max()),
        len(machine.shares),
    )
