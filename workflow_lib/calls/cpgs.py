"""The one table of CpG counts in which every reader ends, stored as Parquet."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic
from workflow_lib.genome.contigs import contig_key
from workflow_lib.genome.overlap import off_line

FORMAT_VERSION = 2  # as 1, but a row group may hold several blocks
BLOCK_ROWS = 1 << 19
# A row group costs as much time as thousands of rows, so after this many, small blocks share one.
OWN_ROW_GROUPS = 400
SHARED_ROWS = 1 << 15
Item = TypeVar("Item")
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

    def __getitem__(self, rows: slice) -> "CpGCounts":
        return CpGCounts(self.chrom, self.pos[rows], self.meth[rows], self.depth[rows])


def split_line(chroms: Sequence[str], places: NDArray, meth: NDArray, depth: NDArray) -> list[CpGCounts]:
    """A block for each contig, from sorted CpGs that `on_line` has placed by their contig's number in `chroms`."""
    contig, pos = off_line(places)
    pos, edges = pos.astype(np.int32), pairwise(np.searchsorted(contig, np.arange(len(chroms) + 1)).tolist())
    return [CpGCounts(chrom, pos[a:b], meth[a:b], depth[a:b]) for chrom, (a, b) in zip(chroms, edges, strict=True)]


def batched(items: Iterable[Item], size: Callable[[Item], int], limit: int) -> Iterator[list[Item]]:
    """Consecutive items, as many at a time as fit `limit`; one that is larger comes alone."""
    batch: list[Item] = []
    total = 0
    for item in items:
        if total + (own := size(item)) > limit and batch:
            yield batch
            batch, total = [], 0
        batch.append(item)
        if (total := total + own) >= limit:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def together(blocks: Iterable[CpGCounts]) -> Iterator[list[CpGCounts]]:
    """Small blocks many at a time, so that a genome in thousands of contigs costs little more than one in a few."""
    return batched(blocks, lambda block: len(block.pos), SHARED_ROWS)


def joined(blocks: Sequence[CpGCounts]) -> list[NDArray[np.integer]]:
    """The blocks' pos, meth and depth, end to end."""
    columns = ([getattr(block, name) for block in blocks] for name in _NUMBERS)
    return [np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in columns]


def int_column(values: NDArray[np.integer]) -> pa.Array:
    """Built from buffers, because Arrow's converters import pandas, which takes longer than a small job."""
    if values.dtype != np.int32 and values.max(initial=0) >= 2**31:
        raise InputError(f"A count of {values.max():,} reads at one CpG is more than can be stored. Check the input.")
    return pa.Array.from_buffers(pa.int32(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int32))])


def chrom_column(blocks: Sequence[CpGCounts]) -> pa.Array:
    numbers = {chrom: number for number, chrom in enumerate(dict.fromkeys(block.chrom for block in blocks))}
    names = [chrom.encode() for chrom in numbers]
    buffers = [None, pa.py_buffer(np.cumsum([0, *map(len, names)], dtype=np.int32)), pa.py_buffer(b"".join(names))]
    indices = np.array([numbers[block.chrom] for block in blocks], np.int32).repeat([len(b.pos) for b in blocks])
    words = pa.Array.from_buffers(pa.string(), len(names), buffers)
    return pa.DictionaryArray.from_arrays(int_column(indices), words, safe=False)


def _row_groups(blocks: Iterable[CpGCounts]) -> Iterator[list[CpGCounts]]:
    cut = (block[at : at + BLOCK_ROWS] for block in blocks for at in range(0, len(block.pos), BLOCK_ROWS))
    return chain(([block] for block in islice(cut, OWN_ROW_GROUPS)), together(cut))


def write_calls(path: StrPath, blocks: Iterable[CpGCounts], notes: Mapping[str, Any]) -> None:
    """Store blocks that come sorted within each chromosome, a chromosome at a time.

    `notes` is read after the last block, so the blocks' producer can still add its metrics.
    """
    listed: list[tuple[str, int, int, int]] = []
    reads, version = 0, 1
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
        for group in _row_groups(blocks):
            numbers = joined(group)
            writer.write_table(pa.Table.from_arrays([chrom_column(group), *map(int_column, numbers)], schema=SCHEMA))
            listed += [(block.chrom, int(block.pos[0]), int(block.pos[-1]), len(block.pos)) for block in group]
            reads += int(numbers[2].sum())
            version = FORMAT_VERSION if len(group) > 1 else version
        cpgs = sum(block[3] for block in listed)
        totals = {"cpgs": cpgs, "cpg_depth": reads / max(cpgs, 1)}
        footer = {"version": version, "notes": {**notes, **totals}, "row_groups": listed}
        writer.add_key_value_metadata({"cytosift": json.dumps(footer)})


class _Block(NamedTuple):
    group: int
    start: int  # its rows in that row group
    stop: int
    first: int  # positions
    last: int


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
        self._blocks: dict[str, list[_Block]] = {}
        groups = (self._file.metadata.row_group(number).num_rows for number in range(self._file.num_row_groups))
        self._edges = [0, *accumulate(groups)]  # the first row of each row group
        row = 0
        for chrom, first, last, rows in footer["row_groups"]:
            group = bisect_right(self._edges, row) - 1
            at, row = row - self._edges[group], row + rows
            self._blocks.setdefault(chrom, []).append(_Block(group, at, at + rows, first, last))
        self._held: tuple[int, list[NDArray[np.int32]]] = -1, []  # the shared row group that was read last

    @property
    def chroms(self) -> list[str]:
        return list(self._blocks)

    def __iter__(self) -> Iterator[CpGCounts]:
        for chrom, blocks in self._blocks.items():
            for block in blocks:
                yield CpGCounts(chrom, *self._columns(block))

    def end(self, chrom: str) -> int:
        """One past the chromosome's last CpG; 0 if it has none."""
        return self._blocks[chrom][-1].last + 1 if chrom in self._blocks else 0

    def read(self, chrom: str, start: int = 0, end: int = 2**31 - 1) -> CpGCounts:
        """The CpGs with start <= pos < end; none for a chromosome that the table lacks."""
        blocks = [block for block in self._blocks.get(chrom, []) if block.first < end and block.last >= start]
        if not blocks:
            return CpGCounts(chrom, *np.zeros((3, 0), np.int32))
        parts = [CpGCounts(chrom, *self._columns(block)) for block in blocks]
        whole = CpGCounts(chrom, *joined(parts)) if len(parts) > 1 else parts[0]
        if start <= blocks[0].first and blocks[-1].last < end:
            return whole
        return whole[slice(*np.searchsorted(whole.pos, [start, end]))]

    def batches(self, key: str, rows: int) -> Iterator[list[NDArray[np.int32]]]:
        """The pos, meth and depth of the contig with this `contig_key`, at most `rows` at a time."""
        for block in self._by_key.get(key, []):
            if self._shares_group(block):
                columns = self._columns(block)
                yield from ([column[at : at + rows] for column in columns] for at in range(0, len(columns[0]), rows))
            else:
                for batch in self._file.iter_batches(rows, [block.group], _NUMBERS, use_threads=False):
                    yield [column.to_numpy() for column in batch.columns]

    @cached_property
    def _by_key(self) -> dict[str, list[_Block]]:
        by_key: dict[str, list[_Block]] = {}
        for chrom, blocks in self._blocks.items():
            by_key.setdefault(contig_key(chrom), []).extend(blocks)
        return by_key

    def _shares_group(self, block: _Block) -> bool:
        return block.stop - block.start < self._edges[block.group + 1] - self._edges[block.group]

    def _columns(self, block: _Block) -> list[NDArray[np.int32]]:
        group, columns = self._held
        if group != block.group:
            try:
                table = self._file.read_row_group(block.group, columns=_NUMBERS, use_threads=False)
            except (OSError, ValueError):
                raise InputError(self._damaged) from None
            columns = [np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks]) for column in table.columns]
            if self._shares_group(block):
                self._held = block.group, columns
        return [column[block.start : block.stop] for column in columns]
