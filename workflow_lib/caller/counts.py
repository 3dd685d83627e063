"""CpG counts from alignments."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from workflow_lib.caller.inspection import nothing_usable
from workflow_lib.caller.lane import FragmentCalls, Settings, Tally, call_lane
from workflow_lib.caller.source import alignment_format
from workflow_lib.calls.cpgs import BLOCK_ROWS, Calls, CpGCounts, batched, split_line, write_calls
from workflow_lib.calls.summing import sum_blocks, sum_lanes
from workflow_lib.fastq.kits import Kit
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import spike_in
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import off_line, on_line
from workflow_lib.genome.regions import Regions

if TYPE_CHECKING:
    import pandas as pd


def call_alignments(
    paths: Sequence[StrPath],
    genome: Genome,
    kit: Kit,
    *,
    min_mapq: int = 10,
    min_base_quality: int = 5,
    regions: "pd.DataFrame | None" = None,
    threads: int = 1,
    clipped: bool = False,
    notes: dict[str, Any],
) -> Iterator[CpGCounts]:
    """Count methylation over one sample's BAM or CRAM files; `notes` is complete after the last block.

    Pass `clipped=True` if the reads lost the kit's clips before alignment. Otherwise those bases are masked here.
    """
    inside = None if regions is None else Regions(regions, genome)
    settings = Settings(genome, kit, min_mapq, min_base_quality, clipped, inside, max(threads, 1))
    # Lanes may order their contigs differently, so each is stored before they are summed.
    with tempfile.TemporaryDirectory(prefix="cytosift-") as folder:
        stores = [Path(folder, f"{number}.parquet") for number in range(len(paths))]
        tallies = [
            call_lane(path, settings, partial(_store, store, inside))[1]
            for path, store in zip(paths, stores, strict=True)
        ]
        if inside is None and not any(tally.seen["called"] for tally in tallies):
            raise nothing_usable(paths[0], tallies[0].removed)
        notes.update(_metrics(tallies, whole=inside is None), format=alignment_format(paths[0]))
        for block in sum_lanes([Calls(store) for store in stores], genome.lengths):
            if control := spike_in(block.chrom):
                # The verdict expects lambda to be unmethylated, but TAPS libraries often carry it methylated.
                metric = "level" if kit.inverted and control == "lambda" else "methylation"
                notes[f"{control}_{metric}"] = float(block.meth.sum() / block.depth.sum())
            yield block


def alignment_notes(
    paths: Sequence[StrPath], genome: Genome, kit: Kit, *, threads: int = 1, clipped: bool = False
) -> dict[str, Any]:
    """The metrics alone, for alignments whose counts come from elsewhere."""
    notes: dict[str, Any] = {}
    for _ in call_alignments(paths, genome, kit, threads=threads, clipped=clipped, notes=notes):
        pass
    return notes


def _store(path: Path, regions: Regions | None, stream: Iterator[FragmentCalls]) -> None:
    write_calls(path, _count(stream, regions), {})


def _count(stream: Iterator[FragmentCalls], regions: Regions | None) -> Iterator[CpGCounts]:
    unsettled: CpGCounts | None = None
    for parts in batched(stream, lambda calls: len(calls.pos), BLOCK_ROWS):
        blocks = _blocks(parts, regions)
        if unsettled and unsettled.chrom == blocks[0].chrom:
            blocks[0] = sum_blocks([unsettled, blocks[0]])
        elif unsettled:
            yield unsettled
        *done, last = blocks
        cut = int(np.searchsorted(last.pos, parts[-1].settled))
        yield from (*done, last[:cut])
        unsettled = last[cut:]
    if unsettled:
        yield unsettled


def _blocks(parts: Sequence[FragmentCalls], regions: Regions | None) -> list[CpGCounts]:
    """A block for each of the parts' contigs, even if it is empty."""
    chroms = {chrom: number for number, chrom in enumerate(dict.fromkeys(part.chrom for part in parts))}
    contig = np.repeat([chroms[part.chrom] for part in parts], [len(part.pos) for part in parts])
    places = on_line(contig, np.concatenate([part.pos for part in parts]))
    codes, counts = np.unique(places * 2 + np.concatenate([part.methylated for part in parts]), return_counts=True)
    first = np.flatnonzero(np.diff(codes >> 1, prepend=-1))
    table = np.array([codes[first] >> 1, np.add.reduceat(counts * (codes & 1), first), np.add.reduceat(counts, first)])
    if regions is not None:
        contig, pos = off_line(table[0])
        table = table.compress(regions.overlap_on(regions.numbers(chroms)[contig], pos, pos + 1), axis=1)
    return split_line(list(chroms), *table)


def _metrics(tallies: Sequence[Tally], whole: bool) -> dict[str, Any]:
    seen: Counter[str] = Counter()
    removed: Counter[str] = Counter()
    for tally in tallies:
        seen.update(tally.seen)
        removed.update(tally.removed)
    metrics: dict[str, Any] = {"scope": "genome" if whole else "markers"}
    if whole:
        metrics["reads"] = seen["fragments"]
        metrics |= {f"removed_{name}": count for name, count in removed.items()}
        # A file without unmapped reads, or without flagged duplicates, may just have had them taken out.
        if all(tally.seen["mapped"] < tally.seen["reads"] for tally in tallies):
            metrics["mapping_rate"] = seen["mapped"] / seen["reads"]
    if seen["duplicates"]:
        metrics["duplication_rate"] = seen["duplicates"] / seen["mapped"]
    non_cpg = np.sum([tally.non_cpg for tally in tallies], axis=0)
    if non_cpg.any():
        metrics["non_cpg_methylation"] = float(non_cpg[0] / non_cpg.sum())
    mbias = np.sum([tally.mbias for tally in tallies], axis=0).cumsum(axis=2)
    metrics["mbias"] = [mate[: np.flatnonzero(mate[:, 1]).max(initial=-1) + 1].tolist() for mate in mbias]
    return metrics
