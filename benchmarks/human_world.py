"""A genome of human size, made from real sequence so that its repeats come in large numbers, and its libraries."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA
from numpy.typing import NDArray
from read_cohort import MARKER_WIDTH, TWIN_FLANK, World, mutate

from workflow_lib.demo.reads import BASES, Library, find_cpgs, simulate_fragments
from workflow_lib.genome.fasta import Genome, open_genome

CHROMOSOME_X = Path("/usr/share/doc/smalt/test/data/hs37chrXtrunc.fa.gz")  # from Debian's smalt-examples
WORD, REPEATED, STRETCH = 15, 6, 2000
# How far each stretch of a copy's repeats has diverged from the original, and how often. The rest is all but new.
DIVERGENCES, SHARES, ELSEWHERE = (0.005, 0.02, 0.04, 0.08), (0.02, 0.05, 0.13, 0.8), 0.6
TWIN_DIVERGENCES = (0.0, 0.01, 0.03)
MIXTURE = [0.5, 0.3, 0.15, 0.05]


def real_sequence(chromosome_x: Path) -> dict[str, NDArray[np.uint8]]:
    real = {}
    for number, file in enumerate([*sorted((DATA / "genome").glob("*.fa.gz")), chromosome_x]):
        genome = open_genome(file)
        bases = np.concatenate([genome.sequence(name) for name in genome.lengths])
        real[f"real{number}"] = bases[np.isin(bases, BASES)]
    return real


def in_repeat(bases: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Where a fifth of the words around a base occur often."""
    codes, words = np.searchsorted(BASES, bases).astype(np.uint32), np.zeros(len(bases), np.uint32)
    for offset in range(WORD):
        words = words << 2 | np.roll(codes, -offset)
    distinct, counts = np.unique(words, return_counts=True)
    often = np.zeros(4**WORD, bool)
    often[distinct[counts >= REPEATED]] = True
    sums = np.cumsum(np.pad(often[words], (41 + WORD // 2, 39 - WORD // 2)), dtype=np.int32)
    return sums[80:] - sums[:-80] >= 16


def write_genome(fasta: Path, megabases: float, chromosome_x: Path, rng: np.random.Generator) -> None:
    """The real sequence, copies that keep its repeats, and near-identical twins of a tenth of the markers."""
    real = real_sequence(chromosome_x)
    whole = np.concatenate(list(real.values()))
    whole = whole[: len(whole) // STRETCH * STRETCH]
    repeats, codes = in_repeat(whole), np.searchsorted(BASES, whole).astype(np.uint8)
    print(f"{len(whole) / 1e6:.0f} Mb of real sequence, {repeats.mean():.0%} of it in repeats")
    twins = [
        mutate(real[chrom][start - TWIN_FLANK : end + TWIN_FLANK], TWIN_DIVERGENCES[number % 3], rng)
        for number, (chrom, start, end) in enumerate(marker_places(real, 10_000).to_numpy()[::10])
    ]
    with fasta.open("wb") as handle:
        for name, bases in (real | {"twins": np.concatenate(twins)}).items():
            handle.writelines([f">{name}\n".encode(), bases.tobytes(), b"\n"])
        for number, done in enumerate(range(len(whole), int(megabases * 1e6), len(whole))):
            limits = (
                (2**16 * rng.choice(DIVERGENCES, len(whole) // STRETCH, p=SHARES)).astype(np.uint16).repeat(STRETCH)
            )
            draws = np.frombuffer(rng.bytes(2 * len(whole)), np.uint16)
            changed = draws < np.where(repeats, limits, np.uint16(ELSEWHERE * 2**16))
            copy = ((codes + changed * (draws.astype(np.uint8) % 3 + 1)) & 3).tobytes().translate(b"ACGT" * 64)
            handle.writelines([f">copy{number}\n".encode(), copy[: int(megabases * 1e6) - done], b"\n"])


def marker_places(real: dict[str, NDArray[np.uint8]], count: int) -> pd.DataFrame:
    """Windows around CpGs, in repeats or not. Fewer are the first of more."""
    sites = pd.concat(
        pd.DataFrame({"chrom": name, "start": find_cpgs(bases[2000:-2000]) + 2000 - MARKER_WIDTH // 2})
        for name, bases in real.items()
    )
    markers = sites.sample(frac=1, random_state=0, ignore_index=True)[:count]
    return markers.assign(end=markers.start + MARKER_WIDTH)


def world_of(genome: Genome, markers: int) -> World:
    """With the contigs that hold markers or twins."""
    real = {name: genome.sequence(name) for name in genome.lengths if name.startswith("real")}
    return World(real | {"twins": genome.sequence("twins")}, marker_places(real, markers))


def with_variants(bases: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """A substitution in 1,000 bases, and in every 5,000 a deletion and then as long an insertion."""
    donor = mutate(bases, 0.001, rng)
    for start in range(0, len(donor) - 10_000, 10_000):
        gone, size = start + rng.integers(4000), rng.geometric(0.4)
        donor[gone : gone + 5000] = donor[gone + size : gone + size + 5000].copy()
        donor[gone + 5000 - size : gone + 5000] = rng.choice(BASES, size)
    return donor


def marker_library(
    world: World, pairs: int, rng: np.random.Generator, flank: int = 300, variants: bool = False
) -> Library:
    """From the markers and, as deeply, from their twins, which are methylated throughout."""
    donor = {name: with_variants(bases, rng) if variants else bases for name, bases in world.sequences.items()}
    twin = MARKER_WIDTH + 2 * TWIN_FLANK
    twins = [
        ("twins", n * twin + TWIN_FLANK - flank, (n + 1) * twin - TWIN_FLANK + flank)
        for n in range(-(-len(world.markers) // 10))
    ]
    regions = [*world.around_markers(flank), *twins]
    return simulate_fragments(donor, world.levels(donor), MIXTURE, pairs, rng, regions=regions, duplicates=0.05)


def background_library(genome: Genome, pairs: int, rng: np.random.Generator) -> Library:
    """From 40 stretches of 2 Mb, spread over the copies."""
    copies = [name for name, length in genome.lengths.items() if name.startswith("copy") and length > 4e6]
    starts = [(name, rng.integers(genome.lengths[name] - 2_000_000)) for name in rng.choice(copies, 40)]
    stretches = {f"{name}:{start}": genome.sequence(name, start, start + 2_000_000) for name, start in starts}
    return simulate_fragments(stretches, [dict.fromkeys(stretches, 0.75)], [1], pairs, rng)
