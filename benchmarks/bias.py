"""How far end repair, duplicates and unconverted molecules move the default proportions, with and without corrections.

Each faulty library has the same molecules as its clean twin. Last come the masks that are chosen for real reads.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import DATA

import cytosift
from workflow_lib.atlas.evidence import choose_evidence, count_cohort, with_fragments
from workflow_lib.atlas.marker_tables import write_marker_table
from workflow_lib.caller.counts import alignment_notes
from workflow_lib.caller.fragments import alignment_fragments
from workflow_lib.caller.usable import CORRECTIONS
from workflow_lib.calls.fragments import Fragments
from workflow_lib.demo.reads import BASES, find_cpgs, simulate_fragments, write_bam
from workflow_lib.fastq.kits import KITS
from workflow_lib.genome.fasta import open_genome
from workflow_lib.tables import Atlas, MarkerTable

SHARES = {"neutrophil": 0.55, "lymphocyte": 0.25, "liver": 0.15, "placenta": 0.05, "lung": 0.0}
MARKERS, WIDTH, FLANK, SPACING = 250, 400, 80, 1200
KIT, OFF = KITS["standard"], dict.fromkeys(CORRECTIONS, False)
# Read length, whether paired, and the mean length of the jagged ends.
DESIGNS = [(100, True, 10), (100, True, 25), (150, True, 20), (50, True, 15), (150, False, 20)]
FAULTS = {"duplicates": 0.3, "unconverted": 0.03}
TISSUES = {"stem cell": {"A": 0.08, "T": 0.02, "C": 0.005}, "neuron": {"A": 0.2, "T": 0.05, "C": 0.015}}


class Experiment:
    def __init__(self, folder: Path, pairs: int) -> None:
        self.folder, rng = folder, np.random.default_rng(0)
        bases = rng.choice(BASES, MARKERS * SPACING, p=[0.29, 0.21, 0.21, 0.29])
        bases[(cpgs := find_cpgs(bases))[rng.random(len(cpgs)) < 0.55]] = ord("T")
        (folder / "genome.fa").write_bytes(b">chr1\n%b\n" % bases.tobytes())
        self.sequences, self.genome = {"chr1": bases}, open_genome(folder / "genome.fa")
        starts = np.arange(MARKERS) * SPACING + WIDTH
        self.markers = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + WIDTH})
        marker, within = np.divmod(find_cpgs(bases), SPACING)
        owner, usual = np.where(within // WIDTH == 1, marker % len(SHARES), -1), rng.beta(18, 2, len(marker))
        self.levels = [{"chr1": np.where(owner == own, 0.05, usual)} for own in range(len(SHARES))]
        alone = np.eye(len(SHARES))
        pure = {name: self.count(self.library(1 + n, alone[n], pairs // 3), OFF) for n, name in enumerate(SHARES)}
        self.atlas = Atlas(with_fragments(self.table(pure), pure), tuple(pure))

    def library(
        self, seed: int, shares: Any, pairs: int, length: int = 100, paired: bool = True, **faults: Any
    ) -> Path:
        rng, bam = np.random.default_rng(seed), self.folder / "reads.bam"
        copies = round(pairs * (duplicates := faults.pop("duplicates", 0)) / (1 - duplicates))
        options = {"regions": [("chr1", at - FLANK, at + WIDTH + FLANK) for at in self.markers["start"]], **faults}
        drawn = simulate_fragments(self.sequences, self.levels, shares, pairs, rng, mean_length=167, **options)
        drawn = drawn[np.append(np.arange(pairs), rng.integers(pairs, size=copies))]
        write_bam(drawn, bam, self.genome.lengths, rng, read_length=length, paired=paired)
        return bam

    def count(self, bam: Path, options: dict[str, bool]) -> Fragments:
        return alignment_fragments([bam], self.genome, KIT, self.markers, **options)

    def table(self, samples: dict[str, Fragments]) -> MarkerTable:
        sums = np.stack([own.sums(MARKERS) for own in samples.values()], axis=1)
        return MarkerTable.from_counts(self.markers, list(samples), *sums)

    def proportions(self, samples: dict[str, Fragments]) -> list[pd.DataFrame]:
        """Cell types by samples: from fragments, which is the default, and from single CpGs."""
        found, table = [], self.table(samples)
        for counts in (count_cohort(table, samples.values(), choose_evidence(self.atlas)), table):
            write_marker_table(self.folder / "counts.tsv", counts)
            rows = cytosift.deconvolve(self.folder / "counts.tsv", self.atlas).proportions
            found.append(rows.pivot(index="cell_type", columns="sample", values="proportion").fillna(0))
        return found


def masks_of(notes: dict[str, Any]) -> str:
    return " ".join("/".join(str(end["cycles"]) for end in mate.values()) for mate in notes["masked"])


def lost(corrected: Fragments, whole: Fragments) -> float:
    return 1 - corrected.sums(MARKERS)[1].sum() / whole.sums(MARKERS)[1].sum()


def simulated(folder: Path, pairs: int) -> None:
    experiment, shares = Experiment(folder, pairs), list(SHARES.values())
    print("Largest difference from the clean library's proportions, by fragments (by single CpGs)")
    print("reads    jag  masks 5'/3'    corrected        uncorrected     clean library's calls removed")
    for seed, (length, paired, jagged) in enumerate(DESIGNS, 100):
        bam = experiment.library(seed, shares, pairs, length, paired)
        samples = {"clean": experiment.count(bam, {}), "whole": experiment.count(bam, OFF)}
        bam = experiment.library(seed, shares, pairs, length, paired, jagged=jagged, **FAULTS)
        samples |= {"on": experiment.count(bam, {}), "off": experiment.count(bam, OFF)}
        errors = [own.sub(own["clean"], axis=0).abs().max() for own in experiment.proportions(samples)]
        print(
            f"{1 + paired} x {length:<4} {jagged:3}  {masks_of(alignment_notes([bam], experiment.genome, KIT)):13}",
            *(f" {errors[0][name]:.4f} ({errors[1][name]:.4f})" for name in ("on", "off")),
            f" {lost(samples['clean'], samples['whole']):.2%}",
            flush=True,
        )
    for seed, (tissue, non_cpg) in enumerate(TISSUES.items(), 200):
        bam = experiment.library(seed, shares, pairs // 5, non_cpg=non_cpg)
        print(
            f"Calls removed from a clean {tissue} library: {lost(*(experiment.count(bam, o) for o in ({}, OFF))):.2%}"
        )


def real(plot: Path | None) -> None:
    genome = open_genome(DATA / "reads/genome.fa.gz")
    notes = alignment_notes([DATA / "reads/SRR14580504_bismark.bam"], genome, KIT)
    print(f"\nSRR14580504: masks {masks_of(notes)}; {notes['unconverted_rate']:.2%} of molecules unconverted")
    levels = [np.divide(*np.array(mate).T) for mate in notes["mbias"]]
    for mate, own in enumerate(levels, 1):
        print(f"read {mate}:", *own[:8].round(2), f"... {np.median(own):.2f} ...", *own[-4:].round(2))
    if plot:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 3), layout="constrained")
        for mate, (axes, own) in enumerate(zip(figure.subplots(1, 2, sharey=True), levels, strict=True)):
            first, last = (end["cycles"] for end in notes["masked"][mate].values())
            axes.plot(np.arange(len(own)) + 1, own)
            axes.set(title=f"Read {mate + 1}", xlabel="Cycle (grey: masked)", ylabel="CpG methylation", ylim=(0, 1))
            for start, cycles in ((0, first), (len(own) - last, last)):
                axes.axvspan(start + 0.5, start + cycles + 0.5, color="0.8", linewidth=0)
        figure.savefig(plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=100_000, help="distinct molecules in a library")
    parser.add_argument("--plot", type=Path, help="an image file for the real reads' M-bias and masks")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        simulated(Path(folder), args.pairs)
    if DATA.exists():
        real(args.plot)


if __name__ == "__main__":
    main()
