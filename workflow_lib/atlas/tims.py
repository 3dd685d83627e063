"""Tissue informative markers (Caggiano et al. 2021): the sites at which a type is furthest from the median type."""

import numpy as np
from numpy.typing import NDArray

from workflow_lib.tables import Floats

TIM = np.dtype([("site", np.int64), ("score", float), ("depth", float), ("hyper", bool)])


class BestTims:
    """Each cell type's best sites so far. Of equal scores, the deeper site wins, and then the lower site number."""

    def __init__(self, n_types: int, per_type: int) -> None:
        self.tims = [np.empty(0, TIM)] * n_types
        self._per_type = per_type
        self._bar = np.full(n_types, 1e-9)  # the score that a site must reach to enter

    def add(self, sites: NDArray[np.integer], levels: Floats, depth: NDArray, usable: NDArray[np.bool_]) -> None:
        """`levels` and `depth` have shape (n_types, n_sites); a level is NaN where it is missing."""
        # No type is further from the median than the extremes are from each other, which spares most sites the sort.
        spread = np.fmax.reduce(levels) - np.fmin.reduce(levels)
        open_sites = np.flatnonzero(usable & (spread >= self._bar.min()))
        levels = levels[:, open_sites]
        difference = levels - _median(levels)
        reaches = np.abs(difference) >= self._bar[:, None]
        for row in np.flatnonzero(reaches.any(axis=1)):
            entering = np.flatnonzero(reaches[row])
            scores = np.abs(difference[row, entering])
            if len(entering) > self._per_type:
                entering = entering[scores >= np.partition(scores, -self._per_type)[-self._per_type]]
            columns, found = open_sites[entering], difference[row, entering]
            new = np.rec.fromarrays([sites[columns], np.abs(found), depth[row, columns], found > 0], dtype=TIM)
            tims = np.concatenate([self.tims[row], new])
            self.tims[row] = tims[np.lexsort((tims["site"], -tims["depth"], -tims["score"]))[: self._per_type]]
            if len(self.tims[row]) == self._per_type:
                self._bar[row] = self.tims[row]["score"][-1]


def _median(levels: Floats) -> Floats:
    """As np.nanmedian over cell types, which is many times slower."""
    ordered = np.sort(np.ascontiguousarray(levels.T))  # NaN sorts last
    present = len(levels) - np.isnan(levels).sum(axis=0)
    sites = np.arange(len(ordered))
    return (ordered[sites, (present - 1) // 2] + ordered[sites, present // 2]) / 2
