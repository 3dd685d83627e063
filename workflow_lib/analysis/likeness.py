"""How alike an atlas's references are, net of counting error."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workflow_lib.atlas.own_markers import median_levels
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.tables import Atlas, Floats, MarkerTable

ENOUGH_READS = 25  # at which counting error is about the size of a donor's own deviation
MIN_SHARED = 20  # markers that two references must both cover to be compared
MAX_MARKERS = 5000
STANDARD_ERRORS = 3
BLEND_TYPES = 12  # the nearest types, of which a reference may be a blend


@dataclass(frozen=True, eq=False)
class Likeness:
    """Each array is (n_references, n_references), and NaN where two share too few markers."""

    distance: Floats  # the mean squared difference in level
    margin: Floats  # how far counting error may have moved `distance`
    correlation: Floats
    # The squared distance between departures from the median type, each scaled to a length of 1.
    # A tumour's purity changes the size of its departure, but not this.
    direction: Floats


def marker_weights(depth: Floats) -> Floats:
    return 1 / (1 + ENOUGH_READS / np.maximum(depth, 1e-12))


def shares_of_type(atlas: Atlas) -> Floats:
    """How much of its type each reference makes up: by reads, or as one of its replicates if that is more."""
    index, depth = atlas.type_index, atlas.replicates.depth
    reads = np.ones(len(index)) if depth is None else depth.sum(axis=1) + 1e-9
    return np.maximum(reads / np.bincount(index, reads)[index], 1 / np.bincount(index)[index])


def most_variable(atlas: Atlas) -> Atlas:
    """At most MAX_MARKERS markers, so that a whole array costs little more than a panel."""
    table = atlas.replicates
    if len(table.markers) <= MAX_MARKERS:
        return atlas
    total, first, second = np.zeros((3, len(table.markers)))
    for row, levels in enumerate(table.levels):
        weights = np.isfinite(levels) * (1 if table.depth is None else marker_weights(table.depth[row]))
        total += weights
        first += weights * np.nan_to_num(levels)
        second += weights * np.nan_to_num(levels) ** 2
    return atlas.take_markers(np.argsort(first**2 / np.maximum(total, 1e-12) - second, kind="stable")[:MAX_MARKERS])


def compare(atlas: Atlas) -> Likeness:
    levels, weights, counting = weighted_levels(atlas.replicates)
    covered = (weights > 0).astype(float)
    total = np.where(covered @ covered.T >= MIN_SHARED, weights @ weights.T, np.nan)

    def moments(values: Floats) -> tuple[Floats, Floats]:
        """Over each pair's shared markers: the mean product, and the row's own mean square."""
        return (weights * values) @ (weights * values).T / total, (weights * (values**2 - counting)) @ weights.T / total

    product, square = moments(levels)
    distance = np.maximum(square + square.T - 2 * product, 0)
    noise = (weights * counting) ** 2 @ (weights**2).T
    margin = STANDARD_ERRORS * 2 * np.sqrt(noise + noise.T) / total
    mean = (weights * levels) @ weights.T / total
    variance = np.maximum(square - mean**2, margin + 1e-9)
    correlation = (product - mean * mean.T) / np.sqrt(variance * variance.T)
    product, square = moments(levels - np.nan_to_num(median_levels(atlas.pooled.levels)))
    length = np.sqrt(np.maximum(square, margin + 1e-9) * np.maximum(square.T, margin + 1e-9))
    direction = np.maximum(2 - 2 * product / length, 0) + margin / length + 1e-9
    return Likeness(distance, margin, correlation, direction)


def weighted_levels(table: MarkerTable) -> tuple[Floats, Floats, Floats]:
    """Levels without gaps, their weights, and the variance that counting adds to them."""
    levels, known = np.nan_to_num(table.levels), np.isfinite(table.levels)
    if table.depth is None:
        return levels, known.astype(float), np.zeros(levels.shape)
    # A single read says nothing of its own variance.
    weights = known * (table.depth >= 2) * marker_weights(table.depth)
    return levels, weights, levels * (1 - levels) / np.maximum(table.depth - 1, 1)


def other_donors(atlas: Atlas) -> NDArray[np.bool_]:
    """For each pair of references, whether they are independent: not one person's replicates of one type."""
    donors = np.arange(len(atlas.labels)) if atlas.donors is None else np.unique(atlas.donors, return_inverse=True)[1]
    return (donors[:, None] != donors) | (atlas.type_index[:, None] != atlas.type_index)


def held_out_blends(
    atlas: Atlas, distance: Floats, wanted: NDArray[np.bool_] | None = None
) -> tuple[Floats, Floats, Floats]:
    """Fit each `wanted` reference as a mixture of the types, with its donor left out of its own type.

    Returns the shares and the distance to each type's mean, (n_references, n_types), and the distance to the mixture.
    """
    n_types, independent = len(atlas.cell_types), other_donors(atlas) & np.isfinite(distance)
    distance = np.where(np.isfinite(distance), distance, np.nanmax(distance, initial=0))
    shares, apart = np.zeros((len(distance), n_types)), np.full((len(distance), n_types), np.nan)
    left = np.full(len(distance), np.nan)
    member = (atlas.type_index == np.arange(n_types)[:, None]).astype(float)
    sums = member @ distance
    for row in range(len(distance)) if wanted is None else np.flatnonzero(wanted):
        usable = independent[row]
        sizes = member @ usable
        near = np.flatnonzero(sizes)
        order = np.where(near == atlas.type_index[row], -1, sums[near, row] / sizes[near])
        if not len(near := near[np.argsort(order, kind="stable")[:BLEND_TYPES]]):
            continue
        means = member[near] * usable / sizes[near, None]
        to_types = (sums[near] - member[near][:, ~usable] @ distance[~usable]) / sizes[near, None]
        # Inner products about this reference follow from distances. Gaps can leave them slightly inconsistent.
        values, vectors = np.linalg.eigh((to_types[:, [row]] + to_types[:, row] - to_types @ means.T) / 2)
        gram = vectors * np.maximum(values, 0) @ vectors.T
        blend = solve_quadratic(gram, np.zeros((1, len(near))))[0]
        shares[row, near], apart[row, near], left[row] = blend, np.diag(gram), blend @ gram @ blend
    return shares, apart, left


def held_out_confusion(atlas: Atlas) -> Floats:
    """The share of type i's held-out donors that least squares gives to type j; NaN if type i has only one."""
    atlas = most_variable(atlas)
    shares, apart, _ = held_out_blends(atlas, compare(atlas).distance)
    tested = np.isfinite(apart[np.arange(len(apart)), atlas.type_index])
    member = tested & (atlas.type_index == np.arange(len(atlas.cell_types))[:, None])
    return member @ shares / np.where(member.any(axis=1), member.sum(axis=1), np.nan)[:, None]
