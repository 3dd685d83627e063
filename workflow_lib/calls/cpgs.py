"""The one table of CpG counts in which every reader ends, stored as Parquet."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic
from workflow_lib.genome.contigs import contig_key

FORMAT_VERSION = 1
BLOCK_ROWS = 1 << 19
_NUMBERS = ["pos", "meth", "depth"]
SCHEMA = pa.schema(
    [
        pa.field("chrom", pa.dictionary(pa.int32(), pa.string()), nullable=False),
        *(pa.field(name, pa.int32(), nullable=False) for name in _NUMBERS),
    ]
)


@dataclass(frozen=True, eq=False)
class CpGCounts:
    """Covered CpGs of one chromosome, or of a stretch of it: sorted, each once, strands merged."""

    chrom: str
    pos: NDArray[np.integer]  # 0-based position of the plus-strand C
    meth: NDArray[np.integer]
    depth: NDArray[np.integer]


def int_column(values: NDArray[np.integer]) -> pa.Array:
    """Built from buffers, because Arrow's converters import pandas, which takes longer than a small job."""
    if values.dtype != np.int32 and values.max(initial=0) >= 2**31:
        raise InputError(f"A count of {values.max():,} reads at one CpG is more than can be stored. Check the input.")
    return pa.Array.from_buffers(pa.int32(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int32))])


def chrom_column(chrom: str, rows: int) -> pa.Array:
    name = chrom.encode()
    buffers = [None, pa.py_buffer(np.array([0, len(name)], np.int32)), pa.py_buffer(name)]
    indices = int_column(np.zeros(rows, np.int32))
    return pa.DictionaryArray.from_arrays(indices, pa.Array.from_buffers(pa.string(), 1, buffers), safe=False)


def write_calls(path: StrPath, blocks: Iterable[CpGCounts], notes: Mapping[str, Any]) -> None:
    """Store blocks that come sorted within each chromosome, a chromosome at a time.

    `notes` is read after the last block, so the blocks' producer can still add its metrics.
    """
    row_groups, reads = [], 0
    with (
        atomic(path) as partial,
        pq.ParquetWriter(
            partial,
            SCHEMA,
            use_dictionary=["chrom"],
            # Half the size of compressed integers, and several times faster to read.
            column_encoding=dict.fromkeys(_NUMBERS, "DELTA_BINARY_PACKED"),
            compression="none",
            write_statistics=False,
            write_page_checksum=True,
            write_batch_size=1 << 16,
            store_schema=False,
        ) as writer,
    ):
        for block in blocks:
            reads += int(block.depth.sum())
            for first in range(0, len(block.pos), BLOCK_ROWS):
                pos, meth, depth = (c[first : first + BLOCK_ROWS] for c in (block.pos, block.meth, block.depth))
                columns = [chrom_column(block.chrom, len(pos)), *map(int_column, (pos, meth, depth))]
                writer.write_table(pa.Table.from_arrays(columns, schema=SCHEMA))
                row_groups.append((block.chrom, int(pos[0]), int(pos[-1]), len(pos)))
        cpgs = sum(group[3] for group in row_groups)
        totals = {"cpgs": cpgs, "cpg_depth": reads / max(cpgs, 1)}
        footer = {"version": FORMAT_VERSION, "notes": {**notes, **totals}, "row_groups": row_groups}
        writer.add_key_value_metadata({"cytosift": json.dumps(footer)})


class Calls:
    """A stored table of CpG counts, read a block or a region at a time."""

    def __init__(self, path: StrPath) -> None:
        self._damaged = f"{path} is not a whole calls file from cytosift. Copy or compute it again."
        if not Path(path).is_file():
            raise InputError(f"{path} does not exist. Check the path.")
        try:
            self._file = pq.ParquetFile(Path(path).absolute(), page_checksum_verification=True)
            footer = json.loads((self._file.metadata.metadata or {})[b"cytosift"])
        except (OSError, ValueError, KeyError):
            raise InputError(self._damaged) from None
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

    def end(self, chrom: str) -> int:
        """One past the chromosome's last CpG; 0 if it has none."""
        return max((last + 1 for _, _, last in self._row_groups.get(chrom, [])), default=0)

    def read(self, chrom: str, start: int = 0, end: int = 2**31 - 1) -> CpGCounts:
        """The CpGs with start <= pos < end; none for a chromosome that the table lacks."""
        groups = [number for number, first, last in self._row_groups.get(chrom, []) if first < end and last >= start]
        columns = self._columns(groups)
        inside = slice(*np.searchsorted(columns[0], [start, end]))
        return CpGCounts(chrom, *(column[inside] for column in columns))

    def batches(self, key: str, rows: int) -> Iterator[list[NDArray[np.int32]]]:
        """The pos, meth and depth of the contig with this `contig_key`, at most `rows` at a time."""
        groups = [group[0] for chrom in self.chroms if contig_key(chrom) == key for group in self._row_groups[chrom]]
        for group in groups:
            for batch in self._file.iter_batches(rows, [group], _NUMBERS, use_threads=False):
                yield [column.to_numpy() for column in batch.columns]

    def _columns(self, groups: list[int]) -> list[NDArray[np.int32]]:
        if not groups:
            return [np.zeros(0, np.int32) for _ in _NUMBERS]
        try:
            table = self._file.read_row_groups(groups, columns=_NUMBERS, use_threads=False)
        except (OSError, ValueError):
            raise InputError(self._damaged) from None
        return [np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks]) for column in table.columns]
