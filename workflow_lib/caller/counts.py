"""CpG counts from alignments, and the notes that are stored with them.

Besides single numbers, which become columns of qc.tsv, the notes hold these measures of the library. They are there
for alignments and under both protocols. With regions, they describe the reads near those.

mbias: [mate][cycle] = [methylated, depth], before masking. A single-end library's second list is empty.
masked: [mate]["5p" or "3p"] = {"cycles": 25, "source": "found"}. The source is "set" if the kit or the user chose it.
    The 3' mask counts from the last aligned base. The cycles are also in `masked_5p_r1`, ..., `masked_3p_r2`.
fragment_sizes: [length] = pairs that count, on nuclear contigs, with the kit's clips added back. The last of 1,001
    values includes longer ones. Trailing zeros are left out, so it is empty without pairs.
copies: [n - 1] = nuclear molecules seen n times, over all lanes, flagged or found. Estimated from a random share
    beyond 2 million fragments. Absent if no duplicate was seen, as under `protocol: bismark`, which removes them.
"""

import logging
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from workflow_lib.caller.inspection import nothing_usable
from workflow_lib.caller.lane import Called, FragmentCalls, call_lanes
from workflow_lib.caller.records import Bytes, Reads
from workflow_lib.caller.source import alignment_format
from workflow_lib.caller.usable import Settings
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

logger = logging.getLogger(__name__)


def call_alignments(
    paths: Sequence[StrPath],
    genome: Genome,
    kit: Kit,
    *,
    regions: "pd.DataFrame | None" = None,
    notes: dict[str, Any],
    on_unconverted: Callable[[Bytes, Reads], object] | None = None,
    **options: Any,
) -> Iterator[CpGCounts]:
    """Count methylation over one sample's BAM or CRAM files; `notes` is complete after the last block.

    `options` are the further fields of `Settings`.
    """
    inside = None if regions is None else Regions(regions, genome)
    # Lanes may order their contigs differently, so each is stored before they are summed.
    with tempfile.TemporaryDirectory(prefix="cytosift-") as folder:
        stores = [Path(folder, f"{number}.parquet") for number in range(len(paths))]
        called = call_lanes(
            paths,
            Settings(genome, kit, inside, **options),
            lambda lane, stream: write_calls(stores[lane], _count(stream, inside), {}),
            on_unconverted,
        )
        if inside is None and not any(tally.seen["counted fragments"] for tally in called.tallies):
            raise nothing_usable(called.paths[0], called.tallies[0].removed)
        notes.update(_metrics(called, kit, whole=inside is None), format=alignment_format(called.paths[0]))
        for block in sum_lanes([Calls(store) for store in stores], genome.lengths):
            if control := spike_in(block.chrom):
                # The verdict expects lambda to be unmethylated, but TAPS libraries often carry it methylated.
                metric = "level" if kit.inverted and control == "lambda" else "methylation"
                notes[f"{control}_{metric}"] = float(block.meth.sum() / block.depth.sum())
                notes[f"{control}_calls"] = int(block.depth.sum())
            yield block


def alignment_notes(paths: Sequence[StrPath], genome: Genome, kit: Kit, **options: Any) -> dict[str, Any]:
    """The metrics alone, for alignments whose counts come from elsewhere."""
    notes: dict[str, Any] = {}
    for _ in call_alignments(paths, genome, kit, notes=notes, **options):
        pass
    return notes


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


def _metrics(called: Called[None], kit: Kit, whole: bool) -> dict[str, Any]:
    tallies = called.tallies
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
    distinct, found, unconverted = (seen[f"{kind} fragments"] for kind in ("distinct", "duplicate", "unconverted"))
    flagged = seen["duplicates"] / max(seen["mapped"], 1)
    unflagged = (1 - flagged) * found / max(found + distinct, 1)
    if called.corrections.finds_duplicates:
        metrics["unflagged_duplication_rate"] = unflagged
    if flagged or unflagged:
        metrics["duplication_rate"] = flagged + unflagged
        if kit.deduplicate and not called.corrections.ends_recur:
            metrics["copies"] = called.copies.histogram()
    if found:
        logger.info(
            "Dropped %s duplicates that were not flagged, of %s fragments", f"{found:,}", f"{found + distinct:,}"
        )
    if seen["judged for conversion"]:
        metrics["unconverted_rate"] = unconverted / seen["judged for conversion"]
    if unconverted:
        logger.info("Dropped %s unconverted molecules, of %s", f"{unconverted:,}", f"{distinct:,}")
    non_cpg = np.sum([tally.non_cpg for tally in tallies], axis=0)
    if non_cpg.any():
        metrics["non_cpg_methylation"] = float(non_cpg[0] / non_cpg.sum())
    mbias = np.sum([tally.mbias for tally in tallies], axis=0).cumsum(axis=2)
    metrics["mbias"] = [mate[: np.flatnonzero(mate[:, 1]).max(initial=-1) + 1].tolist() for mate in mbias]
    metrics["fragment_sizes"] = np.trim_zeros(np.sum([tally.sizes for tally in tallies], axis=0), "b").tolist()
    return metrics | called.corrections.notes()
