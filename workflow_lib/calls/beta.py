"""wgbstools' .beta and .lbeta: methylated reads and depth for every CpG of a genome, with no coordinates."""

from collections.abc import Iterator

import numpy as np

from workflow_lib.calls.numbering import PUBLISHED, Numbering, numberings
from workflow_lib.calls.rows import BOTH, Rows
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import Genome
from workflow_lib.io.streams import CHUNK_BYTES, open_bytes


def beta_numbering(path: StrPath, genome: Genome) -> tuple[Numbering | None, int]:
    """The numbering that the file's size fits, and that size: it is the only sign of format and build."""
    candidates, size = numberings(genome), 0
    limit = 4 * max(candidates[-1].total, *(published.total for published in PUBLISHED.values()))
    with open_bytes(path) as handle:
        while size <= limit and (chunk := handle.read(CHUNK_BYTES)):
            size += len(chunk)
    return next((own for own in candidates if size and size in (2 * own.total, 4 * own.total)), None), size


def beta_rows(path: StrPath, genome: Genome) -> Iterator[Rows]:
    numbering, size = beta_numbering(path, genome)
    if numbering is None:
        raise _other_size(path, genome, size)
    numbering.announce(path)
    with open_bytes(path) as handle:
        counts = np.frombuffer(handle.read(), f"<u{size // numbering.total // 2}").reshape(-1, 2)
    for chrom, numbers in numbering.chroms.items():
        meth, depth = counts[numbers.start : numbers.stop].T
        if (meth > depth).any():
            raise InputError(f"{path} has more methylated reads than depth on {chrom}, so it is no .beta file.")
        positions = numbering.positions(chrom)
        covered = np.flatnonzero((depth > 0) & (positions >= 0))
        yield Rows.of(chrom, positions[covered], BOTH, meth[covered], depth[covered])


def _other_size(path: StrPath, genome: Genome, size: int) -> InputError:
    for build, published in PUBLISHED.items():
        if size in (2 * published.total, 4 * published.total):
            return InputError(
                f"{path} is a .beta file for the {published.total:,} CpGs of UCSC's {build}, which this genome does "
                f"not have. Give {build} as the genome, or first run `cytosift convert --genome {build}` on the file."
            )
    cpgs = numberings(genome)[-1].total
    return InputError(
        f"{path} does not have the {2 * cpgs:,} bytes of a .beta file for this genome's {cpgs:,} CpGs. It is "
        "truncated or on another build. Give the FASTA that wgbstools used: masking changes the count too."
    )
