"""Products of a small matrix and a wide one, compiled.

At these shapes BLAS spends most of its time repacking its operands. Here rows are taken four by four, so that each
value loaded is used four times. Every matrix must have a multiple of `TILE` rows.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Matrix = NDArray[Any]  # of single or double precision
Four = tuple[float, float, float, float]
TILE = 4
LINE_BYTES = 64
VECTOR_COLUMNS = 32
BLOCK_COLUMNS = 320

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@compiled
def multiply(small: Matrix, wide: Matrix, out: Matrix) -> None:
    """out = small @ wide"""
    zero = out.dtype.type(0)
    for i in range(0, len(out), TILE):
        first, second, third, fourth = out[i], out[i + 1], out[i + 2], out[i + 3]
        for k in range(0, len(wide), TILE):
            a, b, c, d = _row(small, i, k), _row(small, i + 1, k), _row(small, i + 2, k), _row(small, i + 3, k)
            if k == 0:  # a loop of its own saves clearing `out`
                for m in range(out.shape[1]):
                    column = _column(wide, k, m)
                    first[m], second[m] = _dot(a, column, zero), _dot(b, column, zero)
                    third[m], fourth[m] = _dot(c, column, zero), _dot(d, column, zero)
            else:
                for m in range(out.shape[1]):
                    column = _column(wide, k, m)
                    first[m], second[m] = _dot(a, column, first[m]), _dot(b, column, second[m])
                    third[m], fourth[m] = _dot(c, column, third[m]), _dot(d, column, fourth[m])


@compiled
def add_row_products(left: Matrix, right: Matrix, out: Matrix) -> None:
    """out += left @ right.T"""
    zero = left.dtype.type(0)
    for i in range(0, len(left), 2):
        for k in range(0, len(right), TILE):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero
            for m in range(left.shape[1]):
                a, b = left[i, m], left[i + 1, m]
                w, x, y, z = _column(right, k, m)
                a0, a1, a2, a3 = a0 + a * w, a1 + a * x, a2 + a * y, a3 + a * z
                b0, b1, b2, b3 = b0 + b * w, b1 + b * x, b2 + b * y, b3 + b * z
            for j, (upper, lower) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                out[i, k + j] += upper
                out[i + 1, k + j] += lower


@compiled
def _dot(left: Four, right: Four, start: float) -> float:
    return start + left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


@compiled
def _row(matrix: Matrix, i: int, j: int) -> Four:
    return matrix[i, j], matrix[i, j + 1], matrix[i, j + 2], matrix[i, j + 3]


@compiled
def _column(matrix: Matrix, i: int, j: int) -> Four:
    return matrix[i, j], matrix[i + 1, j], matrix[i + 2, j], matrix[i + 3, j]


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.floating]) -> Matrix:
    """Zeros that start on a cache line; vector loads that straddle two lines cost twice as much."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def to_blocks(matrix: Matrix, dtype: type[np.floating], padding: float = 0.0) -> Matrix:
    """Cut the columns into blocks that fit the cache: (blocks, rows, columns), padded to whole tiles and vectors."""
    n_rows, n_columns = matrix.shape
    n_blocks = math.ceil(n_columns / BLOCK_COLUMNS)
    width = math.ceil(n_columns / n_blocks / VECTOR_COLUMNS) * VECTOR_COLUMNS
    padded = np.pad(
        matrix.astype(dtype), ((0, -n_rows % TILE), (0, n_blocks * width - n_columns)), constant_values=padding
    )
    blocks = aligned_zeros((n_blocks, len(padded), width), dtype)
    blocks[:] = padded.reshape(len(padded), n_blocks, width).swapaxes(0, 1)
    return blocks


def from_blocks(blocks: Matrix, shape: tuple[int, ...]) -> NDArray[np.float64]:
    return np.hstack(tuple(blocks), dtype=float)[: shape[0], : shape[1]]
