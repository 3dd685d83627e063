"""Calls as a file lists them, before strands are merged, and their wait on disk until a chromosome is complete."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

# A row's strand. BOTH is a sum, placed at the plus-strand C; EITHER is one cytosine that the genome must assign.
PLUS, MINUS, BOTH, EITHER = range(4)
MAX_DEPTH = 500_000_000  # two counts on two strands must fit 32 bits
BATCH_ROWS = 1 << 18
_IN_MEMORY_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class Rows:
    """Covered sites of one contig, in any order."""

    chrom: str
    table: NDArray[np.int32]  # (4, n_rows): 0-based position, strand, methylated, depth
    other: tuple[int, int] = (0, 0)  # methylated and depth, summed over rows that the file says are no CpG

    @classmethod
    def of(cls, chrom: str, pos: NDArray, strand: NDArray | int, meth: NDArray, depth: NDArray) -> Self:
        table = np.empty((4, len(pos)), np.int32)
        table[0], table[1], table[2], table[3] = pos, strand, meth, depth
        return cls(chrom, table)


class Spill:
    """Integer tables of one height, filed by contig in a nameless temporary file."""

    def __init__(self, height: int) -> None:
        self._height = height
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._end = 0
        self.runs: dict[str, list[tuple[int, int]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, chrom: str, table: NDArray[np.int32]) -> None:
        if not table.size:
            return
        self.runs.setdefault(chrom, []).append((self._end, table.shape[1]))
        try:
            self._end += self._file.write(np.ascontiguousarray(table, np.int32).data)
        except OSError as error:
            hint = f"{error.strerror} in {tempfile.gettempdir()}. Set TMPDIR to a folder with more room"
            raise OSError(error.errno, hint) from None

    def rows(self, chrom: str) -> int:
        return sum(count for _, count in self.runs[chrom])

    def whole(self, chroms: Iterable[str]) -> NDArray[np.int32]:
        """The tables of several small contigs, one after the other. Nothing can be added afterwards."""
        return np.concatenate([self._table(*run) for chrom in chroms for run in self.runs[chrom]], axis=1)

    def _table(self, offset: int, count: int) -> NDArray[np.int32]:
        table = np.empty((self._height, count), np.int32)
        self._file.seek(offset)
        self._file.readinto(table.data)
        return table

    def batches(self, chrom: str) -> Iterator[NDArray[np.int32]]:
        """A contig's tables in the order added, joined to about BATCH_ROWS. Nothing can be added afterwards."""
        tables, rows = [], 0
        for offset, count in self.runs[chrom]:
            tables.append(self._table(offset, count))
            rows += count
            if rows >= BATCH_ROWS:
                yield np.concatenate(tables, axis=1)
                tables, rows = [], 0
        if tables:
            yield np.concatenate(tables, axis=1)
