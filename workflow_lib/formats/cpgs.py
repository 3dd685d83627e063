"""The one table of CpG counts in which every reader ends, stored as Parquet."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic

FORMAT_VERSION = 1
BLOCK_ROWS = 1 << 19
SCHEMA = pa.schema(
    [
        ("chrom", pa.dictionary(pa.int32(), pa.string())),
        ("pos", pa.int32()),
        ("meth", pa.int32()),
        ("depth", pa.int32()),
    ]
)


@dataclass(frozen=True, eq=False)
class CpGCounts:
    """Covered CpGs of one chromosome, or of a stretch of it: sorted, each once, strands merged."""

    chrom: str
    pos: NDArray[np.integer]  # 0-based position of the plus-strand C
    meth: NDArray[np.integer]
    depth: NDArray[np.integer]


def write_calls(path: StrPath, blocks: Iterable[CpGCounts], notes: Mapping[str, Any]) -> None:
    """Store blocks that come sorted within each chromosome, a chromosome at a time.

    `notes` is read after the last block, so the blocks' producer can still add its figures.
    """
    row_groups, reads = [], 0
    with (
        atomic(path) as partial,
        pq.ParquetWriter(
            partial,
            SCHEMA,
            use_dictionary=["chrom"],
            column_encoding={"pos": "DELTA_BINARY_PACKED"},
            store_schema=False,
        ) as writer,
    ):
        for block in blocks:
            reads += int(block.depth.sum())
            for first in range(0, len(block.pos), BLOCK_ROWS):
                pos, meth, depth = (c[first : first + BLOCK_ROWS] for c in (block.pos, block.meth, block.depth))
                chrom = pa.DictionaryArray.from_arrays(np.zeros(len(pos), np.int32), [block.chrom])
                writer.write_table(pa.table([chrom, pos, meth, depth], schema=SCHEMA))
                row_groups.append((block.chrom, int(pos[0]), int(pos[-1]), len(pos)))
        cpgs = sum(group[3] for group in row_groups)
        totals = {"cpgs": cpgs, "cpg_depth": reads / max(cpgs, 1)}
        footer = {"version": FORMAT_VERSION, "notes": {**notes, **totals}, "row_groups": row_groups}
        writer.add_key_value_metadata({"cytosift": json.dumps(footer)})


class Calls:
    """A stored table of CpG counts, read a block or a region at a time."""

    def __init__(self, path: StrPath) -> None:
        try:
            self._file = pq.ParquetFile(path)
            footer = json.loads((self._file.metadata.metadata or {})[b"cytosift"])
        except (pa.ArrowInvalid, KeyError):
            raise InputError(f"{path} is not a whole calls file from cytosift. Copy or compute it again.") from None
        if footer["version"] > FORMAT_VERSION:
            raise InputError(f"{path} has calls format {footer['version']}, from a later cytosift. Upgrade to read it.")
        self.notes: dict[str, Any] = footer["notes"]
        self._row_groups: dict[str, list[tuple[int, int, int]]] = {}
        for number, (chrom, first, last, _) in enumerate(footer["row_groups"]):
            self._row_groups.setdefault(chrom, []).append((number, first, last))

    @property
    def chroms(self) -> list[str]:
        return list(self._row_groups)

    def __iter__(self) -> Iterator[CpGCounts]:
        for chrom, groups in self._row_groups.items():
            for number, _, _ in groups:
                yield CpGCounts(chrom, *self._columns([number]))

    def read(self, chrom: str, start: int = 0, end: int = 2**31 - 1) -> CpGCounts:
        """The CpGs with start <= pos < end; none for a chromosome that the table lacks."""
        groups = [number for number, first, last in self._row_groups.get(chrom, []) if first < end and last >= start]
        columns = self._columns(groups)
        inside = slice(*np.searchsorted(columns[0], [start, end]))
        return CpGCounts(chrom, *(column[inside] for column in columns))

    def _columns(self, groups: list[int]) -> list[NDArray[np.int32]]:
        table = self._file.read_row_groups(groups, columns=["pos", "meth", "depth"], use_threads=False)
        return [column.to_numpy() for column in table.columns]
