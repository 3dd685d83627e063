"""Short single-copy stretches of X, Y and the numbered chromosomes. Under `scope: markers` they show the sex."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.fastq.bitplanes import strand_planes
from workflow_lib.fastq.relatives import count_copies
from workflow_lib.fastq.seeds import SEED, make_table
from workflow_lib.files import cached_folder
from workflow_lib.genome.contigs import chromosome_kind
from workflow_lib.genome.fasta import Genome
from workflow_lib.tables import REGION

WINDOW = 400  # bases
WINDOWS = 100  # of each kind
CANDIDATES = 12  # for each window, since little of Y is free of repeats and of twins on X
# Coverage follows GC content, so all kinds get the same.
GC = (0.37, 0.47)
MIN_CPGS = 3  # their depth is the window's
_TRIED = 20 * CANDIDATES * WINDOWS  # half of Y is N
_MANY_COPIES = 32


def sex_windows(genome: Genome, version: int, threads: int = 1) -> pd.DataFrame:
    """Regions that follow from the genome alone, and are kept in the cache. A genome without X has none."""

    def build(folder: Path) -> None:
        _choose(genome, threads).to_csv(folder / "windows.csv", index=False)

    if not {"autosome", "x"} <= set(map(chromosome_kind, genome.lengths)):
        return pd.DataFrame(columns=REGION).astype({"start": int, "end": int})
    folder = cached_folder(f"sex-windows/{genome.key}-{version}", build)
    return pd.read_csv(folder / "windows.csv", dtype={"chrom": str, "start": int, "end": int})


def _choose(genome: Genome, threads: int) -> pd.DataFrame:
    windows = pd.concat([_candidates(genome, kind) for kind in ("autosome", "x", "y")], ignore_index=True)
    if windows.empty:
        return windows
    copies = pd.Series(_copies(genome, _bases(genome, windows), threads))
    ranks = copies.groupby(windows["chrom"].map(chromosome_kind)).rank(method="first", pct=True)
    return windows[ranks <= 1 / CANDIDATES]


def _candidates(genome: Genome, kind: str) -> pd.DataFrame:
    lengths = {chrom: length for chrom, length in genome.lengths.items() if chromosome_kind(chrom) == kind}
    step = max(sum(lengths.values()) // _TRIED, WINDOW)
    rows = [(chrom, at, at + WINDOW) for chrom, length in lengths.items() for at in range(0, length - WINDOW, step)]
    tried = pd.DataFrame(rows, columns=REGION).astype({"start": int, "end": int})
    bases = _bases(genome, tried)
    gc = np.isin(bases, list(b"CG")).mean(axis=1)
    cpgs = ((bases[:, :-1] == ord("C")) & (bases[:, 1:] == ord("G"))).sum(axis=1)
    tried = tried[np.isin(bases, list(b"ACGT")).all(axis=1) & (gc >= GC[0]) & (gc <= GC[1]) & (cpgs >= MIN_CPGS)]
    return tried.iloc[np.linspace(0, len(tried) - 1, min(len(tried), CANDIDATES * WINDOWS)).astype(int)]


def _bases(genome: Genome, windows: pd.DataFrame) -> NDArray[np.uint8]:
    return np.frombuffer(genome.stretches(windows.itertuples(index=False)), np.uint8).reshape(-1, WINDOW)


def _copies(genome: Genome, bases: NDArray[np.uint8], threads: int) -> NDArray[np.float64]:
    """How often the genome has each window's seeds, on average. A seed that is common by chance counts little."""
    positions = np.arange(bases.size, dtype=np.int32).reshape(bases.shape)[:, : WINDOW - SEED]
    table = make_table(strand_planes(bases.ravel(), False), positions.ravel(), np.zeros(0, np.uint8))
    copies = np.zeros(bases.size)
    copies[table.positions] = np.repeat(count_copies(genome, table, threads), np.diff(table.rows))
    return copies[positions].clip(max=_MANY_COPIES).mean(axis=1)
