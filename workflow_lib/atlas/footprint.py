"""The bases that a set of markers takes up, once they are padded and merged."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.genome.intervals import rows_by_contig
from workflow_lib.genome.overlap import Coverage, off_line, on_line
from workflow_lib.tables import REGION

Ints = NDArray[np.int64]


def padded(regions: pd.DataFrame, padding: int) -> pd.DataFrame:
    return regions.assign(start=(regions["start"] - padding).clip(lower=0), end=regions["end"] + padding)


class Footprint:
    """Regions, of which some are taken. Bases that several of them share count once."""

    def __init__(self, regions: pd.DataFrame) -> None:
        contig, self._chroms = np.empty(len(regions), np.int64), []
        for number, rows in enumerate(rows_by_contig(regions).values()):
            contig[rows] = number
            self._chroms.append(regions["chrom"].iloc[rows[0]])
        self._bounds = on_line(contig, regions[["start", "end"]].to_numpy(np.int64).T)
        edges = np.unique(self._bounds)
        self._first, self._last = np.searchsorted(edges, self._bounds)
        self._lengths = np.diff(edges)
        self._free = self._lengths.copy()
        self.bases = 0

    def clear(self) -> None:
        self._free, self.bases = self._lengths.copy(), 0

    def added_bases(self) -> Ints:
        """What taking each region would add."""
        running = np.append(0, np.cumsum(self._free))
        return running[self._last] - running[self._first]

    def take(self, row: int, budget: float = np.inf) -> None:
        """Unless that would pass the budget."""
        free = self._free[self._first[row] : self._last[row]]
        if self.bases + (added := int(free.sum())) <= budget:
            self.bases, free[:] = self.bases + added, 0

    def fill(self, order: Iterable[int], budget: float) -> NDArray[np.intp]:
        """Start afresh and take each region in turn that still fits. Returns all that then lie inside."""
        self.clear()
        for row in order:
            self.take(row, budget)
        return np.flatnonzero(self.added_bases() == 0)

    def bases_of(self, rows: Iterable[int]) -> int:
        self.fill(rows, np.inf)
        return self.bases

    def merged(self, rows: NDArray[np.intp]) -> pd.DataFrame:
        """These regions, joined where they overlap or touch, and sorted as `sort -k1,1 -k2,2n` does."""
        contig, edges = off_line(np.array(Coverage(*self._bounds[:, rows]).merged(0)))
        columns = [np.array(self._chroms, object)[contig[:, 0]], *edges.T]
        return pd.DataFrame(dict(zip(REGION, columns, strict=True))).sort_values(REGION, ignore_index=True)
