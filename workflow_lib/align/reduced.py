"""The reduced genome of `scope: markers`: the padded markers, sex windows and decoys, each stretch a contig."""

import hashlib
import logging
from pathlib import Path

import numpy as np
import pandas as pd

from workflow_lib.errors import InputError
from workflow_lib.fastq.sex_windows import sex_windows
from workflow_lib.fastq.sieve import write_sieve
from workflow_lib.fastq.sieve_design import DECOY_PADDING, design_sieve, marker_places, sieved_places
from workflow_lib.files import cached_folder
from workflow_lib.genome.fasta import Genome
from workflow_lib.io.spreadsheet import listing

log = logging.getLogger(__name__)


def reduce_genome(genome: Genome, markers: pd.DataFrame, max_insert: int, version: int, threads: int = 1) -> Path:
    """Return a folder of the cache with sieve.npz, reduced.fa and unsafe.npy, built unless it is there."""
    markers = markers[["chrom", "start", "end"]]
    places = np.column_stack(marker_places(genome, markers))
    distinct = np.unique(places, axis=0)
    key = hashlib.sha256(repr((genome.key, max_insert, version)).encode() + distinct.tobytes()).hexdigest()[:32]

    def build(folder: Path) -> None:
        sieved_places(genome, markers)  # refuses markers that are all off the genome
        sieved = pd.concat([markers, sex_windows(genome, version, threads)])
        design = design_sieve(genome, sieved, threads)
        write_sieve(folder / "sieve.npz", design.sieve)
        np.save(folder / "unsafe.npy", places[design.unsafe[: len(markers)]])
        starts, ends = sieved_places(genome, sieved)
        padding = np.repeat([max_insert, DECOY_PADDING], [len(starts), len(design.decoys)])
        stretches = genome.merged(np.append(starts, design.decoys), np.append(ends, design.decoys + 1), padding)
        numbers = {chrom: number for number, chrom in enumerate(genome.lengths)}
        with (folder / "reduced.fa").open("wb") as fasta:
            for chrom, start, end in stretches:
                # The name says where the stretch lies, in characters that any aligner keeps.
                fasta.write(b">c%d_%d\n%b\n" % (numbers[chrom], start, genome.sequence(chrom, start, end).tobytes()))
        size = sum(end - start for _, start, end in stretches)
        log.info(f"The reduced genome has {size / 1e6:.1f} Mb, in {len(stretches):,} stretches.")

    return cached_folder(f"reduced/{key}", build)


def unsafe_markers(folder: Path, genome: Genome, markers: pd.DataFrame) -> pd.DataFrame:
    """Those whose reads cannot be told from their copies' without the whole genome."""
    unsafe = set(map(tuple, np.load(folder / "unsafe.npy").tolist()))
    starts, ends = marker_places(genome, markers)
    found = markers[[place in unsafe for place in zip(starts, ends, strict=True)]]
    if len(found) == np.count_nonzero(ends > starts):
        raise InputError(
            "every marker is too repetitive for a reduced genome. Set `scope: genome`, or give a prebuilt `index`."
        )
    if len(found):
        names = (f"{chrom}:{start}-{end}" for chrom, start, end in found[["chrom", "start", "end"]].to_numpy())
        log.warning(
            f"{len(found):,} of {len(markers):,} markers are too repetitive for `scope: markers`, "
            f"and are left out: {listing(names, 3)}. results/left_out_markers.tsv lists them."
        )
    return found
