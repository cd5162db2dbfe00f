from dataclasses import dataclass
from typing import Any

from mlm_numba.arrays import Bools, Ints
from mlm_numba.parts import Part


@dataclass(frozen=True, eq=False)
class Settings:
    """An estimator's checked parameters for the first stage."""

    n_references: Any
    selector: Part | Ints
    distance: Part
    gap_indicators: bool  # whether to look for gaps that carry information
    nominal: Bools  # the columns of X that hold the codes of levels
    alpha: float
    scale: str | None
    n_threads: int
    seed: int
    verbose: bool
    n_models: float = 1  # how many of this size will be held at once
