import numpy as np

from mlm_numba.arrays import InputError
from mlm_numba.registry import register_objective
from mlm_numba.runtime.jit import inner_kernel


@register_objective("robust")
@inner_kernel
def robust(
    d: float, delta: float, typical: float, sigma: float = 0.0
) -> tuple[float, float, float]:
    """√(1 + e²) − 1 for e = (d − δ) / s, for measured ranges. s is `sigma`, if that is given.

    It is halved where the range is too long, since obstacles only ever lengthen one.
    """
    if not sigma >= 0:
        raise InputError("The sigma of robust must be positive.")
    per_s = 1 / (sigma if sigma else usual_noise(delta, typical))
    e = (d - delta) * per_s
    root, share = np.sqrt(1 + e * e), 0.5 if e < 0 else 1.0
    per_root = 1 / root
    return share * (root - 1), share * e * per_root * per_s, share * per_root**3 * per_s**2


@inner_kernel
def usual_noise(delta: float, typical: float) -> float:
    """About a tenth of a typical range, and more for a longer one."""
    return 0.1 * np.sqrt(typical * (abs(delta) + 0.2 * typical))
