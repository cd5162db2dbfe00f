from dataclasses import dataclass
from typing import Any

from mlm_numba.arrays import Ints
from mlm_numba.parts import Part


@dataclass(frozen=True, eq=False)
class Settings:
    """An estimator's checked parameters for the first stage."""

    n_references: Any
    selector: Part | Ints
    distance: Part
    alpha: float
    scale: str | None
    n_threads: int
    seed: int
    verbose: bool
    n_models: int = 1  # how many of this size will be held at once
