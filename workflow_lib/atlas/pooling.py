"""Many methylomes side by side, pooled by cell type, a stretch of the genome at a time."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workflow_lib.calls.cpgs import Calls
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key

log = logging.getLogger(__name__)

BATCH_ROWS = 1 << 15  # far fewer than a stored block has, as 200 files may be open
MAX_SPAN = 1 << 23  # bases


@dataclass(frozen=True, eq=False)
class Stretch:
    """The CpGs that any reference covers."""

    pos: NDArray[np.integer]
    meth: NDArray[np.int32]  # (n_types, n_cpgs)
    depth: NDArray[np.int32]


class _Cursor:
    """A place in one reference's contig."""

    def __init__(self, batches: Iterator[list[NDArray[np.int32]]]) -> None:
        self._batches = batches
        self.columns = [np.empty(0, np.int32)] * 3

    def fill(self) -> int | None:
        """Read ahead, and return the last position in hand unless the contig ends there."""
        while len(self.columns[0]) < BATCH_ROWS:
            if (batch := next(self._batches, None)) is None:
                return None
            self.columns = [np.concatenate(pair) for pair in zip(self.columns, batch, strict=True)]
        return int(self.columns[0][-1])

    def take_through(self, position: int) -> list[NDArray[np.int32]]:
        cut = np.searchsorted(self.columns[0], np.int32(position), side="right")
        taken = [column[:cut] for column in self.columns]
        self.columns = [column[cut:] for column in self.columns]
        return taken


def pooled_contigs(paths: Sequence[StrPath], type_index: Sequence[int]) -> Iterator[tuple[str, Iterator[Stretch]]]:
    """Each contig, as the first reference that has it names it, with its stretches in order."""
    references = [Calls(path) for path in paths]
    names: dict[str, str] = {}
    for reference in references:
        for chrom in reference.chroms:
            names.setdefault(contig_key(chrom), chrom)
    for number, (key, chrom) in enumerate(names.items(), 1):
        log.info("Comparing references on %s (contig %d of %d)", chrom, number, len(names))
        yield chrom, _stretches([_Cursor(reference.batches(key, BATCH_ROWS)) for reference in references], type_index)


def _stretches(cursors: list[_Cursor], type_index: Sequence[int]) -> Iterator[Stretch]:
    while True:
        known = [last for cursor in cursors if (last := cursor.fill()) is not None]
        held = [cursor.columns[0] for cursor in cursors if len(cursor.columns[0])]
        if not held:
            return
        first = min(int(pos[0]) for pos in held)
        last = min(first + MAX_SPAN, max(int(pos[-1]) for pos in held), *known)
        parts = [cursor.take_through(last) for cursor in cursors]
        covered = np.zeros(last - first + 1, dtype=bool)
        offsets = [np.subtract(pos, first, dtype=np.intp) for pos, _, _ in parts]
        for offset in offsets:
            covered[offset] = True
        sites = np.flatnonzero(covered)
        column_of = np.empty(len(covered), dtype=np.int32)
        column_of[sites] = np.arange(len(sites))
        meth, depth = np.zeros((2, max(type_index) + 1, len(sites)), dtype=np.int32)
        for row, offset, (_, methylated, reads) in zip(type_index, offsets, parts, strict=True):
            columns = column_of.take(offset).astype(np.intp)
            np.add.at(meth[row], columns, methylated)
            np.add.at(depth[row], columns, reads)
        yield Stretch(sites + first, meth, depth)
