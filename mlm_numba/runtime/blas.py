"""In-place BLAS and LAPACK on row-major blocks.

These are SciPy's routines, called through their C pointers. Its Python wrappers hold the GIL,
which halves the speed of two threads, and copy any block that is part of a larger matrix. Fortran
sees each block transposed, which is why a lower triangle is called "U" below.

NumPy brings a BLAS of its own, and the idle threads of either spin against the other's. So all
large products that may run on several BLAS threads go through SciPy's.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from tqdm import tqdm

from mlm_numba.arrays import Floats, floats
from mlm_numba.runtime.jit import kernel
from mlm_numba.runtime.threads import blocks

PANEL = 512  # columns factorised at a time; Ctrl-C is heard between panels
# OpenBLAS's threaded dsyrk overruns a fixed buffer from an order of about 22,400, or less on
# processors for which it packs deeper panels. Its dgemm and dtrsm take any size.
TILE = 4096


@cache
def _routine(library: str, name: str) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None)(address)


def _call(library: str, name: str, *arguments: Any) -> None:
    """Pass everything by reference, and each matrix with its leading dimension."""
    pointers: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if argument.dtype != np.float64 or (argument.shape[1] > 1 and argument.strides[1] != 8):
                raise TypeError("BLAS blocks must be float64 with contiguous rows.")
            leading = max(argument.strides[0] // 8, argument.shape[1], 1)
            pointers += [ctypes.c_void_p(argument.ctypes.data), ctypes.byref(ctypes.c_int(leading))]
        elif isinstance(argument, int | float):
            number = (
                ctypes.c_int(argument) if isinstance(argument, int) else ctypes.c_double(argument)
            )
            pointers.append(ctypes.byref(number))
        else:
            pointers.append(argument)
    _routine(library, name)(*pointers)


def product(a: Floats, b: Floats) -> Floats:
    """a b"""
    if len(a) * b.size < 2**18:  # too small for threads, and NumPy is quicker to call
        return a @ b
    out = np.empty((len(a), b.shape[1]))
    if b.shape[1] == 1:
        _call("blas", "dgemv", b"T", len(b), len(a), 1.0, a, b, 0.0, out)
    else:
        _call("blas", "dgemm", b"N", b"N", b.shape[1], len(a), len(b), 1.0, b, a, 0.0, out)
    return out


def add_product(out: Floats, a: Floats, b: Floats) -> None:
    """out += aᵀ b"""
    m, n = out.shape
    _call("blas", "dgemm", b"N", b"T", n, m, len(a), 1.0, b, a, 1.0, out)


def add_gram(out: Floats, a: Floats) -> None:
    """out += aᵀ a, in the lower triangle."""
    a = floats(a)
    for tile in blocks(len(out), TILE):
        own, before = a[:, tile], slice(tile.start)
        _call("blas", "dsyrk", b"U", b"N", own.shape[1], len(a), 1.0, own, 1.0, out[tile, tile])
        if tile.start:
            add_product(out[tile, before], own, a[:, before])


def _subtract_outer(out: Floats, a: Floats) -> None:
    """out −= a aᵀ, in the lower triangle."""
    for tile in blocks(len(out), TILE):
        own, left = a[tile], out[tile, : tile.start]
        n, width = own.shape
        _call("blas", "dsyrk", b"U", b"T", n, width, -1.0, own, 1.0, out[tile, tile])
        if tile.start:
            _call("blas", "dgemm", b"T", b"N", tile.start, n, width, -1.0, a, own, 1.0, left)


def cholesky(matrix: Floats, verbose: bool = False) -> bool:
    """Overwrite the lower triangle with its Cholesky factor. False if it has none."""
    info = ctypes.c_int()
    panels = blocks(len(matrix), PANEL)
    for panel in tqdm(panels, "factorising", unit="panel") if verbose else panels:
        rest = slice(panel.stop, None)
        corner, below = matrix[panel, panel], matrix[rest, panel]
        _call("lapack", "dpotrf", b"U", len(corner), corner, ctypes.byref(info))
        if info.value:
            return False
        n, width = below.shape
        if n:
            _call("blas", "dtrsm", b"L", b"U", b"T", b"N", width, n, 1.0, corner, below)
            _subtract_outer(matrix[rest, rest], below)
    return True


def cholesky_solve(factor: Floats, columns: Floats) -> Floats:
    """Overwrite `columns` (K, n) with (factor factorᵀ)⁻¹ columns, and return it."""
    size, n = columns.shape
    if n == 1:  # trsm would repack the whole triangle for one vector
        for transpose in (b"T", b"N"):
            _call("blas", "dtrsv", b"U", transpose, b"N", size, factor, columns)
    else:
        for transpose in (b"N", b"T"):
            _call("blas", "dtrsm", b"R", b"U", transpose, b"N", n, size, 1.0, factor, columns)
    return columns


def cholesky_inverse(factor: Floats) -> Floats:
    """Overwrite the whole of `factor` with (factor factorᵀ)⁻¹, and return it."""
    _call("lapack", "dpotri", b"U", len(factor), factor, ctypes.byref(ctypes.c_int()))
    _mirror(factor)
    return factor


def invert_factor(factor: Floats) -> Floats:
    """Overwrite the lower triangle with its inverse, and return it."""
    _call("lapack", "dtrtri", b"U", b"N", len(factor), factor, ctypes.byref(ctypes.c_int()))
    return factor


@kernel
def _mirror(matrix: Floats) -> None:
    """Copy the lower triangle into the upper, in strips that stay in cache."""
    for top in range(0, len(matrix), 16):
        for j in range(min(top + 16, len(matrix))):
            for i in range(max(top, j + 1), min(top + 16, len(matrix))):
                matrix[j, i] = matrix[i, j]
