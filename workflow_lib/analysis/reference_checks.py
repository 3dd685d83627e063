"""Faults of single references, which their own type's replicates or the cohort show. Certain ones stop the run."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, permutations

import numpy as np
from numpy.typing import NDArray

from workflow_lib.analysis.likeness import (
    STANDARD_ERRORS,
    Likeness,
    compare,
    held_out_blends,
    most_variable,
    other_donors,
    shares_of_type,
)
from workflow_lib.atlas.own_markers import DISTINCT_LEVEL, median_levels
from workflow_lib.errors import raise_problems
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas, Floats, MarkerTable

log = logging.getLogger(__name__)

MINOR_SHARE = 0.05  # of its type's data, below which a reference cannot move the type by much
LISTED = 10
NEARLY_EMPTY = 0.1  # of a typical reference's coverage
SAME_LEVEL, SAME_MARKERS = 1e-4, 20
UNRELATED, RELATED = 0.25, 0.47  # correlations; real replicates have the second or more
# How many times further a reference is from its own type than from another. Sound tumours and cultures reach 1.4.
MISLABELLED, SWAPPED, LONE_SWAPPED = 1.7, 1.3, 2.0
STANDS_OUT, MANY_REPLICATED = 1.4, 4
TIDY = 0.3  # the squared distance in direction between replicates; sorted cells are well below, and cultures above
SMALL_DIFFERENCE = 0.04  # in level, as a root mean square
DISTANT = 0.5  # of the median distance between types
LIKE_A_BLEND = 0.7  # a mixture's distance from the reference, over the nearest single type's
# Of a fault's `support`. Swaps of distant types pass the first, and sound cultures on few markers seldom the second.
CERTAIN, LIKELY = 0.85, 0.6


@dataclass(frozen=True)
class Fault:
    rows: tuple[int, ...]  # the references that it is about
    text: str
    may_pass: bool = False  # if they are a minor part of their types
    support: float = 1  # the least share of the markers that bear it out, given chance


def check_references(atlas: Atlas, *, at_markers: bool = True) -> None:
    """Raise InputError, naming each reference that is surely nearly empty, repeated, garbled or mislabelled."""
    panel = most_variable(atlas)
    likeness = compare(panel)
    unlike = unlike_their_types(panel, likeness, at_markers=at_markers)
    # Away from markers only distant types are compared, and going on would choose markers that hide the fault.
    certain = (fault for fault in unlike if fault.support >= CERTAIN or not at_markers)
    report_faults(atlas, [*_nearly_empty(atlas), *repeated(panel, likeness), *certain])


def unlike_their_types(atlas: Atlas, likeness: Likeness, *, at_markers: bool = True) -> Iterator[Fault]:
    return chain(_unrelated(atlas, likeness), mislabelled(atlas, likeness, at_markers=at_markers))


def report_faults(atlas: Atlas, faults: list[Fault]) -> None:
    """Only a reference's first fault is given, since the later ones follow from it."""
    named: set[int] = set()
    problems, shares = [], shares_of_type(atlas)
    for fault in faults:
        if not named.intersection(fault.rows):
            named.update(fault.rows)
            if not fault.may_pass or shares[list(fault.rows)].max() >= MINOR_SHARE:
                problems.append(fault.text)
            else:
                log.warning("%s The run goes on, since it is under %.0f%% of its type.", fault.text, 100 * MINOR_SHARE)
    more = [f"{len(problems) - LISTED:,} more references have such faults."] if len(problems) > LISTED else []
    raise_problems(problems[:LISTED] + more)


def check_cohort(samples: MarkerTable, atlas: Atlas) -> None:
    """Raise InputError if a sample is among the references. Both are on the same markers."""
    table = atlas.replicates
    pairs = [(name, row) for at, name in enumerate(samples.names) for row in copies(samples.levels[at], table.levels)]
    # Whoever gives most of the references as samples means to.
    if not pairs or len({row for _, row in pairs}) > len(table.names) / 2:
        return
    panel = most_variable(atlas)
    _, apart, left = held_out_blends(panel, compare(panel).distance)
    problems, only_references = [], len({name for name, _ in pairs}) == len(samples.names)
    for name, row in pairs:
        # A pure sample that is simulated without noise also equals a reference, but shares only its levels.
        depth = None if samples.depth is None else samples.depth[samples.names.index(name)]
        same_reads = depth is not None and table.depth is not None and np.array_equal(depth, table.depth[row])
        blend = left[row] < LIKE_A_BLEND**2 * np.fmin.reduce(apart[row])
        same_file = name == table.names[row] or (same_reads and depth is not None and np.ptp(depth))
        if blend or (same_file and not only_references):
            problems.append(
                f"Sample '{name}' has the same data as reference {describe(atlas, row)}. A reference must be a pure "
                "cell type, and no sample may be fitted with itself. Remove it from the references or from the samples."
            )
    raise_problems(problems[:LISTED])


def copies(levels: Floats, table: Floats) -> list[int]:
    """The rows of `table` that hold the same measurement as `levels`."""
    # Levels of exactly 0 and 1 agree by chance.
    telling = np.flatnonzero((levels > 0) & (levels < 1))
    if len(telling) < SAME_MARKERS:
        return []
    first = telling[:: len(telling) // SAME_MARKERS]
    rows = np.flatnonzero((abs(table[:, first] - levels[first]) <= SAME_LEVEL).mean(axis=1) >= 0.5)
    return [int(row) for row in rows if not (abs(table[row] - levels) > SAME_LEVEL).any()]


def describe(atlas: Atlas, row: int) -> str:
    name, label = atlas.replicates.names[row], atlas.labels[row]
    return f"'{name}'" if name == label else f"'{name}' ({label})"


def _nearly_empty(atlas: Atlas) -> Iterator[Fault]:
    table = atlas.replicates
    known = np.isfinite(table.levels)
    coverage = (known if table.depth is None else known * table.depth / (table.depth + 5)).sum(axis=1)
    for row in np.flatnonzero(coverage < NEARLY_EMPTY * np.quantile(coverage, 0.75, method="higher")).tolist():
        reads = "" if table.depth is None else f", {table.depth[row].sum():,.0f} reads in all"
        yield Fault(
            (row,),
            f"Reference {describe(atlas, row)} is nearly empty: it covers {known[row].sum():,} of the "
            f"{known.shape[1]:,} markers{reads}. Check that it is whole and on the same genome build as the other "
            "references, or remove it.",
        )


def repeated(atlas: Atlas, likeness: Likeness) -> Iterator[Fault]:
    table = atlas.replicates
    for first, second in np.argwhere(np.triu(likeness.distance <= SAME_LEVEL**2, 1)):
        if copies(table.levels[first], table.levels[[second]]):
            yield Fault(
                (first, second),
                f"References {describe(atlas, first)} and {describe(atlas, second)} hold the same data: one file is "
                "probably listed under two names. Correct or remove one.",
                may_pass=atlas.labels[first] == atlas.labels[second],
            )


def _own_and_others(atlas: Atlas, values: Floats) -> tuple[Floats, Floats]:
    """From distances between references, each one's to its own type, and to each other type (n_references, n_types).

    Medians, so that a bad replicate does not count against the rest. Of two middle values, its own type has the nearer.
    """
    values = np.where(other_donors(atlas), values, np.nan)
    own, others = np.empty(len(values)), np.empty((len(values), len(atlas.cell_types)))
    for index in range(len(atlas.cell_types)):
        members = atlas.type_index == index
        others[:, index] = np.where(members, np.nan, median_levels(values[members]))
        ordered = np.sort(values[np.ix_(members, members)], axis=1)
        own[members] = ordered[np.arange(len(ordered)), np.maximum(np.isfinite(ordered).sum(axis=1) - 1, 0) // 2]
    return own, others


def _between_types(atlas: Atlas, likeness: Likeness) -> float:
    """The median distance; NaN if no two types can be compared."""
    between = likeness.distance[atlas.type_index[:, None] != atlas.type_index]
    return float(median_levels(np.append(between, np.nan)[:, None])[0])


def _unrelated(atlas: Atlas, likeness: Likeness) -> Iterator[Fault]:
    own, others = (-values for values in _own_and_others(atlas, -likeness.correlation))
    distance, _ = _own_and_others(atlas, likeness.distance - likeness.margin)
    closest = np.fmax.reduce(others, axis=1, initial=-1)
    covered = np.isfinite(atlas.replicates.levels).sum(axis=1)
    # One that resembles another type closely is mislabelled instead.
    suspects = (own < UNRELATED) & (distance > _between_types(atlas, likeness) / 2) & (closest < 1 - UNRELATED)
    for index in np.unique(atlas.type_index[suspects]):
        members = atlas.type_index == index
        rows = np.flatnonzero(members & suspects)
        # Where no two replicates agree, the other types may still show which is sound.
        if members.sum() == len(rows) and np.ptp(closest[rows]) > UNRELATED:
            rows = np.delete(rows, closest[rows].argmax())
        for row in rows.tolist():
            cause = (
                "Its methylated and unmethylated calls are probably inverted"
                if own[row] < -2 * UNRELATED
                else "It may be on another genome build, have its rows in another order, or be another cell type"
            )
            yield Fault(
                (row,),
                f"Reference {describe(atlas, row)} is unlike the rest of its type (r = {own[row]:.2f}). {cause}. "
                "Correct or remove it.",
                support=float(own[row] + STANDARD_ERRORS / covered[row] ** 0.5 < RELATED),
            )


def _support(judge: Floats, given: Floats, other: Floats) -> float:
    """Where `given` and `other` differ, the least share of markers at which `judge` is nearer to `other`."""
    votes = (abs(judge - other) < abs(judge - given))[(abs(given - other) >= DISTINCT_LEVEL) & np.isfinite(judge)]
    if not len(votes):
        return 0
    # The added 2 keeps a few unanimous markers from being certain.
    return float(votes.mean() - STANDARD_ERRORS * np.sqrt(len(votes) * votes.var() + 2) / len(votes))


def _rest_of_type(atlas: Atlas, row: int) -> Floats:
    peers = other_donors(atlas)[row] & (atlas.type_index == atlas.type_index[row])
    levels = atlas.replicates.levels
    return median_levels(levels[peers]) if peers.any() else np.full(levels.shape[1], np.nan)


def mislabelled(atlas: Atlas, likeness: Likeness, *, at_markers: bool) -> Iterator[Fault]:
    """Away from chosen markers, laboratories can differ as much as close relatives do, so only distant types count."""
    least = max(SMALL_DIFFERENCE**2, 0 if at_markers else DISTANT**2 * _between_types(atlas, likeness))
    index, types, levels = atlas.type_index, atlas.cell_types, atlas.replicates.levels
    own, elsewhere = _own_and_others(atlas, likeness.direction)
    own_distance, other_distance = _own_and_others(atlas, likeness.distance)
    far = _own_and_others(atlas, likeness.distance - likeness.margin)[0] > least
    ratio = np.nan_to_num(own[:, None] / elsewhere * (far[:, None] & (own_distance[:, None] > other_distance)))

    both = _swaps(atlas, likeness, far)

    # A bad reference makes its type's sound ones look odd too, so each type is named once, worst first.
    named: set[int] = set()
    for first, second in sorted(np.argwhere(both), key=lambda pair: -both[tuple(pair)]):
        if not named & {index[first], index[second]}:
            named |= {index[first], index[second]}
            # Of two replicates each, either pair could be the swapped one.
            rest = np.setdiff1d(np.flatnonzero(np.isin(index, index[[first, second]])), [first, second])
            pair = " and ".join(describe(atlas, row) for row in rest)
            others = f", or else those of {pair}" if len(rest) == len(set(index[rest])) == 2 else ""
            yield Fault(
                (first, second),
                f"References {describe(atlas, first)} and {describe(atlas, second)} each fit the other's cell "
                f"type better: their labels or files are probably swapped{others}. Correct or remove them.",
                may_pass=True,
                support=max(
                    _support(_rest_of_type(atlas, a), levels[a], levels[b]) for a, b in permutations((first, second))
                ),
            )
    worst = ratio.max(axis=1)
    for row in sorted(np.flatnonzero(worst > MISLABELLED**2).tolist(), key=lambda row: -worst[row]):
        if not named & {index[row], (other := ratio[row].argmax())}:
            named |= {index[row], other}
            peers = (atlas.replicates.names[peer] for peer in np.flatnonzero(index == index[row]) if peer != row)
            yield Fault(
                (row,),
                f"Reference {describe(atlas, row)} is {worst[row] ** 0.5:.1f} times nearer to {types[other]} than to "
                f"the rest of its own type ({listing(peers, 3)}), so one of these is probably mislabelled. "
                "Correct or remove it.",
                may_pass=True,
                support=_support(levels[row], _rest_of_type(atlas, row), median_levels(levels[index == other])),
            )


def _swaps(atlas: Atlas, likeness: Likeness, far: NDArray[np.bool_]) -> Floats:
    """For each pair, how much nearer to their types an exchange of labels brings them; 0 if too little to claim."""
    index = atlas.type_index
    member = (index == np.arange(len(atlas.cell_types))[:, None]).astype(float)
    usable = other_donors(atlas) & np.isfinite(likeness.direction)
    direction = np.where(usable, likeness.direction, 0)
    sums, sizes = (direction @ member.T)[:, index], (usable @ member.T)[:, index]
    with np.errstate(divide="ignore", invalid="ignore"):
        # A row's distance to its own type, and to each column's type without that column.
        own, instead = np.diag(sums) / np.diag(sizes), (sums - direction) / (sizes - usable)
        gain, better = (
            np.nan_to_num(own[:, None] / other, posinf=0) ** 0.5 * far[:, None] * (index[:, None] != index)
            for other in (instead, instead.T)
        )
    both, weaker = np.sqrt(gain * gain.T), np.minimum(gain, gain.T)
    claimed = weaker > SWAPPED
    # Weaker evidence counts if it stands out: in an atlas of varied cultures, many sound pairs have as much.
    first, second = np.unravel_index(both.argmax(), both.shape)
    rest = ~np.isin(index, index[[first, second]])
    tested = rest & np.isfinite(own)
    if len(set(index[tested])) >= MANY_REPLICATED and np.median(own[tested]) < TIDY and weaker[first, second] > 0.9:
        claimed[first, second] |= both[first, second] > max(1.15, STANDS_OUT * both[np.ix_(rest, rest)].max())
    # A type with one donor has no distance of its own, but may fit another type better than one of its replicates does.
    lone = better * (np.isnan(own) & (better > LONE_SWAPPED))
    return np.where(claimed, both, lone)
