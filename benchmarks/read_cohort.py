"""What the read benchmarks share: a genome with real repeats, libraries from it, and runs of the workflow."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import DATA, Cost, run
from numpy.typing import NDArray

from workflow_lib.demo.reads import BASES, Library, find_cpgs, simulate_fragments, write_fastq
from workflow_lib.genome.fasta import open_genome
from workflow_lib.project.home import WORKFLOW

Sequences = dict[str, NDArray[np.uint8]]
REAL = DATA / "reads"
REAL_SAMPLES = {name: [REAL / f"{name}_{mate}.fastq.gz" for mate in (1, 2)] for name in ("SRR14580504", "SRR14580505")}
REAL_PROJECT = {"genome": REAL / "genome.fa.gz", "atlas": REAL / "atlas.tsv", "build": "panel"}
MARKER_WIDTH, CELL_TYPES = 501, 4
DIVERGENCE, TWIN_DIVERGENCE, TWIN_FLANK = 0.1, 0.01, 700


@dataclass(frozen=True, eq=False)
class World:
    sequences: Sequences
    markers: pd.DataFrame  # chrom, start, end; every tenth has a near-identical copy on the contig `twins`

    def write(self, fasta: Path) -> Path:
        with fasta.open("wb") as handle:
            for name, bases in self.sequences.items():
                handle.writelines([f">{name}\n".encode(), bases.tobytes(), b"\n"])
        return fasta

    def around_markers(self, flank: int) -> list[tuple[str, int, int]]:
        return [(chrom, start - flank, end + flank) for chrom, start, end in self.markers.to_numpy()]

    def marker_levels(self) -> NDArray:
        """(types, markers): each marker is unmethylated in one type."""
        return np.where(np.arange(len(self.markers)) % CELL_TYPES == np.arange(CELL_TYPES)[:, None], 0.1, 0.85)

    def levels(self, sequences: Sequences) -> list[dict[str, NDArray]]:
        cpgs = {name: find_cpgs(bases) for name, bases in sequences.items()}
        levels = [{name: np.full(len(at), 0.75) for name, at in cpgs.items()} for _ in range(CELL_TYPES)]
        for by_chrom, row in zip(levels, self.marker_levels(), strict=True):
            for (chrom, start, end), level in zip(self.markers.to_numpy(), row, strict=True):
                by_chrom[chrom][slice(*np.searchsorted(cpgs[chrom], [start, end]))] = level
        return levels

    def write_atlas(self, path: Path) -> Path:
        """With each window's true mean, which differs from its marker's level where windows overlap."""
        sequences = {chrom: self.sequences[chrom] for chrom in self.markers.chrom.unique()}
        cpgs = {chrom: find_cpgs(bases) for chrom, bases in sequences.items()}
        windows = [(chrom, slice(*np.searchsorted(cpgs[chrom], bounds))) for chrom, *bounds in self.markers.to_numpy()]
        columns = {
            f"type{number}": [levels[chrom][window].mean() for chrom, window in windows]
            for number, levels in enumerate(self.levels(sequences))
        }
        self.markers.assign(**columns).to_csv(path, sep="\t", index=False)
        return path


def mutate(bases: NDArray[np.uint8], rate: float, rng: np.random.Generator) -> NDArray[np.uint8]:
    copy = bases.copy()
    at = rng.integers(len(copy), size=int(rate * len(copy)))
    copy[at] = BASES[(np.searchsorted(BASES, copy[at]) + rng.integers(1, 4, len(at))) % 4]
    return copy


def make_world(megabases: float, rng: np.random.Generator, share: float = 0.001) -> World:
    """The real sequence, then diverged copies of it up to this size. Markers lie at its CpGs, in repeats or not."""
    real = {}
    for file in sorted((DATA / "genome").glob("*.fa.gz")):
        genome = open_genome(file)
        bases = np.concatenate([genome.sequence(name) for name in genome.lengths])
        real[file.name.split("_")[1].removesuffix(".fa.gz")] = bases[np.isin(bases, BASES)]
    whole, sequences = np.concatenate(list(real.values())), dict(real)
    for number, done in enumerate(range(len(whole), int(megabases * 1e6), len(whole))):
        sequences[f"copy{number}"] = mutate(whole[: int(megabases * 1e6) - done], DIVERGENCE, rng)
    sites = pd.concat(
        pd.DataFrame({"chrom": name, "start": find_cpgs(bases[1000:-1000]) + 1000 - MARKER_WIDTH // 2})
        for name, bases in real.items()
    )
    count = int(share * sum(map(len, sequences.values())) / MARKER_WIDTH)
    markers = sites.sample(count, random_state=rng, ignore_index=True).assign(end=lambda x: x.start + MARKER_WIDTH)
    twins = [real[chrom][start - TWIN_FLANK : end + TWIN_FLANK] for chrom, start, end in markers.to_numpy()[::10]]
    sequences["twins"] = mutate(np.concatenate(twins), TWIN_DIVERGENCE, rng)
    return World(sequences, markers)


def run_project(
    folder: Path, samples: Mapping[str, Sequence[Path]], *targets: str, cores: int = 2, **settings: Any
) -> Cost:
    """Run the workflow in `folder` up to these targets."""
    folder.mkdir(exist_ok=True)
    sheet = pd.DataFrame([(name, *files) for name, files in samples.items()], columns=["sample", "file", "file2"])
    sheet.to_csv(folder / "samples.tsv", sep="\t", index=False)
    (folder / "config.json").write_text(json.dumps({"samples": "samples.tsv", **settings}, default=os.fspath))
    command = [sys.executable, "-m", "snakemake", *targets]
    command += ["--snakefile", str(WORKFLOW / "Snakefile"), f"--cores={cores}", "--configfile", "config.json"]
    with (folder / "snakemake.log").open("a") as log:
        try:
            return run(command, cwd=folder, stderr=log)
        except subprocess.CalledProcessError:
            sys.exit(Path(log.name).read_text()[-4000:])


def write_library(folder: Path, name: str, library: Library, rng: np.random.Generator, **options: Any) -> list[Path]:
    files = [folder / f"{name}_{mate}.fq.gz" for mate in (1, 2)]
    write_fastq(library, files[0], files[1], rng, **options)
    return files


def whole_genome_library(world: World, pairs: int, rng: np.random.Generator) -> Library:
    return simulate_fragments(world.sequences, [dict.fromkeys(world.sequences, 0.75)], [1], pairs, rng, duplicates=0.05)


def chain_targets(name: str, protocol: str) -> list[str]:
    """FASTQ to counts. The paper's chain includes FastQC."""
    return ["results/counts.tsv", *[f"work/qc/fastqc/{name}_lane1"] * (protocol == "bismark")]


@contextmanager
def workspace(folder: Path | None) -> Iterator[Path]:
    """A fresh folder for projects. The genomes' indexes stay in `folder`, if one is given."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        os.environ["CYTOSIFT_CACHE"] = str(Path(folder or name, "cache").absolute())
        yield Path(name).absolute()
