"""Signs that calls count the wrong reads as methylated, as a bisulfite caller does with TAPS or 5-Base reads."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.calls.modifications import GIVE_5MC
from workflow_lib.errors import InputError

MIN_CONTROL_READS = 200
MIN_SITES = 2_000
_REMEDY = "For TAPS or 5-Base, give the alignments with `kit: taps`, or calls from a caller made for that chemistry."


def check_controls(source: str, levels: Mapping[str, tuple[float, int]]) -> None:
    """`levels` has the methylation and depth of cytosines that should be unmethylated."""
    for name, label in (("non_cpg", "non-CpG cytosines"), ("lambda", "lambda DNA")):
        level, depth = levels.get(name, (0.0, 0))
        if depth >= MIN_CONTROL_READS and level > 0.8:
            raise InputError(
                f"{source}: {level:.0%} of calls in {label} are methylated, so the chemistry is inverted or the DNA "
                f"was not converted. {_REMEDY}"
            )


def _by_density(blocks: Sequence[CpGCounts], min_depth: int = 1) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The levels of CpGs in islands, and of lone ones."""
    dense, lone = [np.zeros(0)], [np.zeros(0)]
    for block in blocks:
        level, span = (block.meth / block.depth)[2:-2], block.pos[4:] - block.pos[:-4]
        deep = block.depth[2:-2] >= min_depth
        dense.append(level[deep & (span < 30)])
        lone.append(level[deep & (span > 400)])
    return np.concatenate(dense), np.concatenate(lone)


def check_not_hmc(source: str, blocks: Sequence[CpGCounts], format: str) -> None:
    """5hmC is a thin, even layer that spares islands. A low mean alone does not show it.

    Captures of promoters or islands have some methylated CpGs, and unmethylated DNA has the same few calls everywhere.
    """
    in_islands, elsewhere = _by_density(blocks, min_depth=4)
    if len(elsewhere) < MIN_SITES or len(in_islands) < MIN_SITES / 20:
        return
    if max(0.01, 1.5 * in_islands.mean()) < elsewhere.mean() < 0.2 and np.mean(elsewhere >= 0.75) < 0.01:
        raise InputError(
            f"{source}: only {elsewhere.mean():.0%} of the calls outside CpG islands are modified, and hardly any CpG "
            f"in most of its reads, as in a file of 5hmC. {GIVE_5MC} If this is 5mC, set `format` to {format}."
        )


def check_islands(source: str, blocks: Sequence[CpGCounts]) -> None:
    """Vertebrates methylate lone CpGs and spare islands. Tumours narrow that gap, and inversion reverses it."""
    in_islands, elsewhere = _by_density(blocks)
    if min(len(in_islands), len(elsewhere)) >= MIN_SITES and in_islands.mean() > 0.65 and elsewhere.mean() < 0.3:
        raise InputError(
            f"{source}: CpG islands are {in_islands.mean():.0%} methylated and lone CpGs {elsewhere.mean():.0%}, the "
            f"reverse of a methylome, so the chemistry is inverted or the count columns are swapped. {_REMEDY}"
        )
