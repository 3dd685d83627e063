"""How half-open intervals overlap, on one contig or on many laid along one line."""

from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.integer]


def on_line(contig: Positions, pos: Positions) -> NDArray[np.int64]:
    """Positions on numbered contigs as positions on one line, so that one call serves any number of contigs."""
    return (contig.astype(np.int64) << 32) + pos


def off_line(places: Positions) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The contigs and positions that were given to `on_line`."""
    contig = (places.astype(np.int64, copy=False) + 2**31) >> 32
    return contig, places - (contig << 32)


def runs(values: NDArray) -> list[slice]:
    """The stretches of equal values."""
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return list(starmap(slice, pairwise(edges))) if len(values) else []


class Coverage:
    """Intervals, which may overlap or nest. Their starts and their ends are sorted apart."""

    def __init__(self, starts: Positions, ends: Positions) -> None:
        self.starts, self.ends = np.sort(starts), np.sort(ends)

    def count(self, start: Positions, end: Positions) -> NDArray[np.intp]:
        """How many intervals overlap each query: those begun before its end, less those ended by its start."""
        # NumPy would otherwise widen all the intervals, which can be every known SNP, for each call.
        start, end = (edge.astype(self.starts.dtype, copy=False) for edge in (start, end))
        return np.searchsorted(self.starts, end) - np.searchsorted(self.ends, start, "right")

    def merged(self, gap: int) -> list[tuple[int, int]]:
        """The stretches that remain once intervals at most `gap` apart are joined."""
        apart = self.starts[1:] > self.ends[:-1] + gap
        return list(zip(self.starts[np.append(True, apart)], self.ends[np.append(apart, True)], strict=True))


def pairs_inside(starts: Positions, ends: Positions, positions: Positions) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The indices of every pair of an interval and a position inside it, by interval and then along the contig."""
    order = np.argsort(positions, kind="stable")
    first, last = np.searchsorted(positions[order], [starts, ends])
    sizes = np.maximum(last - first, 0)
    return np.repeat(np.arange(len(sizes)), sizes), order[ranges(first, sizes)]


def ranges(start: Positions, length: Positions) -> NDArray[np.int64]:
    """range(start, start + length) for each pair, end to end."""
    return np.repeat(start - (np.cumsum(length) - length), length) + np.arange(length.sum())
