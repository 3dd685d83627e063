"""The demo's genome, cell types and plasma samples. The sheets in config/ say which files there are."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from xopen import xopen

from workflow_lib.demo import references
from workflow_lib.demo.reads import BASES, find_cpgs, simulate_fragments, write_fastq
from workflow_lib.errors import InputError
from workflow_lib.files import atomic
from workflow_lib.io.sample_tables import read_sheet
from workflow_lib.io.spreadsheet import write_table
from workflow_lib.project.home import WORKFLOW

PAIRS = 30_000
CONTIGS = {"chr1": 42_000, "chr2": 28_000, "lambda": 2_000}
ISLAND_SPACING, ISLAND_LENGTH = 700, 500
# Neutrophil, monocyte, T cell, liver, placenta.
TYPICAL = {"control": (0.48, 0.2, 0.22, 0.1, 0.0), "pregnant": (0.42, 0.17, 0.18, 0.08, 0.15)}


def simulate_demo(folder: Path, truth: Path, *, pairs: int = PAIRS, seed: int = 0) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} holds files, but not the demo's genome. Remove it, or use another folder.")
    rng = np.random.default_rng(seed)
    reference_sheet, sample_sheet = (
        read_sheet(WORKFLOW / "config" / f"{name}.tsv") for name in ("references", "samples")
    )
    cell_types = list(reference_sheet["cell_type"].unique())
    sequences = {chrom: _sequence(length, rng) for chrom, length in CONTIGS.items()}
    levels = [
        {chrom: _levels(chrom, s, i, len(cell_types)) for chrom, s in sequences.items()} for i in range(len(cell_types))
    ]

    with atomic(folder) as partial:
        partial.mkdir()
        with xopen(partial / "genome.fa.gz", "wb", threads=0) as fasta:
            fasta.writelines(b">%b\n%b\n" % (chrom.encode(), bases.tobytes()) for chrom, bases in sequences.items())
        references.write_chain(partial / "demo1-to-demo2.chain", CONTIGS)
        for row in reference_sheet.itertuples():
            cytosines = references.sequence_methylome(sequences, levels[cell_types.index(row.cell_type)], rng)
            if row.build == "demo1":
                cytosines = references.on_older_build(cytosines, CONTIGS)
            references.write_methylome(
                cytosines, partial / Path(row.file).name, partial / Path(row.file2).name, CONTIGS
            )

        rows = []
        for (sample, group), lanes in sample_sheet.groupby(["sample", "group"], sort=False):
            shares = rng.gamma(60 * np.array(TYPICAL[group]))
            shares /= shares.sum()
            rows += [(sample, *pair) for pair in zip(cell_types, shares.round(4), strict=True)]
            library = simulate_fragments(sequences, levels, shares, pairs, rng, duplicates=0.03)
            for number, lane in enumerate(lanes.itertuples()):
                mates = (partial / Path(lane.file).name, partial / Path(lane.file2).name)
                write_fastq(library[number :: len(lanes)], *mates, rng, name=f"{sample}_{number}")
        with atomic(truth) as draft:
            write_table(draft, pd.DataFrame(rows, columns=["sample", "cell_type", "proportion"]))
            if truth.exists() and truth.read_bytes() != draft.read_bytes():
                raise InputError(f"{truth} is not the demo's, and would be overwritten. Use another folder.")


def _sequence(length: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Random bases, poor in CpGs as in mammals but for evenly spaced islands."""
    sequence = rng.choice(BASES, length, p=[0.29, 0.21, 0.21, 0.29])
    cpgs = find_cpgs(sequence)
    sequence[cpgs[(cpgs % ISLAND_SPACING >= ISLAND_LENGTH) & (rng.random(len(cpgs)) < 0.85)]] = ord("T")
    return sequence


def _levels(chrom: str, sequence: NDArray[np.uint8], cell_type: int, n_types: int) -> NDArray[np.float64]:
    """Each island is unmethylated in one cell type alone. Lambda is the unmethylated spike-in."""
    island, within = np.divmod(find_cpgs(sequence), ISLAND_SPACING)
    if chrom == "lambda":
        return np.zeros(len(island))
    return np.where((island % n_types == cell_type) & (within < ISLAND_LENGTH), 0.03, 0.93)
