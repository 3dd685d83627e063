"""Faults of an atlas that are not certain. They lower the samples' verdicts, and the numbers can still be seen."""

import logging
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from workflow_lib.analysis.likeness import (
    ENOUGH_READS,
    MIN_SHARED,
    STANDARD_ERRORS,
    Likeness,
    compare,
    held_out_blends,
    most_variable,
    other_donors,
    shares_of_type,
    weighted_levels,
)
from workflow_lib.analysis.reference_checks import LIKELY, MINOR_SHARE, UNRELATED, describe, unlike_their_types
from workflow_lib.atlas.own_markers import DISTINCT_LEVEL, median_levels
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas, Floats

log = logging.getLogger(__name__)

# A mixture's distance from a reference, over the nearest single type's, or its own type's. Sound ones: 0.54 and 0.39.
BLEND, BLEND_OF_OTHERS = 0.48, 0.35
PURE_ENOUGH = 0.65
MARKERS_TO_TELL = 20  # for each type; with fewer, a pure type may lack the markers that tell it from a blend
# A column's distance from its nearest, over the median between columns. Real atlases' medians are 0.4 or more.
TWIN, NAMED_TWIN = 0.35, 0.6
LARGE_DIFFERENCE, FEW_LARGE = 0.4, 0.005  # replicates differ by so much at under this share of the markers
AMONG = 1.3  # times the distance between a type's replicates; CD8 T cells are twice that from CD4
MANY_TYPES = 6
DEPARTURE = 0.3  # in level
NOISY = 0.5  # a type's counting variance, over its true squared distance from the nearest type
NUMBERED = re.compile(
    r"(.*?[a-z].*?)(?:[-_. |]+(?:rep|replicate|donor|gsm|r|d)?[-_. ]?|(?<=[a-z]{4})(?<!cd))\d+", re.IGNORECASE
)


class Doubt(NamedTuple):
    text: str
    grave: bool  # whether no proportion can be believed; otherwise a sound atlas of close types may look the same


@lru_cache(maxsize=1)
def atlas_doubts(atlas: Atlas) -> tuple[Doubt, ...]:
    """Up to three reasons to distrust this atlas, the grave ones first."""
    atlas = most_variable(atlas)
    likeness = compare(atlas)
    enough = len(atlas.replicates.markers) >= MARKERS_TO_TELL * len(atlas.cell_types)
    doubts = [
        *_suspect_references(atlas, likeness),
        *_unlabelled_replicates(atlas, likeness),
        *(Doubt(text, grave=False) for text in _stray_replicates(atlas, likeness)),
        *(Doubt(text, grave=True) for text in _unlike_the_others(atlas)),
        *(Doubt(text, grave=False) for text in _shallow_types(atlas)),
        *(Doubt(text, grave=enough) for text in _blends(atlas, likeness)),
    ]
    return tuple(sorted(doubts, key=lambda doubt: not doubt.grave)[:3])


def log_doubts(atlas: Atlas) -> None:
    """For an atlas that has no samples yet, whose verdicts would give these reasons."""
    for doubt in atlas_doubts(atlas):
        log.warning("Every sample will %s, since %s.", "fail" if doubt.grave else "get a warning", doubt.text)


def _suspect_references(atlas: Atlas, likeness: Likeness) -> Iterator[Doubt]:
    shares = shares_of_type(atlas)
    for fault in unlike_their_types(atlas, likeness):
        if not fault.may_pass or shares[list(fault.rows)].max() >= MINOR_SHARE:
            grave = fault.support >= LIKELY
            caveat = "" if grave else ", unless the markers are too few or the types too alike to tell"
            yield Doubt(fault.text[0].lower() + fault.text[1:].removesuffix(".") + caveat, grave)


def _unlabelled_replicates(atlas: Atlas, likeness: Likeness) -> Iterator[Doubt]:
    names, levels = atlas.replicates.names, atlas.replicates.levels
    distance = np.where(np.eye(len(names), dtype=bool), np.nan, likeness.distance)
    if names != atlas.labels or len(names) < 3 or not np.isfinite(distance).any():
        return
    nearest = np.nan_to_num(distance, nan=np.inf).argmin(axis=1)
    apart = np.sqrt((distance + likeness.margin)[np.arange(len(names)), nearest] / max(np.nanmedian(distance), 1e-9))
    twins = (apart < TWIN) & ((abs(levels - levels[nearest]) >= LARGE_DIFFERENCE).mean(axis=1) < FEW_LARGE)
    stems = np.array([(found[1] if (found := NUMBERED.fullmatch(name)) else name).casefold() for name in names])
    named = (stems == stems[nearest]) & (apart < NAMED_TWIN) & (len(set(stems)) > 1)
    for row in np.flatnonzero(named if named.any() else twins & (twins.sum() > max(3, len(names) / 2)))[:1]:
        yield Doubt(
            f"the atlas's columns, such as '{names[row]}' and '{names[nearest[row]]}', look like replicates, yet each "
            "counts as a cell type: give their types with --cell-types, or name them TYPE|REPLICATE",
            # One pair with markers of its own may be subtypes, such as pneumocyte_1 and pneumocyte_2.
            grave=bool(twins.any() or len(set(stems[named])) > 1),
        )


def _stray_replicates(atlas: Atlas, likeness: Likeness) -> Iterator[str]:
    """A type of one reference that lies among another type's replicates, as after a slip in its label."""
    index, sizes = atlas.type_index, np.bincount(atlas.type_index)
    distance = np.where(other_donors(atlas), likeness.distance, np.nan)
    lone = np.flatnonzero(sizes[index] == 1)
    for other in np.flatnonzero(sizes > 1) if len(lone) else ():
        members = index == other
        spread, typical = (median_levels(distance[members][:, part].reshape(-1, 1)) for part in (members, ~members))
        apart = median_levels((distance + likeness.margin)[members][:, lone])
        for row in lone[(apart < AMONG**2 * spread) & (spread < TWIN**2 * typical)].tolist():
            yield (
                f"reference {describe(atlas, row)} is as near to the replicates of {atlas.cell_types[other]} as they "
                "are to each other, so their shares cannot be told apart: if it is one of them, correct its label"
            )


def _shallow_types(atlas: Atlas) -> Iterator[str]:
    """Counting error makes a type look unlike its own DNA, whose share then goes to its relatives."""
    table = atlas.pooled
    if table.depth is None:
        return
    _, weights, variance = weighted_levels(table)
    counting = (weights * variance).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-12)
    distance = compare(Atlas(table, atlas.cell_types)).distance + np.diag(np.full(len(counting), np.inf))
    shallow = (counting > NOISY * np.fmin.reduce(distance, axis=1)) & (np.median(table.depth, axis=1) < ENOUGH_READS)
    if shallow.any():
        yield (
            f"the references for {listing(np.array(atlas.cell_types)[shallow])} have too few reads to be told well "
            "from their relatives, which may get their shares: use deeper references, more of them, or wider markers"
        )


def _unlike_the_others(atlas: Atlas) -> Iterator[str]:
    """Types that are inverted or garbled. A distant but sound type still agrees with the rest at others' markers."""
    if len(atlas.cell_types) < 4:
        return
    levels, likeness = atlas.pooled.levels, compare(Atlas(atlas.pooled, atlas.cell_types))
    best = np.fmax.reduce(np.where(np.eye(len(levels), dtype=bool), np.nan, likeness.correlation), axis=1, initial=-1)
    order = np.argsort(-np.nan_to_num(median_levels(likeness.distance)), kind="stable")
    # Among a few types, one can be the only one of its lineage, and so differ at most markers.
    many = len(levels) >= MANY_TYPES
    for index in sorted({*order[:3], best.argmin()}):
        as_is, inverted, chance = _departures(levels, index)
        middle = order[order != index][len(order) // 2]
        usual = _departures(np.delete(levels, index, axis=0), middle - (middle > index))[0]
        name = atlas.cell_types[index]
        if as_is > max(0.5 if many else 0.9, usual + 0.25, inverted + max(0.25, chance)):
            yield f"the reference for {name} is the opposite of the others: its calls are probably inverted"
        elif (
            many
            and as_is > max(0.15, min(2 * usual, usual + 0.2))
            and abs(best[index]) < UNRELATED
            and np.median(best) > 0.4
        ):
            yield (
                f"the reference for {name} is unrelated to the others (r = {best[index]:.2f}): it may be on another "
                "genome build, or have its rows in another order"
            )


def _departures(levels: Floats, index: int) -> tuple[float, float, float]:
    """At the other types' markers, how often this type departs from the majority: as it is, and inverted.

    The third number is how far these two may differ by chance.
    """
    others = np.delete(levels, index, axis=0)
    majority = median_levels(others)
    apart = (abs(others - majority) >= DISTINCT_LEVEL).sum(axis=0)
    markers = (apart >= 1) & (apart <= max(1, len(others) // 4)) & np.isfinite(levels[index])
    if markers.sum() < MIN_SHARED:
        return np.nan, np.nan, np.nan
    own, majority = levels[index, markers], majority[markers]
    as_is, inverted = (float(np.mean(abs(values - majority) >= DEPARTURE)) for values in (own, 1 - own))
    return as_is, inverted, STANDARD_ERRORS / len(own) ** 0.5


def _blends(atlas: Atlas, likeness: Likeness) -> Iterator[str]:
    weight, rows = shares_of_type(atlas), np.arange(len(atlas.labels))
    shares, apart, left = held_out_blends(atlas, likeness.distance, weight >= MINOR_SHARE)
    left = left + median_levels(likeness.margin) + 1e-6
    own = shares[rows, atlas.type_index]
    mixed = (left < BLEND**2 * np.fmin.reduce(apart, axis=1)) & (own < PURE_ENOUGH)
    mixed |= (
        (left < BLEND_OF_OTHERS**2 * apart[rows, atlas.type_index]) & (own < 0.5) & (shares.max(axis=1) < PURE_ENOUGH)
    )
    for row in sorted(np.flatnonzero(mixed & (weight * (1 - own) >= MINOR_SHARE)).tolist(), key=lambda row: left[row])[
        :1
    ]:
        parts = [f"{shares[row, k]:.0%} {atlas.cell_types[k]}" for k in np.argsort(-shares[row])[:3] if shares[row, k]]
        yield (
            f"reference {describe(atlas, row)} looks like a mixture ({', '.join(parts)}), so it may take those types' "
            "shares: if it is no pure cell type, remove it from the references"
        )
