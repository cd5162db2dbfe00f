"""Logarithms and powers of whole arrays, in plain arithmetic so that they vectorise.

The C library's take one number at a time, and would cost more than a matrix's distances do.
"""

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.runtime.jit import inner_kernel

LN_2 = float(np.log(2))
ROOT_HALF = int(np.sqrt(0.5).view(np.int64))
TINY = 1e-300  # stands in for 0, which has no logarithm
ROUNDER = 1.5 * 2**52  # adding it rounds a number to an integer, held in the last bits


def raise_to(values: Floats, exponent: float) -> None:
    """x ↦ x^exponent, in place."""
    zeros = values == 0
    to_powers(to_logarithms(values, 0.0), exponent, 0.0, 1.0)[zeros] = 0


def to_logarithms(values: Floats, offset: float) -> Floats:
    """x ↦ log(offset + x), in place."""
    _to_logarithms(values.reshape(-1), offset)
    return values


def to_powers(logarithms: Floats, beta: float, offset: float, factor: float) -> Floats:
    """log x ↦ factor · (x^β − offset), in place. It stays accurate where x^β is close to 1."""
    _to_powers(logarithms.reshape(-1), beta, offset, factor)
    return logarithms


@inner_kernel
def _to_logarithms(values: Floats, offset: float) -> None:
    for i in range(len(values)):
        # x = 2^k m with m near 1, and log m = 2 artanh s.
        x = offset + values[i]
        bits = np.float64(x + TINY).view(np.int64)
        k = (bits - ROOT_HALF) >> 52
        m = np.int64(bits - (k << 52)).view(np.float64)
        s = (m - 1) / (m + 1)
        z = s * s
        z2 = z * z
        even = 1 + z2 * (1 / 5 + z2 * (1 / 9 + z2 * (1 / 13 + z2 * (1 / 17))))
        odd = 1 / 3 + z2 * (1 / 7 + z2 * (1 / 11 + z2 * (1 / 15 + z2 * (1 / 19))))
        values[i] = np.int32(k) * LN_2 + 2 * s * (even + z * odd) + (x - x)  # infinity gives NaN


@inner_kernel
def _to_powers(logarithms: Floats, beta: float, offset: float, factor: float) -> None:
    for i in range(len(logarithms)):
        # eˣ = 2^k eʳ with r near 0, and Taylor's series gives eʳ − 1.
        x = beta * logarithms[i]
        x = -700.0 if x < -700 else 700.0 if x > 700 else x
        rounded = x * (1 / LN_2) + ROUNDER
        r = x - (rounded - ROUNDER) * LN_2
        two_to_k = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        z = r * r
        odd = 1 / 120 + z * (1 / 5040 + z * (1 / 362880 + z * (1 / 39916800)))
        even = 1 / 720 + z * (1 / 40320 + z * (1 / 3628800 + z * (1 / 479001600)))
        series = r * (1 + z * (1 / 6 + z * odd)) + z * (1 / 2 + z * (1 / 24 + z * even))
        logarithms[i] = factor * (two_to_k * series + (two_to_k - offset))
