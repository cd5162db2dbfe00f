"""Format 2: a fitted model as arrays, numbers, strings, lists and dicts.

Each fitted step is a dict in the list `_fitted_steps`, and {"_step": i} stands for it wherever it
is used, so that what two readouts share is stored once. The words in STEPS and the classes' field
names are the format; the classes' own names and modules are not. A built-in part is stored
as its kind, name and options.
"""

from dataclasses import fields
from typing import Any

from mlm_numba.blending.blend import Blend
from mlm_numba.blending.leaf_model import LeafModel
from mlm_numba.blending.probabilities import Calibration
from mlm_numba.distances.coordinates import Coordinates
from mlm_numba.distances.distance import Distance, FunctionMetric
from mlm_numba.distances.esd import ESD
from mlm_numba.distances.euclidean import Euclidean
from mlm_numba.distances.learnt import Learnt
from mlm_numba.features.features import Features
from mlm_numba.features.scaling import Ranges, Scaling
from mlm_numba.missing.low_rank import LowRankGaussian
from mlm_numba.missing.mixture import Mixture
from mlm_numba.missing.model import RowModel
from mlm_numba.parts import Part, Pickled
from mlm_numba.readouts.deferred import DeferredReadouts
from mlm_numba.readouts.examples import Examples
from mlm_numba.readouts.joint import JointReadout, WeightedOutputDistances
from mlm_numba.readouts.linear import LinearReadout
from mlm_numba.readouts.multi_label import MultiLabelReadout
from mlm_numba.readouts.per_target import PerTargetReadout, SortedValues
from mlm_numba.readouts.references import References
from mlm_numba.registry import REGISTRIES, name_in
from mlm_numba.regression.fewer_references import Identity, NormalEquations
from mlm_numba.regression.first_stage import Coefficients, FirstStage
from mlm_numba.regression.inverse import AnchoredCholesky, PseudoInverse
from mlm_numba.regression.leaves import Tree
from mlm_numba.regression.responses import WeightedValues
from mlm_numba.regression.settings import Settings
from mlm_numba.regression.target_gaps import LeftOut
from mlm_numba.regression.training_set import TrainingSet
from mlm_numba.tuning.members import Router
from mlm_numba.tuning.points import Points
from mlm_numba.tuning.skew import Logarithm
from mlm_numba.tuning.tuner import Member

STEPS: dict[str, Any] = {
    "scaling": Scaling,
    "features": Features,
    "gaussian mixture": Mixture,
    "low-rank gaussian": LowRankGaussian,
    "model of the rows": RowModel,
    "euclidean": Euclidean,
    "esd": ESD,
    "function": FunctionMetric,
    "distance": Distance,
    "anchored cholesky": AnchoredCholesky,
    "pseudo-inverse": PseudoInverse,
    "identity": Identity,
    "normal equations": NormalEquations,
    "coefficients": Coefficients,
    "weighted values": WeightedValues,
    "weighted output distances": WeightedOutputDistances,
    "first stage": FirstStage,
    "examples": Examples,
    "references": References,
    "left out": LeftOut,
    "sorted values": SortedValues,
    "per-target readout": PerTargetReadout,
    "joint readout": JointReadout,
    "linear readout": LinearReadout,
    "multi-label readout": MultiLabelReadout,
    "ranges": Ranges,
    "settings": Settings,
    "training set": TrainingSet,
    "deferred readouts": DeferredReadouts,
    "coordinates": Coordinates,
    "learnt": Learnt,
    "logarithm": Logarithm,
    "member": Member,
    "points": Points,
    "tree": Tree,
    "router": Router,
    "leaf model": LeafModel,
    "blend": Blend,
    "calibration": Calibration,
}
WORDS = {kind: word for word, kind in STEPS.items()}


def to_plain(state: dict[str, Any]) -> dict[str, Any]:
    steps: list[dict[str, Any]] = []
    places: dict[int, int] = {}

    def plain(value: Any, may_be_code: bool) -> Any:
        if type(value) in WORDS:
            if id(value) not in places:
                names = getattr(value, "_fields", None) or [each.name for each in fields(value)]
                content = {name: plain(getattr(value, name), True) for name in names}
                places[id(value)] = len(steps)
                steps.append({"step": WORDS[type(value)], **content})
            return {"_step": places[id(value)]}
        if isinstance(value, Part) and value.builtin:
            return {"_part": [value.kind, name_in(value.name), plain(value.options, True)]}
        if may_be_code and (callable(value) or hasattr(value, "pairwise")):
            return Pickled(value)
        return _each(lambda each: plain(each, may_be_code), value)

    attributes = {name: plain(value, name in REGISTRIES) for name, value in state.items()}
    return attributes | {"_fitted_steps": steps}


def from_plain(state: dict[str, Any]) -> dict[str, Any]:
    steps: list[Any] = []

    def restored(value: Any) -> Any:
        if type(value) is dict and "_step" in value:
            return steps[value["_step"]]
        if type(value) is dict and "_part" in value:
            kind, name, options = restored(value["_part"])
            return REGISTRIES[kind].parts[name].with_options(options)
        return Pickled.content(_each(restored, value))

    for stored in state.pop("_fitted_steps"):
        content = restored(stored)
        steps.append(_build(STEPS[content.pop("step")], content))
    return restored(state)


def _each(convert: Any, value: Any) -> Any:
    if type(value) is dict:
        return {key: convert(each) for key, each in value.items()}
    return type(value)(map(convert, value)) if type(value) in (list, tuple) else value


def _build(kind: Any, content: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return kind(**content)
    step = kind.__new__(kind)  # a distance's constructor takes only its options
    vars(step).update(content)
    return step
