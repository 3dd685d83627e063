"""Which bases at the reads' ends are not called. Masks are arrays of [mate, 5' or 3' end]."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workflow_lib.caller.cytosines import LAST_CYCLE, Ints
from workflow_lib.fastq.kits import Kit

Floats = NDArray[np.float64]

ENDS = ("5p", "3p")
RRBS_FILL_IN = 2
TOLERANCE = 0.02  # of the mean level; a smaller bias is not worth the depth that masking costs
LEAST_BIAS = 0.005
# In standard errors. Once an end is known to be biased, it takes less to show that the bias goes on.
TO_START, TO_GO_ON = 4.5, 2.5
MOST_MASKED = 0.6  # of a read's remaining calls in one step; the rest must show what the level should be
PRIOR_CALLS = 0.5  # the mean level's weight in a CpG's expected level
MIN_CALLS = 100


def kit_masks(kit: Kit, clipped: bool) -> Ints:
    """What trimming would have cut from reads is masked in alignments."""
    masks = np.array([[kit.mask_r1, 0], [kit.mask_r2, 0]])
    if not clipped:
        clips = np.array([[kit.clip_5p_r1, kit.clip_3p_r1], [kit.clip_5p_r2, kit.clip_3p_r2]])
        masks += np.maximum(clips, RRBS_FILL_IN * kit.rrbs * np.array([[0, 1], [1, 0]]))
    return masks


@dataclass(frozen=True, eq=False)
class MateCalls:
    """The CpG calls of one mate. Reads and sites are numbered from 0."""

    read: Ints
    site: Ints
    methylated: NDArray[np.bool_]
    cycles: Ints  # [5' or 3' end, call]
    mates_cycle: Ints  # the cycle in which the other mate reads the same base, or would; LAST_CYCLE if unknown

    def outside(self, masks: Ints) -> "MateCalls":
        keep = (self.cycles[0] >= masks[0]) & (self.cycles[1] >= masks[1])
        return self if keep.all() else MateCalls(*(column.compress(keep, axis=-1) for column in vars(self).values()))


def find_masks(mates: list[MateCalls], masks: Ints, searched: NDArray[np.bool_]) -> Ints:
    """Extend `masks` over the cycles whose level differs from that of the same CpGs in other cycles.

    `searched` says which mates' masks may change. Each step masks the most clearly biased stretch, so that the bias
    at one end does not make another look biased.
    """
    if sum(len(calls.read) for calls in mates) < MIN_CALLS:
        return masks
    masks, signs, left = masks.copy(), np.zeros((2, 2)), mates
    while True:
        left = [calls.outside(own) for calls, own in zip(left, masks, strict=True)]
        residuals, tolerance = _residuals(left, left)
        stretches = [
            (*stretch, mate, end)
            for mate in np.flatnonzero(searched).tolist()
            for end in range(2)
            if (stretch := _biased_stretch(left, residuals, mate, end, signs[mate, end], tolerance))
        ]
        if not stretches:
            break
        score, stop, mate, end = max(stretches, key=lambda stretch: abs(stretch[0]))
        masks[mate, end], signs[mate, end] = stop, np.sign(score)
    if signs[:, 0].any():
        residuals, tolerance = _residuals(mates, left)
        for mate in np.flatnonzero(searched & (signs[::-1, 0] != 0)).tolist():
            bias = _by_cycle(mates[1 - mate].cycles[0], residuals[1 - mate])
            bias[masks[1 - mate, 0] :] = 0
            # The bias is in the molecule, so a read also has it where it runs into its mate's first cycles.
            reached = np.abs(_by_cycle(mates[mate].cycles[1], bias[mates[mate].mates_cycle])) > tolerance
            smoothed = np.cumsum(np.where(reached, 1, -1)[masks[mate, 1] :])
            masks[mate, 1] += np.argmax(np.append(0, smoothed))
    return masks


def _by_cycle(cycles: Ints, values: Floats) -> Floats:
    return np.bincount(cycles, values, LAST_CYCLE + 1) / np.bincount(cycles, None, LAST_CYCLE + 1).clip(1)


def _residuals(mates: list[MateCalls], trusted: list[MateCalls]) -> tuple[list[Floats], float]:
    """Each call less the level of the other trusted calls at its CpG, and the least bias that matters.

    In RRBS, amplicons and reads near markers, each cycle sees different CpGs, so that levels by cycle would mislead.
    """
    sites = 1 + max(calls.site.max(initial=0) for calls in mates)
    depth = np.sum([np.bincount(calls.site, None, sites) for calls in trusted], axis=0)
    meth = np.sum([np.bincount(calls.site, calls.methylated, sites) for calls in trusted], axis=0)
    level, own = meth.sum() / max(depth.sum(), 1), int(mates is trusted)
    residuals = [
        calls.methylated
        - (meth[calls.site] - own * calls.methylated + PRIOR_CALLS * level) / (depth[calls.site] - own + PRIOR_CALLS)
        for calls in mates
    ]
    return residuals, max(TOLERANCE * level, LEAST_BIAS)


def _biased_stretch(
    mates: list[MateCalls], residuals: list[Floats], mate: int, end: int, sign: float, tolerance: float
) -> tuple[float, int] | None:
    """The score and the last cycle of the stretch at this end that differs most from the other calls, if any does.

    `sign` is that of the bias found here so far, or 0.
    """
    cycles, own = mates[mate].cycles[end], residuals[mate]
    # A bias that lasts through most of a read shows only beside the other mate.
    rest = residuals[1 - mate] if sign else own[:0]
    calls, total = len(own) + len(rest), own.sum() + rest.sum()
    if not len(own) or calls < MIN_CALLS:
        return None
    counts = np.bincount(cycles, None, LAST_CYCLE + 1)[:LAST_CYCLE].cumsum()
    sums = np.bincount(cycles, own, LAST_CYCLE + 1)[:LAST_CYCLE].cumsum()
    bias = sums / counts.clip(1) - (total - sums) / (calls - counts).clip(1)
    fits = (counts > 0) & (counts <= MOST_MASKED * calls) & (np.abs(bias) > tolerance) & (bias * sign >= 0)
    strength = fits * np.abs(bias) * np.sqrt(counts * (calls - counts) / calls)
    last, needed = int(np.argmax(strength)), TO_GO_ON if sign else TO_START
    if strength[last] <= 0.75 * needed * own.std():
        return None
    # The calls of one read are alike, so the error comes from reads and not from calls.
    weights = np.where(cycles <= last, 1 / counts[last], -1 / (calls - counts[last]))
    by_read = np.bincount(mates[mate].read, weights * (own - total / calls))
    variance = np.square(by_read).sum() + np.square(rest).sum() / (calls - counts[last]) ** 2
    if counts[last] < MIN_CALLS:  # too few to tell their own variance
        variance = max(min(variance, own.var() / counts[last] * 2), own.var() / counts[last])
    score = bias[last] / np.sqrt(variance)
    return (float(score), last + 1) if abs(score) > needed else None
