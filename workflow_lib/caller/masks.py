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
# In standard errors. Once an end is known to be biased, it takes less to show that the bias goes on as far again.
TO_START, TO_GO_ON = 4.5, 2.5
# Of the calls, in one step; the rest must show what the level should be. A longer stretch that seems too high is the
# sound part of a read whose other end is too low. So is a stretch of any length if the rest has lost its methylation.
MOST_IF_LOW, MOST_IF_HIGH = 0.6, 0.4
LOST = 0.1  # of the mean level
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
class EndCalls:
    """CpG calls, with their distances from the reads' ends. Fragments and sites are numbered from 0."""

    fragment: Ints
    site: Ints
    methylated: NDArray[np.bool_]
    mate: NDArray[np.uint8]
    # [mate, 5' or 3' end, call]. A mate's 5' end is an end of the fragment, so the other mate's calls have a distance
    # from it too. Otherwise, and if far or unknown, it is LAST_CYCLE.
    cycles: NDArray[np.uint8]

    def __getitem__(self, keep: NDArray[np.bool_]) -> "EndCalls":
        return EndCalls(*(column.compress(keep, axis=-1) for column in vars(self).values()))


def find_masks(calls: EndCalls, masks: Ints, searched: NDArray[np.bool_], by_read_ends: bool) -> tuple[Ints, Ints]:
    """Extend `masks` over the cycles whose level differs from that of the same CpGs in other cycles.

    `searched` says which mates' masks may change. The bias is in the molecule, so a read also has it where it runs
    into its mate's first cycles. Also returns how many of those cycles each mate is to leave out. With `by_read_ends`,
    its 3' mask grows instead, which is all that MethylDackel can do.
    """
    masks, signs, left = masks.copy(), np.zeros((2, 2)), calls
    # Each step masks the most clearly biased stretch, so that the bias at one end does not make another look biased.
    while len(left.site) >= MIN_CALLS:
        residuals, tolerance = _residuals(left, left)
        stretches = [
            (*stretch, mate, end)
            for mate in np.flatnonzero(searched).tolist()
            for end in range(2)
            if (stretch := _biased_stretch(left, residuals, mate, end, signs[mate, end], masks[mate, end], tolerance))
            and stretch[1] > masks[mate, end]
        ]
        if not stretches:
            break
        score, stop, mate, end = max(stretches, key=lambda stretch: abs(stretch[0]))
        masks[mate, end], signs[mate, end] = stop, np.sign(score)
        left = left[left.cycles[mate, end] >= stop]
    shared = (masks[:, 0] * (signs[:, 0] != 0))[::-1] * searched
    if not by_read_ends or not shared.any():
        return masks, shared
    residuals, tolerance = _residuals(calls, left)
    for mate in np.flatnonzero(shared).tolist():
        theirs, own = calls.cycles[1 - mate, 0], calls.mate == mate
        bias = _by_cycle(theirs, residuals) * (np.arange(LAST_CYCLE + 1) < shared[mate])
        reached = np.abs(_by_cycle(calls.cycles[mate, 1][own], bias[theirs[own]])) > tolerance
        masks[mate, 1] += np.argmax(np.append(0, np.where(reached, 1, -1)[masks[mate, 1] :].cumsum()))
    return masks, 0 * shared


def _by_cycle(cycles: NDArray[np.uint8], values: Floats) -> Floats:
    return np.bincount(cycles, values, LAST_CYCLE + 1) / np.bincount(cycles, None, LAST_CYCLE + 1).clip(1)


def _residuals(calls: EndCalls, trusted: EndCalls) -> tuple[Floats, float]:
    """Each call less the level of the other trusted calls at its CpG, and the least bias that matters.

    In RRBS, amplicons and reads near markers, each cycle sees different CpGs, so that levels by cycle would mislead.
    """
    depth, meth = (np.bincount(trusted.site, own, calls.site.max() + 1) for own in (None, trusted.methylated))
    level, itself = meth.sum() / depth.sum(), int(calls is trusted)
    others = meth[calls.site] - itself * calls.methylated + PRIOR_CALLS * level
    return calls.methylated - others / (depth[calls.site] - itself + PRIOR_CALLS), max(TOLERANCE * level, LEAST_BIAS)


def _biased_stretch(
    calls: EndCalls, everything: Floats, mate: int, end: int, sign: float, known: int, tolerance: float
) -> tuple[float, int] | None:
    """The score and the last cycle of the stretch at this end that differs most from the other calls, if any does.

    `everything` holds all the calls' residuals. `sign` is that of the bias found in the first `known` cycles, or 0.
    """
    # Mates may differ a little throughout, so a bias must first show within one. Its full length takes both to see.
    rows = slice(None) if sign else np.flatnonzero(calls.mate == mate)
    cycles, residuals = calls.cycles[mate, end][rows], everything[rows]
    if (n := len(cycles)) < MIN_CALLS:
        return None
    residuals = residuals - residuals.mean()
    counts, sums = (np.bincount(cycles, own, LAST_CYCLE + 1)[:LAST_CYCLE].cumsum() for own in (None, residuals))
    spread = 1 / counts.clip(1) + 1 / (n - counts).clip(1)
    bias = sums * spread
    fits = (counts > 0) & (counts <= n * np.where(bias < 0, MOST_IF_LOW, MOST_IF_HIGH))
    fits &= (np.abs(bias) > tolerance) & (bias * sign >= 0)
    strength = fits * np.abs(bias) / np.sqrt(spread)
    needed = np.where(np.arange(LAST_CYCLE) < 2 * known * bool(sign), TO_GO_ON, TO_START)
    strength *= strength > needed * residuals.std()
    if not strength[last := int(np.argmax(strength))]:
        return None
    if sums[last] / (n - counts[last]) > (1 - LOST) * calls.methylated[rows].mean():
        return None
    # A fragment's calls are alike, which can make the error larger than that of independent calls.
    weights = np.where(cycles <= last, 1 / counts[last], -1 / (n - counts[last]))
    by_fragment = np.bincount(calls.fragment[rows], weights * (residuals - bias[last] * (weights / spread[last])))
    score = bias[last] / np.sqrt(max(np.square(by_fragment).sum(), residuals.var() * spread[last]))
    if abs(score) <= needed[last]:
        return None
    if sign:
        return float(score), last + 1
    return _biased_stretch(calls, everything, mate, end, score, last + 1, tolerance)
