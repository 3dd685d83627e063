"""From a file's rows to sorted CpGs with their strands merged, keeping account of all that is left out."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workflow_lib.calls.chemistry import check_controls
from workflow_lib.calls.cpgs import SHARED_ROWS, CpGCounts, batched, split_line
from workflow_lib.calls.rows import BOTH, EITHER, MINUS, PLUS, Rows, Spill
from workflow_lib.calls.sites import (
    CPG,
    FATES,
    FEW,
    MAX_STRAY,
    NOT_CPG,
    UNKNOWN_CONTIG,
    Sites,
    count_fates,
    note_losses,
)
from workflow_lib.errors import InputError
from workflow_lib.genome.contigs import contig_key, natural_order, spike_in
from workflow_lib.genome.overlap import off_line, on_line, runs

log = logging.getLogger(__name__)

_MIN_PROBES = 20
_PROBES_PER_BATCH = 200


def _many_stray(tally: NDArray[np.int64]) -> bool:
    return bool(tally[NOT_CPG] > MAX_STRAY * (tally[CPG] + tally[NOT_CPG]))


def _named(chroms: Sequence[str], place: int) -> str:
    contig, pos = off_line(np.array(place))
    return f"{chroms[int(contig)]}:{pos + 1}"


class Placement:
    """One pass over a file, or over a sample of it."""

    def __init__(self, source: str, sites: Sites, *, additive: bool = False) -> None:
        """If `additive`, rows for the same site are summed; otherwise they are a fault."""
        self.source, self.sites, self.additive = source, sites, additive
        self.contigs: dict[str, str | None] = {}  # the file's names, and ours
        self.tally = np.zeros(len(FATES), np.int64)
        # Methylated reads and depth, for "cpg", "stray", "non_cpg", "lambda" and "puc19".
        self.reads: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros(2, np.int64))
        self._probes = self._cytosines = self._lone = 0

    def place(self, rows: Iterable[Rows]) -> Iterator[CpGCounts]:
        with Spill(4) as spill:
            self._collect(rows, spill)
            for chroms in batched(sorted(spill.runs, key=natural_order), partial(self._size, spill), SHARED_ROWS):
                if len(chroms) == 1:
                    table = np.concatenate([self._on_cpgs(chroms, part) for part in spill.batches(*chroms)], axis=1)
                    if table.size:
                        yield CpGCounts(chroms[0], *self._merge(chroms, table))
                    continue
                line = spill.whole(chroms).astype(np.int64)
                line[0] = on_line(np.arange(len(chroms)).repeat(list(map(spill.rows, chroms))), line[0])
                if (line := self._on_cpgs(chroms, line)).size:
                    places, *counts = self._merge(chroms, line)
                    blocks = split_line(chroms, places, *np.array(counts, np.int32))
                    yield from (block for block in blocks if len(block.pos))

    def _size(self, spill: Spill, chrom: str) -> int:
        """The numbers that placing a contig takes. Small ones are placed together, as if they were one."""
        if self.sites.chain:
            return SHARED_ROWS
        return max(spill.rows(chrom), self.sites.genome.cpg_count(chrom) if self.sites.genome else 0)

    @property
    def cpg_share(self) -> float:
        """By rows or by reads, whichever is higher: long reads' errors make many stray rows of a read or two."""
        by_rows = self.tally[CPG] / max(self.tally[CPG] + self.tally[NOT_CPG], 1)
        return float(max(by_rows, self.reads["cpg"][1] / max(self.reads["cpg"][1] + self.reads["stray"][1], 1)))

    @property
    def all_contexts(self) -> bool:
        """Whether the rows off the CpGs are many, and are the genome's other cytosines."""
        return _many_stray(self.tally) and self._probes >= _MIN_PROBES and self._cytosines >= 0.95 * self._probes

    @property
    def fits_well(self) -> bool:
        return self.cpg_share >= 1 - MAX_STRAY or self.all_contexts

    @property
    def fits(self) -> bool:
        return self.fits_well or self.tally[NOT_CPG] < min(self.tally[CPG], FEW)

    def levels(self) -> dict[str, tuple[float, int]]:
        """Methylation and depth of the controls that the file has."""
        reads = {name: self.reads[name] for name in ("non_cpg", "lambda", "puc19")}
        if self.all_contexts:
            reads["non_cpg"] = reads["non_cpg"] + self.reads["stray"]
            del reads["puc19"]  # its CpGs were summed with its other cytosines
        return {name: (float(meth / depth), int(depth)) for name, (meth, depth) in reads.items() if depth}

    def check(self) -> None:
        check_controls(self.source, self.levels())
        self.sites.check_reach(self.source, self.tally, self.contigs)
        if self.tally.any() and not self.fits:
            raise self.sites.wrong_build(self.source, self.cpg_share)

    def check_whole(self) -> None:
        self.check()
        if not self.tally[CPG]:
            raise InputError(f"{self.source} has no covered CpG. Check the step that wrote it.")

    def write_notes(self, notes: dict[str, Any]) -> None:
        for name, (level, depth) in self.levels().items():
            notes.setdefault(f"{name}_methylation", level)
            if name != "non_cpg":
                notes.setdefault(f"{name}_calls", depth)
        if self._lone:
            notes["unplaced_cytosines"] = self._lone
            log.warning(
                "%s: with no genome, %d lone cytosines may lie one base too far right.", self.source, self._lone
            )
        tally = self.tally.copy()
        tally[NOT_CPG] *= not self.all_contexts
        note_losses(self.source, tally, notes)

    def _collect(self, batches: Iterable[Rows], spill: Spill) -> None:
        first_spelling: dict[str, str] = {}
        for rows in batches:
            if rows.chrom not in self.contigs:
                name = self.sites.resolve(rows.chrom)
                if name and not self.sites.lengths:
                    name = first_spelling.setdefault(contig_key(name), name)
                self.contigs[rows.chrom] = name
            if control := spike_in(rows.chrom):
                self.reads[control] += rows.table[2:].sum(axis=1)
            if control != "puc19" and rows.other[1]:
                self.reads[control or "non_cpg"] += rows.other
            if chrom := self.contigs[rows.chrom]:
                spill.add(chrom, rows.table)
            elif not control:
                self.tally[UNKNOWN_CONTIG] += rows.table.shape[1]

    def _on_cpgs(self, chroms: Sequence[str], table: NDArray) -> NDArray:
        """The rows that belong to a CpG, moved to its plus-strand C."""
        pos, strand = table[:2]
        pos -= strand == MINUS
        fates = self.sites.fates_on_line(chroms, pos)
        if self.sites.genome and len(retry := np.flatnonzero((strand == EITHER) & (fates != CPG))):
            found = retry[self.sites.fates_on_line(chroms, pos[retry] - 1) == CPG]
            pos[found] -= 1
            strand[found], fates[found] = MINUS, CPG
        tally = count_fates(fates)
        self.tally += tally
        if tally[NOT_CPG] and self.sites.genome:
            stray = table.compress(fates == NOT_CPG, axis=1)
            self.reads["stray"] += stray[2:].sum(axis=1)
            # Scattered reads of the FASTA are slow, and a few stray rows need no explanation.
            if _many_stray(tally):
                self._probe(chroms, stray)
        if tally[CPG] < len(fates):
            table = table.compress(fates == CPG, axis=1)
        self.reads["cpg"] += table[2:].sum(axis=1)
        return table

    def _probe(self, chroms: Sequence[str], stray: NDArray) -> None:
        pos, strand = stray[:2, :: stray.shape[1] // _PROBES_PER_BATCH + 1]
        contig, own = off_line(pos + (strand == MINUS))
        bases = np.concatenate([self.sites.bases(chroms[contig[part.start]], own[part]) for part in runs(contig)])
        on_c, on_g = (bases == ord("C")) & (strand != MINUS), (bases == ord("G")) & (strand != PLUS)
        self._probes += len(pos)
        self._cytosines += int(((on_c | on_g) & (strand != BOTH)).sum())

    def _merge(self, chroms: Sequence[str], table: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        key = table[0].view(f"u{table.itemsize}") * np.uint32(2) + (table[1] == MINUS)
        if not (key[1:] > key[:-1]).all():
            order = np.argsort(key, kind="stable")
            key, table = key[order], table.take(order, axis=1)
            if not self.additive and (repeated := key[1:] == key[:-1]).any():
                where = _named(chroms, sum(divmod(int(key[repeated.argmax()]), 2)))
                raise InputError(
                    f"{self.source} has duplicate rows for the cytosine at {where} "
                    "(1-based). Remove the repeats or, if files were joined, list each on its own row of the sheet."
                )
        pos, strand, meth, depth = table
        if not self.sites.genome and (strand == EITHER).any():
            pos = self._pair(chroms, pos)
        if not (new := pos[1:] != pos[:-1]).all():
            last = np.append(np.flatnonzero(new), len(pos) - 1)
            # The running sums may wrap around; their differences are right all the same.
            meth, depth = (np.diff(np.cumsum(c, dtype=np.int32)[last], prepend=np.int32(0)) for c in (meth, depth))
            pos = pos[last]
        if not self.sites.genome and (touching := np.diff(pos) == 1).sum() > 0.01 * len(pos):
            raise InputError(
                f"{self.source}: {_named(chroms, pos[touching.argmax()])} and the next base cannot both start a CpG, "
                "so its strands or contexts are not what its format says. Give the genome, which settles that."
            )
        return pos, meth, depth

    def _pair(self, chroms: Sequence[str], pos: NDArray) -> NDArray:
        """Unlabelled cytosines prove their strands only if every one stands next to its partner."""
        starts_run = np.diff(pos, prepend=-2) != 1
        rows = np.arange(len(pos), dtype=np.int32)
        is_g = (rows - np.maximum.accumulate(rows * starts_run)) % 2
        lone = len(pos) - 2 * int(is_g.sum())
        if lone and not self.sites.lone_is_c:
            chrom = chroms[off_line(pos[(is_g == 0) & np.append(starts_run[1:], True)])[0][0]]
            raise InputError(
                f"{self.source} lists cytosines without their strand, and some on {chrom} have no partner, so the file "
                "cannot say whether they are a CpG's C or its G. Give the genome (with a chain, the target genome). "
                "Or set `format` to accept that those may lie one base too far right, which wide markers tolerate."
            )
        self._lone += lone
        return pos - is_g
