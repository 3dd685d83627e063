"""How often each check of a library fires, on simulated libraries with its fault and on sound ones.

python benchmarks/library_checks.py [SEEDS]

Molecules are drawn one by one on a genome of 1.4 Mb. As in people, X is poorer in CpGs, half of Y cannot be mapped,
and Y has a satellite that takes reads in both sexes. Coverage is uneven in the same way in every library.
"""

import argparse
import os
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.fastq.sex_windows import MIN_CPGS, WINDOW, WINDOWS
from workflow_lib.genome.fasta import open_genome
from workflow_lib.qc.molecules import gain_if_doubled
from workflow_lib.qc.review import WHITE_CELLS, library_warnings, review_libraries, with_sheet_sex
from workflow_lib.qc.sex import with_window_depths
from workflow_lib.qc.summary import summarised

LENGTHS = {"chr1": 300_000, "chr2": 250_000, "chr3": 200_000, "chr4": 150_000, "chrX": 400_000, "chrY": 100_000}
BIN, SIZE = 500, 167
FLAGS = {
    "same library": "same molecules",
    "sex": "the sheet says",
    "chromosome": "no reads on",
    "white cells": WHITE_CELLS,
    "exhausted": "exhausted",
}
ASSAYS = {"genome": (0.3, 1, 5, 30), "panel": (10, 100)}  # and their depths
# Fragment sizes: the share, median and spread (of the logarithm) of each part.
SOUND_SIZES = {
    "plasma": [(0.9, 166, 0.08), (0.1, 335, 0.1)],
    "plasma with much dinucleosome": [(0.8, 167, 0.09), (0.17, 340, 0.1), (0.03, 510, 0.08)],
    "plasma with tumour": [(0.6, 166, 0.08), (0.3, 143, 0.12), (0.1, 310, 0.12)],
    "single-stranded plasma": [(0.6, 160, 0.12), (0.33, 70, 0.35), (0.07, 320, 0.12)],
    "sheared to 180": [(1, 180, 0.3)],
    "sheared to 200, with a long tail": [(1, 205, 0.45)],
    "sheared to 350": [(1, 350, 0.25)],
    "fixed tumour tissue": [(1, 160, 0.7)],
}
SPOILED_SIZES = {
    "a nucleosome ladder": [(0.6, 167, 0.08), (0.28, 345, 0.1), (0.12, 520, 0.08)],
    "30% long DNA": [(0.63, 166, 0.08), (0.07, 335, 0.1), (0.3, 450, 0.35)],
    "60% broken long DNA": [(0.36, 166, 0.08), (0.04, 335, 0.1), (0.6, 300, 0.4)],
}


@dataclass(frozen=True)
class Molecules:
    chrom: np.ndarray
    start: np.ndarray
    state: np.ndarray  # a CpG is methylated if its level is above this, so a molecule's CpGs go together

    def __getitem__(self, rows):
        return Molecules(self.chrom[rows], self.start[rows], self.state[rows])

    def __len__(self):
        return len(self.start)


class World:
    def __init__(self, folder, rng):
        text = ""
        for chrom, length in LENGTHS.items():
            bases = np.full(length // 2, "AT")
            density = rng.gamma(2, 0.008 if chrom == "chrX" else 0.01, length // BIN).repeat(BIN // 2)
            bases[rng.random(length // 2) < density] = "CG"
            text += f">{chrom}\n{''.join(bases)}\n"
        Path(folder, "genome.fa").write_text(text)
        self.genome, self.rng = open_genome(Path(folder, "genome.fa")), rng
        self.chrom = np.repeat(np.arange(len(LENGTHS)), [length // BIN for length in LENGTHS.values()])
        self.start = np.concatenate([np.arange(0, length, BIN) for length in LENGTHS.values()])
        self.ease = rng.gamma(10, 0.1, len(self.start)) * ((self.chrom < 5) | (self.start < LENGTHS["chrY"] / 2))
        self.captured = np.where(rng.random(len(self.start)) < 0.12, rng.lognormal(0, 0.5, len(self.start)), 0)
        self.levels = {chrom: rng.beta(1.2, 0.4, self.genome.cpg_count(chrom)) for chrom in LENGTHS}

    def molecules(self, depth, assay="genome", male=0.0):
        """`male` is the share of the DNA that is a man's, or a male fetus's."""
        dose = np.array([1, 1, 1, 1, 1 - male / 2, male / 2 + 0.005])[self.chrom]
        dose[np.flatnonzero(self.chrom == 5)[3]] = 20
        rate = depth * BIN / SIZE * dose * self.ease * (self.captured if assay == "panel" else 1)
        bins = np.repeat(np.arange(len(rate)), self.rng.poisson(rate))
        start = self.start[bins] + self.rng.integers(BIN, size=len(bins))
        return Molecules(self.chrom[bins], start, self.rng.random(len(bins)))

    def counts(self, molecules):
        for number, chrom in enumerate(LENGTHS):
            own, cpgs = molecules[molecules.chrom == number], self.genome.cpgs(chrom)
            first, last = np.searchsorted(cpgs, [own.start, own.start + SIZE])
            calls = last - first
            site = np.arange(calls.sum()) + np.repeat(last - calls.cumsum(), calls)
            errors = self.rng.random(len(site)) < 0.003
            methylated = (self.levels[chrom][site] > own.state.repeat(calls)) ^ errors
            meth, depth = (np.bincount(at, minlength=len(cpgs)) for at in (site[methylated], site))
            yield CpGCounts(chrom, cpgs[depth > 0], meth[depth > 0], depth[depth > 0])

    def notes(self, molecules, with_genome=True):
        notes = {}
        list(summarised(self.counts(molecules), self.genome if with_genome else None, list(LENGTHS)[:4], notes))
        return notes

    def window_notes(self, molecules):
        """As under `scope: markers`. The windows lie where reads can be mapped."""
        rows, notes = [], {}
        for chrom, end in (("chr1", 300_000), ("chrX", 400_000), ("chrY", 50_000)):
            starts = np.arange(0, end, WINDOW)
            cpgs = np.diff(np.searchsorted(self.genome.cpgs(chrom), [starts, starts + WINDOW]), axis=0)[0]
            rows += [(chrom, start, start + WINDOW) for start in starts[cpgs >= MIN_CPGS][:WINDOWS]]
        windows = pd.DataFrame(rows, columns=["chrom", "start", "end"])
        list(with_window_depths(self.counts(molecules), windows, self.genome, notes))
        return notes


def sizes(parts, n, rng):
    shares, medians, spreads = np.array(parts).T
    part = rng.choice(len(parts), n, p=shares)
    return np.bincount(rng.lognormal(np.log(medians[part]), spreads[part]).astype(int).clip(20, 1000)).tolist()


def copies(reads_each, n, rng):
    """How many of `n` unevenly amplified molecules are seen once, twice, ..., and the gain from twice the reads."""
    rate = reads_each * rng.gamma(4, 0.25, n)
    seen = rng.poisson(rate)
    return np.bincount(seen)[1:].tolist(), np.count_nonzero(seen + rng.poisson(rate)) / np.count_nonzero(seen) - 1


def flags(notes, sexes=None):
    """By sample."""
    reviewed = with_sheet_sex(review_libraries(notes), sexes or {})
    reasons = {name: "; ".join(library_warnings(own)) for name, own in reviewed.items()}
    return {name: {flag for flag, words in FLAGS.items() if words in text} for name, text in reasons.items()}


def trial(world, depth, assay, with_genome):
    """Yields the fault, which is None for a sound library; the case; and the flags that were raised."""
    rng, draw = world.rng, lambda male=0.0, more=1: world.molecules(more * depth, assay, male)
    woman, man, pool = draw(), draw(1), draw(more=2)
    half = [pool[rng.random(len(pool)) < 0.5] for _ in range(2)]
    cohorts = [
        {"woman": woman, "the same woman again": draw(), "man": man, "pregnant with a boy": draw(0.2)},
        {"a woman stated as male": woman, "a man stated as female": man},
        {"first": woman, "the same reads": woman},
        {"first": woman, "half of the same reads": woman[rng.random(len(woman)) < 0.5]},
        {"first": half[0], "sequenced again, half shared": half[1]},
        {"chr3 lost": man[man.chrom != 2]},
    ]
    sexes = {"man": "M", "a woman stated as male": "male", "chr3 lost": "m"}
    for fault, cohort in zip((None, "sex", *["same library"] * 3, "chromosome"), cohorts, strict=True):
        notes = {name: world.notes(molecules, with_genome) for name, molecules in cohort.items()}
        for name, raised in flags(notes, dict.fromkeys(cohort, "F") | sexes).items():
            if name != "first":
                yield None if fault == "chromosome" and assay == "panel" else fault, name, raised


def window_trial(world, depth, assay):
    """Like `trial`, for the sex under `scope: markers`."""
    woman, man, pregnant = (world.molecules(depth, assay, male) for male in (0, 1, 0.2))
    cohort = {"woman": woman, "man": man, "pregnant with a boy": pregnant, "man who lost Y": man[man.chrom != 5]}
    notes = {name: world.window_notes(molecules) for name, molecules in cohort.items()}
    for name, raised in flags(notes, {name: "M" if name.startswith("man") else "F" for name in notes}).items():
        yield None, name, raised
    swapped = {"a woman stated as male": notes["woman"], "a man stated as female": notes["man"]}
    for name, raised in flags(swapped, dict(zip(swapped, "MF", strict=True))).items():
        yield "sex", name, raised


def main(seeds, folder):
    found, false, errors = defaultdict(lambda: defaultdict(list)), [], []

    def record(fault, case, setting, raised):
        false.append((case, setting, raised - {fault}))
        if fault:
            found[fault, case][setting].append(fault in raised)

    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        world = World(folder, rng)
        for assay, depths in ASSAYS.items():
            for depth, with_genome in [(depth, True) for depth in depths] + [(d, False) for d in depths if d >= 5]:
                setting = f"{assay} {depth}x{'' if with_genome else ', no FASTA'}"
                for fault, case, raised in trial(world, depth, assay, with_genome):
                    record(fault, case, setting, raised)
            for depth in depths:
                for fault, case, raised in window_trial(world, depth, assay):
                    record(fault, case, f"{assay} {depth}x, markers", raised)
        for n in (500, 5000, 100_000):
            for case, parts in (SOUND_SIZES | SPOILED_SIZES).items():
                raised = flags({"": {"fragment_sizes": sizes(parts, n, rng)}})[""]
                record("white cells" if case in SPOILED_SIZES else None, case, f"{n} fragments", raised)
            for reads_each in (0.05, 0.5, 1.5, 6, 20):
                seen, gain = copies(reads_each, n, rng)
                errors += [abs(gain_if_doubled(seen) - gain)] * (n == 100_000)
                raised = flags({"": {"copies": seen}})[""]
                record("exhausted" if reads_each > 5 else None, f"{reads_each} reads each", f"{n} molecules", raised)
    for (fault, case), settings in found.items():
        print(f"{fault}: {case}\n   ", "; ".join(f"{key}: {sum(own)}/{len(own)}" for key, own in settings.items()))
    wrong = [row for row in false if row[2]]
    print(f"Libraries with a flag for a fault that they do not have: {len(wrong)} of {len(false)}", *wrong, sep="\n")
    print(f"Largest error in the gain from twice the reads, with 100,000 molecules: {max(errors):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="?", default=20)
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CYTOSIFT_CACHE"] = scratch
        main(seeds, scratch)
