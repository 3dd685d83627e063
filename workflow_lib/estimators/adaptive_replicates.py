"""Replicates of one donor are pooled, since they say nothing about how people differ."""

import numpy as np
from numpy.typing import NDArray

from workflow_lib.tables import Floats

ARRAY_READS = 2000  # that would be as precise as an array
SAME_DONOR = 1.2  # the most that one donor's replicates differ, over what sampling explains, in variance


def pool_donors(
    levels: Floats, depth: Floats, type_index: NDArray[np.intp], donors: NDArray[np.generic] | None
) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Levels, depth and type with a row for each donor of each type.

    Replicates are one donor's if `donors` says so, or if they differ by no more than sampling does.
    """
    reads = np.where(np.isinf(depth), ARRAY_READS, depth)
    meth, first = reads * np.nan_to_num(levels), np.arange(len(levels))
    for k in np.flatnonzero(np.bincount(type_index) > 1):
        rows = np.flatnonzero(type_index == k)
        same = _alike(meth[rows], reads[rows]) | np.eye(len(rows), dtype=bool)
        if donors is not None:
            same |= donors[rows, None] == donors[rows]
        while not np.array_equal(linked := same @ same, same):
            same = linked
        first[rows] = rows[same.argmax(axis=1)]
    kept, group = np.unique(first, return_inverse=True)
    if len(kept) == len(first):
        return levels, depth, type_index
    sums = np.zeros((3, len(kept), levels.shape[1]))
    for total, values in zip(sums, (meth, reads, depth), strict=True):
        np.add.at(total, group, values)
    return sums[0] / np.where(sums[1] > 0, sums[1], np.nan), sums[2], type_index[kept]


def _alike(meth: Floats, reads: Floats) -> NDArray[np.bool_]:
    """For each pair of one type's replicates, whether they differ by no more than sampling does."""
    seen, total = (reads > 0).astype(float), reads.sum(axis=0)
    per_read = seen / np.where(seen, reads, 1)
    levels, mean = meth * per_read, meth.sum(axis=0) / np.maximum(total, 1e-9)
    # Each marker is weighed by its depth, or the shallowest would decide.
    weighted = seen * total
    squares = (weighted * levels**2) @ seen.T - (weighted * levels) @ levels.T
    expected = (weighted * per_read * mean * (1 - mean) * total / np.maximum(total - 1, 1)) @ seen.T
    return squares + squares.T < SAME_DONOR * (expected + expected.T)
