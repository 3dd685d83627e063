"""The compiled loop behind `columns`, apart so that Numba loads only when a file is read."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.io.columns import BREAK, CONTIG, GAP, NUMBER, SKIP, SPAN_BASE, TEXT, WORD


@njit(cache=True)
def split(
    text: NDArray, classes: NDArray, plan: NDArray, ragged: bool, values: NDArray, offsets: NDArray, hashes: NDArray
) -> tuple[np.uint64, int, np.int64]:
    """Fill the last three arrays. Returns rows, lines, and the width of a row that does not fit, or 0.

    `text` ends with a line break, which stops every inner loop. Unsigned indices spare a test for negative ones.
    """
    one, size, width = np.uint64(1), np.uint64(len(text)), np.uint64(len(plan))
    at, row, lines = np.uint64(0), np.uint64(0), 0
    while at < size:
        while classes[text[at]] == GAP:
            at += one
        offsets[row] = at
        column = np.uint64(0)
        if text[at] == 35 or (text[at] == 116 and _is_track(text, at)):  # "#" and "t"
            while classes[text[at]] != BREAK:
                at += one
        while classes[text[at]] != BREAK:
            start, kind = at, plan[column] if column < width else SKIP
            if kind == NUMBER:
                whole = np.uint64(0)
                while 48 <= text[at] <= 57:
                    whole = whole * np.uint64(10) + np.uint64(text[at] & 15)
                    at += one
                if classes[text[at]] != TEXT and at - start < np.uint64(16):
                    values[column, row] = np.int64(whole)
                else:
                    while classes[text[at]] == TEXT:
                        at += one
                    values[column, row] = _decimal(text, start, at)
            elif kind == SKIP:
                while classes[text[at]] == TEXT:
                    at += one
            elif kind == WORD:
                packed, shift = np.int64(0), 40
                while classes[text[at]] == TEXT:
                    packed |= np.int64(text[at]) << shift if shift >= 0 else 0
                    shift -= 8
                    at += one
                values[column, row] = packed
            else:
                digest = np.uint64(14695981039346656037)  # FNV-1a
                while classes[text[at]] == TEXT:
                    digest = (digest ^ np.uint64(text[at])) * np.uint64(1099511628211)
                    at += one
                values[column, row] = np.int64(start) * SPAN_BASE + np.int64(at - start)
                if kind == CONTIG:
                    hashes[row] = digest
            column += one
            while classes[text[at]] == GAP:
                at += one
        if column == width or (ragged and column > width):
            row += one
        elif column:
            return row, lines, np.int64(column)
        lines += text[at] == 10
        at += one
    return row, lines, np.int64(0)


@njit(cache=True, inline="always")
def _is_track(text: NDArray, at: np.uint64) -> bool:
    for step, letter in enumerate((116, 114, 97, 99, 107)):
        if text[at + np.uint64(step)] != letter:
            return False
    return text[at + np.uint64(5)] <= 32


@njit(cache=True, inline="always")
def _decimal(text: NDArray, at: np.uint64, end: np.uint64) -> float:
    """An unsigned number such as 12.5 or 1e+05, as R writes round positions; NaN for all else."""
    one, digits, scale, seen, point = np.uint64(1), 0.0, 1.0, False, False
    while at < end:
        if 48 <= text[at] <= 57:
            digits, seen = digits * 10 + (text[at] - 48), True
            scale *= 10 if point else 1
        elif text[at] == 46 and not point:
            point = True
        else:
            break
        at += one
    if at == end or not seen:
        return digits / scale if seen else np.nan
    if text[at] | 32 != 101:
        return np.nan
    at += one
    negative, exponent = text[at] == 45, 0.0
    if negative or text[at] == 43:
        at += one
    if at == end:
        return np.nan
    while at < end:
        if not 48 <= text[at] <= 57:
            return np.nan
        exponent = exponent * 10 + (text[at] - 48)
        at += one
    return digits / scale / 10.0**exponent if negative else digits * 10.0**exponent / scale
