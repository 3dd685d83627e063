"""Converted DNA as two bits a base, so that 64 bases are compared at once.

One plane marks each A and the other each G. C and T have neither bit, so nothing built on this can see methylation.
The planes' words alternate in one array, with MARGIN bases before and after.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Planes = NDArray[np.uint64]
MARGIN = 256
_A, _C, _G, _T = b"acgt"
_LOWER_CASE = 0x20
_ONE, _LAST_BIT = np.uint64(1), np.uint64(63)


def _on_word(result: Any, instruction: Any) -> Any:
    """Numba has no function for these instructions."""

    def typed(_: Any, word: Any) -> Any:
        return result(types.uint64), lambda context, builder, signature, args: instruction(builder, *args)

    return intrinsic(typed)


count_ones = _on_word(types.int64, lambda builder, word: builder.ctpop(word))
trailing_zeros = _on_word(types.int64, lambda builder, word: builder.cttz(word, ir.IntType(1)(0)))
reverse_bits = _on_word(types.uint64, lambda builder, word: builder.bitreverse(word))


def _compare_bytes(_: Any, text: Any, start: Any, letter: Any) -> Any:
    """A bit for each of the 64 bytes from `start` that is this letter, in either case."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        found = builder.load(builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer()), align=1)
        wanted = builder.insert_element(vector(None), args[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(wanted, vector(None), ir.VectorType(ir.IntType(32), 64)(None))
        same = builder.icmp_unsigned("==", builder.or_(found, vector([_LOWER_CASE] * 64)), wanted)
        return builder.bitcast(same, ir.IntType(64))

    return types.uint64(text, types.intp, types.uint8), code


_where_letter: Any = intrinsic(_compare_bytes)


@njit(cache=True)
def empty_planes(bases: int) -> Planes:
    return np.zeros(2 * ((bases + 2 * MARGIN) // 64 + 2), np.uint64)


@njit(cache=True, nogil=True, forceinline=True)
def pack(text: NDArray[np.uint8], start: int, length: int, complement: bool, planes: Planes, origin: int) -> None:
    """ASCII bases, or their reverse complement, from `origin` on, which starts a word.

    `text` must have 64 readable bytes on either side of them.
    """
    for offset in range(0, length, 64):
        word = np.uintp((MARGIN + origin + offset) // 32)
        if complement:
            at = start + length - 64 - offset
            planes[word] = reverse_bits(_where_letter(text, at, _T))
            planes[word + _ONE] = reverse_bits(_where_letter(text, at, _C))
        else:
            planes[word] = _where_letter(text, start + offset, _A)
            planes[word + _ONE] = _where_letter(text, start + offset, _G)


@njit(cache=True, nogil=True)
def _packed(text: NDArray[np.uint8], complement: bool) -> Planes:
    planes = empty_planes(len(text) - 128)
    pack(text, 64, len(text) - 128, complement, planes, 0)
    return planes


def strand_planes(bases: NDArray[np.uint8], complement: bool) -> Planes:
    return _packed(np.pad(bases, 64), complement)


@njit(cache=True, nogil=True, forceinline=True)
def bases_at(planes: Planes, position: int) -> tuple[np.uint64, np.uint64]:
    """Both planes of the 64 bases from `position`, which is in the lowest bit."""
    at = np.uint64(position + MARGIN)
    word, shift = (at >> np.uint64(6)) << _ONE, at & _LAST_BIT
    return (
        planes[word] >> shift | planes[word + np.uint64(2)] << _ONE << (_LAST_BIT - shift),
        planes[word + _ONE] >> shift | planes[word + np.uint64(3)] << _ONE << (_LAST_BIT - shift),
    )


@njit(cache=True, nogil=True, forceinline=True)
def mismatches(bases: tuple[np.uint64, np.uint64], planes: Planes, position: int) -> np.uint64:
    a, g = bases_at(planes, position)
    return (a ^ bases[0]) | (g ^ bases[1])
