"""A sample's fragments at markers: how many had each number of CpGs called, and methylated."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic

COLUMNS = ("marker", "called", "methylated", "count")


@dataclass(frozen=True, eq=False)
class Fragments:
    """One row per distinct (marker, called, methylated). A fragment counts in every marker that it touches."""

    marker: NDArray[np.integer]  # row of the regions that the fragments were cut to
    called: NDArray[np.integer]  # CpGs with a call inside the marker, at least 1
    methylated: NDArray[np.integer]
    count: NDArray[np.integer]

    @classmethod
    def tally(cls, marker: ArrayLike, called: ArrayLike, methylated: ArrayLike, count: ArrayLike = 1) -> "Fragments":
        """Sum rows that may repeat, in any order; rows without a call are dropped."""
        table = np.array(np.broadcast_arrays(marker, called, methylated, count), np.int64).reshape(4, -1)
        table = table[:, (table[1] > 0) & (table[3] > 0)]
        table = table[:, np.lexsort(table[2::-1])]
        first = np.flatnonzero(np.diff(table[:3], prepend=-1).any(axis=0))
        return cls(table[0, first], table[1, first], table[2, first], np.add.reduceat(table[3], first))

    @classmethod
    def pool(cls, parts: "list[Fragments]") -> "Fragments":
        """The sum of lanes, or of replicates, at the same markers."""
        empty = np.zeros(0, np.int64)
        return cls.tally(*(np.concatenate([empty, *(getattr(part, name) for part in parts)]) for name in COLUMNS))

    def take_markers(self, index: ArrayLike) -> "Fragments":
        """Keep the markers that `index` lists, each once, and number them by their place in it."""
        rows = np.asarray(index, np.int64)
        place = np.full(max(rows.max(initial=0), self.marker.max(initial=0)) + 1, -1)
        place[rows] = np.arange(len(rows))
        marker = place[self.marker]
        return Fragments.tally(marker, self.called, self.methylated, self.count * (marker >= 0))


def write_fragments(path: StrPath, fragments: Fragments) -> None:
    with atomic(path) as partial:
        pq.write_table(pa.table({name: np.asarray(getattr(fragments, name), np.int64) for name in COLUMNS}), partial)


def read_fragments(path: StrPath) -> Fragments:
    try:
        table = pq.ParquetFile(path).read(use_threads=False)
        return Fragments(*(table[name].to_numpy() for name in COLUMNS))
    except (pa.ArrowInvalid, KeyError):
        raise InputError(f"{path} is not a whole fragments file from cytosift. Compute it again.") from None
