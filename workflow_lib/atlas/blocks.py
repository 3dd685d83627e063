"""Blocks: runs of neighbouring CpGs at which one cell type differs from its closest rival in every replicate."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.tables import Floats

MIN_CONTRAST = 0.1  # in level, for a CpG to support a block
MIN_CPGS = 3  # supporting CpGs in a block
MAX_GAP = 250  # bases between two of them
MAX_SKIPPED = 1  # usable CpGs between two of them, since one CpG's level is noisy
MAX_WIDTH = 1000  # bases; longer runs are cut, so that no marker outweighs the rest

# `step` counts along the contig's usable CpGs; `side` is 2 x the cell type, plus 1 if it is the most methylated.
SUPPORT = np.dtype([("pos", np.int32), ("step", np.int32), ("side", np.int16), ("contrast", np.float32)])


def supporting_cpgs(pos: NDArray[np.integer], step: NDArray[np.integer], levels: Floats) -> NDArray[np.void]:
    """The CpGs at which one type stands apart from all others. `levels` is (n_types, n_cpgs), NaN where missing."""
    by_cpg = np.ascontiguousarray(levels.T, dtype=np.float32)
    ordered = np.sort(by_cpg)  # NaN sorts last
    cpgs, last = np.arange(len(pos)), len(levels) - 1 - np.isnan(levels).sum(axis=0)
    found = []
    for hyper, (extreme, rival) in enumerate([(0, 1), (last, last - 1)]):
        contrast = np.abs(ordered[cpgs, extreme] - ordered[cpgs, rival])
        at = np.flatnonzero(contrast >= MIN_CONTRAST)
        owner = (by_cpg[at] == ordered[cpgs, extreme][at, None]).argmax(axis=1)
        found.append(np.rec.fromarrays([pos[at], step[at], 2 * owner + hyper, contrast[at]], dtype=SUPPORT))
    return np.concatenate(found)


def find_runs(support: NDArray[np.void]) -> pd.DataFrame:
    """One contig's candidate blocks: start, end, type (a row number), hyper and a rough score."""
    support = support[np.argsort(support["side"], kind="stable")]
    pos, step, side = support["pos"], support["step"], support["side"]
    begins = np.ones(len(support), dtype=bool)
    begins[1:] = (np.diff(side) != 0) | (np.diff(pos) > MAX_GAP) | (np.diff(step) > MAX_SKIPPED + 1)
    piece = (pos - pos[begins][np.cumsum(begins) - 1]) // MAX_WIDTH
    begins[1:] |= np.diff(piece) != 0
    first, last = np.flatnonzero(begins), np.flatnonzero(np.roll(begins, -1))
    # Two imagined CpGs without contrast favour the long run over the lucky one.
    score = np.add.reduceat(support["contrast"], first) / (step[last] - step[first] + 3)
    runs = {"start": pos[first], "end": pos[last] + 2, "type": side[first] // 2, "hyper": side[first] % 2 == 1}
    return pd.DataFrame({**runs, "score": score})[last - first + 1 >= MIN_CPGS]


def contrasts(replicates: Iterable[tuple[int, Floats, Floats | None]], n_types: int, n_markers: int) -> Floats:
    """How far each type's least distinct replicate lies below, and above, every replicate of every other type.

    `replicates` gives each one's type, levels and depth. Levels from counts are first moved towards each other
    by their standard errors. Returns shape (2, n_types, n_markers); NaN where a type has no data.
    """
    lowest, highest = np.full((2, n_types, n_markers), np.nan)
    for row, levels, depth in replicates:
        error: Floats | float = 0.0
        if depth is not None:
            shrunk = (levels * depth + 1) / (depth + 2)  # so that 0 of 3 reads is not certain
            error = np.sqrt(shrunk * (1 - shrunk) / (depth + 2))
        lowest[row], highest[row] = np.fmin(lowest[row], levels - error), np.fmax(highest[row], levels + error)
    return np.stack([_least_of_others(lowest) - highest, lowest + _least_of_others(-highest)])


def _least_of_others(values: Floats) -> Floats:
    least, second = np.sort(values, axis=0)[:2]
    return np.where(values == least, second, least)
