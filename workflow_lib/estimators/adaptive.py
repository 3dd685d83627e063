"""Deconvolution that expects the sample's donors to differ from the atlas's. adaptive_fit.py gives the model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workflow_lib.errors import InputError
from workflow_lib.estimators import inputs
from workflow_lib.estimators.adaptive_absent import without_noise
from workflow_lib.estimators.adaptive_donors import learn_donors
from workflow_lib.estimators.adaptive_fit import solve
from workflow_lib.estimators.adaptive_intervals import margins
from workflow_lib.estimators.adaptive_replicates import pool_donors
from workflow_lib.estimators.simplex import one_thread
from workflow_lib.tables import Floats

TOLERANCE = 2e-4
BLOCK_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class AdaptiveFit:
    """A sample with no usable marker has NaN throughout."""

    proportions: Floats  # (n_samples, n_types [+ 1 unknown]); rows sum to 1
    lower: Floats  # 95% interval, same shape
    upper: Floats
    detection_limits: Floats  # (n_samples, n_types), the proportion whose interval would exclude 0 in 19 cases of 20
    group_proportions: Floats  # (n_samples, n_groups)
    group_lower: Floats
    group_upper: Floats
    converged: NDArray[np.bool_]  # (n_samples,)


@one_thread
def fit_adaptive(
    levels: ArrayLike,
    depth: ArrayLike | None,
    ref_levels: ArrayLike,
    ref_depth: ArrayLike | None,
    type_index: ArrayLike,
    *,
    donors: ArrayLike | None = None,
    unknown: bool = True,
    groups: ArrayLike | None = None,
    redundancy: ArrayLike = 1.0,
    tolerance: float = TOLERANCE,
) -> AdaptiveFit:
    """Estimate each sample's proportions on its own.

    `levels` is (n_samples, n_markers) and `ref_levels` (n_replicates, n_markers), with NaN where missing. Each has a
    depth of its shape, or None for arrays. `type_index` numbers each replicate's type from 0, and `donors` names its
    donor. `groups` is (n_groups, n_types), 1 where a type counts towards a sum that gets its own interval.
    `redundancy` is how many markers share each one's reads. A fit stops when no proportion moves by `tolerance`.
    """
    observed, reads = _measurements(levels, depth, "The sample table")
    reference, ref_reads = _measurements(ref_levels, ref_depth, "The reference table")
    index = np.asarray(type_index, dtype=np.intp)
    if reference.shape[1] != observed.shape[1] or index.shape != reference.shape[:1] or index.min() < 0:
        raise InputError(
            f"The samples have shape {observed.shape}, the reference {reference.shape} and its types {index.shape}. "
            "Give both as rows by the same markers, and number each reference row's type from 0."
        )
    people = None if donors is None else np.asarray(donors)
    if people is not None and people.shape != index.shape:
        raise InputError(f"There are {people.size} donors for {index.size} reference rows. Give one for each row.")
    n_types = int(index.max()) + 1
    if n_types < 2:
        raise InputError("The reference has one cell type. Give it at least two.")
    inputs.require_markers(np.array([(ref_reads[index == k] > 0).any(axis=0) for k in range(n_types)]), "Cell type")
    usable = np.flatnonzero((ref_reads > 0).any(axis=0))
    atlas = learn_donors(*pool_donors(reference[:, usable], ref_reads[:, usable], index, people), unknown=unknown)

    repeats = np.broadcast_to(redundancy, observed.shape[1])[usable]
    n_rows = len(atlas.levels)
    members = np.zeros((0, n_types)) if groups is None else np.asarray(groups, float).reshape(-1, n_types)
    sums = np.vstack([np.eye(n_rows), np.pad(members, ((0, 0), (0, n_rows - n_types)))])
    values, first, half = np.full((3, len(observed), len(sums)), np.nan)
    limits, converged = np.full((len(observed), n_types), np.nan), np.ones(len(observed), bool)
    covered = np.flatnonzero((reads > 0)[:, usable].any(axis=1))
    size = max(BLOCK_VALUES // (len(usable) + (n_rows + len(atlas.owners)) ** 2 // 4), 1)
    for start in range(0, len(covered), size):
        rows = covered[start : start + size]
        block = np.ix_(rows, usable)
        counted = (reads[block] > 0) / repeats
        solution = solve(np.nan_to_num(observed[block]), reads[block], counted, atlas, tolerance)
        amounts = np.array([without_noise(solution), solution.amounts])
        values[rows], first[rows] = amounts / amounts.sum(axis=2, keepdims=True) @ sums.T
        half[rows], limits[rows] = margins(solution, atlas, counted, sums)
        converged[rows] = solution.converged
    # A share that was set to zero may have been real, so the interval allows for both fits.
    found = np.clip([values, np.minimum(values, first) - half, np.maximum(values, first) + half], 0, 1)
    (proportions, lower, upper), (grouped, group_lower, group_upper) = np.split(found, [n_rows], axis=2)
    if unknown and n_rows == n_types:
        # None was fitted, since it would be a blend of the types. It could be as large as they are uncertain.
        room = (upper - proportions).max(axis=1, keepdims=True)
        proportions, lower, upper = np.append([proportions, lower, upper], [0 * room, 0 * room, room], axis=2)
    return AdaptiveFit(proportions, lower, upper, limits, grouped, group_lower, group_upper, converged)


def _measurements(levels: ArrayLike, depth: ArrayLike | None, name: str) -> tuple[Floats, Floats]:
    values = inputs.as_levels(levels, name)
    if depth is None:
        return values, np.where(np.isnan(values), 0.0, np.inf)
    return values, inputs.as_depth(depth, f"{name}'s depth", values)
