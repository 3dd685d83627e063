"""CpG counts from one build to another."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.calls.rows import Spill
from workflow_lib.calls.sites import (
    COLLISION,
    CPG,
    FATES,
    FEW,
    NOT_CPG,
    UNKNOWN_CONTIG,
    Sites,
    count_fates,
    note_losses,
)
from workflow_lib.files import StrPath
from workflow_lib.genome.chain import Chain
from workflow_lib.genome.contigs import natural_order
from workflow_lib.genome.fasta import Genome


def lift(
    blocks: Iterable[CpGCounts],
    chain_path: StrPath | Chain,
    genome: Genome | None,
    notes: dict[str, Any],
    *,
    source: str = "The table of calls",
) -> Iterator[CpGCounts]:
    """Move each CpG whose two bases lie in one block and that is a CpG of `genome`, the target, if that is given.

    CpGs that land on the same one are all dropped, since nothing says which is the true counterpart.
    `source` names the calls in messages.
    """
    chain = chain_path if isinstance(chain_path, Chain) else Chain(chain_path)
    sites = Sites(genome, chain)
    tally, contigs = np.zeros(len(FATES), np.int64), {}
    with Spill(3) as spill:
        for block in blocks:
            contigs[block.chrom] = chrom = chain.resolve(block.chrom)
            if chrom is None:
                tally[UNKNOWN_CONTIG] += len(block.pos)
                continue
            mapped = chain.map(chrom, block.pos)
            fates = sites.mapped_fates(mapped)
            tally += count_fates(fates)
            table = np.array([mapped.pos, block.meth, block.depth], np.int32)
            for target, members in sites.by_target(mapped, fates == CPG):
                spill.add(str(target), table.compress(members, axis=1))
        sites.check_reach(source, tally, contigs)
        if tally[NOT_CPG] > (tally[CPG] + FEW if tally[CPG] else 0):
            raise sites.wrong_build(source, tally[CPG] / (tally[CPG] + tally[NOT_CPG]))
        for chrom in sorted(spill.runs, key=natural_order):
            table = np.concatenate(list(spill.batches(chrom)), axis=1)
            order = np.argsort(table[0], kind="stable")
            repeated = np.diff(table[0].take(order), prepend=np.int32(-1), append=np.int32(-1)) == 0
            order = order[~(repeated[1:] | repeated[:-1])]
            tally[[CPG, COLLISION]] += np.array([-1, 1]) * (table.shape[1] - len(order))
            if len(order):
                yield CpGCounts(chrom, *table.take(order, axis=1))
    note_losses(source, tally, notes)
