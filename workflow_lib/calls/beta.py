"""wgbstools' .beta and .lbeta: methylated reads and depth for every CpG of a genome, with no coordinates."""

from collections.abc import Iterator

import numpy as np

from workflow_lib.calls.rows import BOTH, Rows
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import natural_order
from workflow_lib.genome.fasta import Genome
from workflow_lib.io.streams import CHUNK_BYTES, open_bytes


def cpg_index(genome: Genome) -> dict[str, range]:
    """The numbers, from 0, that wgbstools gives each chromosome's CpGs. It leaves out scaffolds."""
    index, first = {}, 0
    for chrom in sorted(genome.lengths, key=natural_order):
        if natural_order(chrom)[0] < 2:
            index[chrom] = range(first, first := first + genome.cpg_count(chrom))
    return index


def beta_type(path: StrPath, genome: Genome) -> np.dtype | None:
    """The counts' type, if the file's size fits the genome: size is the only sign of format and build."""
    cpgs, size = sum(map(len, cpg_index(genome).values())), 0
    with open_bytes(path) as handle:
        while size <= 4 * cpgs and (chunk := handle.read(CHUNK_BYTES)):
            size += len(chunk)
    return np.dtype(f"<u{size // cpgs // 2}") if cpgs and size in (2 * cpgs, 4 * cpgs) else None


def beta_rows(path: StrPath, genome: Genome) -> Iterator[Rows]:
    index, dtype = cpg_index(genome), beta_type(path, genome)
    if dtype is None:
        cpgs = sum(map(len, index.values()))
        raise InputError(
            f"{path} does not have the {2 * cpgs:,} bytes of a .beta file for this genome's {cpgs:,} CpGs. It is "
            "truncated or on another build. Give the FASTA that wgbstools used: masking changes the count too."
        )
    with open_bytes(path) as handle:
        for chrom, numbers in index.items():
            meth, depth = np.frombuffer(handle.read(2 * dtype.itemsize * len(numbers)), dtype).reshape(-1, 2).T
            if (meth > depth).any():
                raise InputError(f"{path} has more methylated reads than depth on {chrom}, so it is no .beta file.")
            covered = np.flatnonzero(depth)
            yield Rows.of(chrom, genome.cpgs(chrom)[covered], BOTH, meth[covered], depth[covered])
