"""A sample's fragments at markers: how many had each number of CpGs called, and methylated."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic

COLUMNS = ("marker", "called", "methylated", "count")
# One marker's fragments in a table's cell: "12x3C1T 2x0C4T" is twelve with three of four CpGs methylated, and two with
# none of four.
_PATTERN = r"\d{1,12}x\d{1,6}C\d{1,6}T"
CELL = rf"^({_PATTERN}( +{_PATTERN})*)?$"


@dataclass(frozen=True, eq=False)
class Fragments:
    """One row per distinct (marker, called, methylated), sorted. A fragment counts in every marker that it touches."""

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

    @classmethod
    def from_cells(cls, cells: NDArray[np.object_]) -> "Fragments":
        """From a text for each marker that matches CELL."""
        numbers = np.fromstring(" ".join([*cells, "0"]).translate(str.maketrans("xCT", "   ")), np.int64, sep=" ")
        count, methylated, unmethylated = numbers[:-1].reshape(-1, 3).T
        marker = np.repeat(np.arange(len(cells)), [cell.count("x") for cell in cells])
        return cls.tally(marker, methylated + unmethylated, methylated, count)

    def as_cells(self, n_markers: int) -> NDArray[np.object_]:
        numbers = (self.count, self.methylated, self.called - self.methylated)
        count, methylated, unmethylated = (pa.array(column).cast(pa.string()) for column in numbers)
        patterns = pc.binary_join_element_wise(count, "x", methylated, "C", unmethylated, "T", "")
        by_marker = pa.ListArray.from_arrays(np.searchsorted(self.marker, np.arange(n_markers + 1)), patterns)
        return pc.binary_join(by_marker, " ").to_numpy(zero_copy_only=False)

    def sums(self, n_markers: int) -> NDArray[np.float64]:
        """Each marker's methylated calls, then all its calls: shape (2, n_markers)."""
        calls = (self.methylated, self.called)
        return np.array([np.bincount(self.marker, self.count * own, n_markers) for own in calls], float)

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
