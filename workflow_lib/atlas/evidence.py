"""What is counted at each marker: CpGs one by one, or pairs of CpGs on one fragment.

Most types have scattered unmethylated CpGs at another type's marker, but seldom two on one molecule. So the share of
pairs that are wholly unmethylated has a far lower background than the level has. It is a mean over fragments, and so
mixes linearly, as levels do. Turned so that high means methylated, it goes in an ordinary count table.

In a file, NAME_meth and NAME_depth stay the counts of single CpGs, and pairs have headings of their own. So no edit of
the file can make pairs pass for CpGs.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.atlas.own_markers import median_levels
from workflow_lib.calls.fragments import Fragments
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.tables import EVIDENCE, Atlas, Floats, MarkerTable

log = logging.getLogger(__name__)

Kinds = NDArray[np.object_]  # (n_markers,)

CPGS, U_PAIRS, M_PAIRS = "CpGs", "U pairs", "M pairs"
UXM_KINDS = tuple(f"{direction}{min_cpgs}" for direction in "UM" for min_cpgs in range(3, 10))
PAIRS_ENDING = "_cpg_pairs"  # of a name in a file
KINDS = (CPGS, U_PAIRS, M_PAIRS, *UXM_KINDS)
LONE_WEIGHT = 0.2  # of a fragment with one CpG, which shows only half of a pair
MIN_PAIRED = 0.25  # of the references' fragments at a marker
USUAL = 0.7  # the level that most types must pass for unmethylated pairs to be rare; likewise for methylated ones
MEASURED_ALIKE = "No sample's fragments are used, so that all are measured alike: %s has none."
DECIMALS = 3  # as in the file, so that a copy of a table gives the same digits


def evidence_of(markers: pd.DataFrame) -> Kinds:
    return markers[EVIDENCE].to_numpy(object) if EVIDENCE in markers else np.full(len(markers), CPGS, object)


def with_evidence(markers: pd.DataFrame, kinds: Kinds) -> pd.DataFrame:
    """A table of CpG counts alone has no such column."""
    plain = markers.drop(columns=EVIDENCE, errors="ignore")
    return plain if (kinds == CPGS).all() else plain.assign(**{EVIDENCE: kinds})


def has_pairs(markers: pd.DataFrame) -> bool:
    return EVIDENCE in markers and bool(markers[EVIDENCE].isin([U_PAIRS, M_PAIRS]).any())


def has_classes(markers: pd.DataFrame) -> bool:
    """Whether it counts a UXM atlas's classes of fragments."""
    return EVIDENCE in markers and bool(markers[EVIDENCE].isin(UXM_KINDS).any())


def describe_evidence(table: MarkerTable) -> str:
    return "fragments" if EVIDENCE in table.markers else "levels" if table.depth is None else CPGS


def spread_pairs(table: MarkerTable) -> MarkerTable:
    """As a file holds it: each name's CpGs, then each name's pairs."""
    if table.depth is None or table.cpg_levels is None or table.cpg_depth is None or not has_pairs(table.markers):
        return table
    names = (*table.names, *(name + PAIRS_ENDING for name in table.names))
    fragments = table.fragments if table.fragments is None else np.vstack([table.fragments] * 2)
    if fragments is not None:
        fragments[len(table.names) :] = None
    levels, depth = np.vstack([table.cpg_levels, table.levels]), np.vstack([table.cpg_depth, table.depth])
    return MarkerTable(table.markers, names, levels, depth, fragments)


def join_pairs(table: MarkerTable, path: StrPath) -> MarkerTable:
    """The reverse of `spread_pairs`."""
    paired = [name for name in table.names if name.lower().replace(" ", "_").endswith(PAIRS_ENDING)]
    if not paired and not has_pairs(table.markers):
        return table
    remedy = f"Use the table as cytosift wrote it. To count single CpGs, remove the columns with '{PAIRS_ENDING}'"
    if not has_pairs(table.markers):
        raise InputError(
            f"{path} has counts of pairs of CpGs, such as '{paired[0]}', but no '{EVIDENCE}' column that says which "
            f"pairs. {remedy}."
        )
    pairs_of = {name[: -len(PAIRS_ENDING)]: name for name in paired}
    names = sorted(set(table.names).difference(paired), key=table.names.index)
    if odd := sorted(pairs_of.keys() ^ set(names)) or names * (table.depth is None):
        raise InputError(
            f"{path}: its '{EVIDENCE}' column says that it counts pairs of CpGs, so it needs {odd[0]}_meth and _depth "
            f"as well as {odd[0]}{PAIRS_ENDING}_meth and _depth. {remedy} and the '{EVIDENCE}' column."
        )
    cpgs, pairs = table.take_names(names), table.take_names([pairs_of[name] for name in names])
    return replace(cpgs, levels=pairs.levels, depth=pairs.depth, cpg_levels=cpgs.levels, cpg_depth=cpgs.depth)


def as_compared(samples: MarkerTable, controls: MarkerTable | None, evidence: str) -> MarkerTable:
    """The samples' single CpGs, if the setting `evidence` asks for those or the controls have no others."""
    if evidence != "cpgs" and (controls is None or EVIDENCE in controls.markers):
        return samples
    if evidence != "cpgs" and has_pairs(samples.markers):
        log.warning(MEASURED_ALIKE, "the table of controls")
    return samples.on_cpgs


def with_fragments(references: MarkerTable, fragments: Mapping[str, Fragments]) -> MarkerTable:
    """The references' table, keeping the fragments that are given by name."""
    cells = np.full(references.levels.shape, None, object)
    for name, own in fragments.items():
        cells[references.names.index(name)] = own.as_cells(len(references.markers))
    return replace(references, fragments=cells) if fragments else references


def stored_fragments(atlas: Atlas) -> Iterator[tuple[int, Fragments]]:
    """Each replicate that came with fragments: its row, and those. One at a time, since all take much memory."""
    cells = () if atlas.replicates.fragments is None else atlas.replicates.fragments
    return ((row, Fragments.from_cells(own)) for row, own in enumerate(cells) if own[0] is not None)


def keeps_fragments(atlas: Atlas) -> bool:
    return atlas.replicates.fragments is not None and None not in atlas.replicates.fragments[:, 0]


def choose_evidence(atlas: Atlas) -> Kinds:
    """Pairs, where the references have them and the types leave one kind of pair rare."""
    n_markers = len(atlas.replicates.markers)
    if not keeps_fragments(atlas):
        return evidence_of(atlas.replicates.markers)
    paired, total = np.zeros((2, n_markers))
    for _, own in stored_fragments(atlas):
        paired += np.bincount(own.marker, own.count * (own.called > 1), n_markers)
        total += np.bincount(own.marker, own.count, n_markers)
    levels = atlas.pooled.levels
    usual = np.nan_to_num(median_levels(levels), nan=0.5)
    if len(levels) == 2 and 1 / 3 <= np.mean(levels[0] < levels[1]) <= 2 / 3:
        # Either may be the rare one. With markers for both, each gains more at its own than it loses at the other's.
        usual = levels.max(axis=0)
    kinds = np.select([usual >= USUAL, usual <= 1 - USUAL], [U_PAIRS, M_PAIRS], CPGS)
    return np.where(paired > MIN_PAIRED * total, kinds, CPGS).astype(object)


def count_evidence(fragments: Fragments, kinds: Kinds) -> tuple[Floats, Floats]:
    """`meth` and `depth` at each marker.

    One CpG is in the rare state far more often than two are. If it stood for a pair, the background would rise with the
    share of short fragments, and pass for a cell type. So it counts by the chance that a second CpG would have been
    rare too, which the marker's longer fragments show.
    """
    n, k, upward = fragments.called, fragments.methylated, kinds == M_PAIRS
    rare = np.where(upward[fragments.marker], k, n - k)

    def total(values: NDArray) -> Floats:
        return np.bincount(fragments.marker, fragments.count * values, len(kinds)).astype(float)

    longer, lone = total(n > 1), total(n == 1)
    first_rare, both_rare = total((n > 1) * rare / n), total(rare * (rare - 1) / np.maximum(n * (n - 1), 1))
    second_rare = np.divide(both_rare, first_rare, out=np.zeros(len(kinds)), where=first_rare > 0)
    # Together they never outweigh the fragments that this chance rests on.
    weight = LONE_WEIGHT * longer / (longer + LONE_WEIGHT * lone).clip(1)
    hits, counted = both_rare + weight * second_rare * total((n == 1) * rare), longer + weight * lone
    pairs = [np.where(upward, hits, (counted - hits).clip(0)), counted]
    meth, depth = np.where(kinds == CPGS, fragments.sums(len(kinds)), np.round(pairs, DECIMALS))
    return meth, depth


def count_cohort(table: MarkerTable, fragments: Iterable[Fragments], kinds: Kinds) -> MarkerTable:
    """The table again, from each of its names' fragments."""
    return with_pairs(table, kinds, *np.stack([count_evidence(own, kinds) for own in fragments], axis=1))


def with_pairs(table: MarkerTable, kinds: Kinds, meth: Floats, depth: Floats) -> MarkerTable:
    """`meth` and `depth` are from `count_evidence`. The table's own counts stay, as those of single CpGs."""
    cpgs, pairs = table.on_cpgs, MarkerTable.from_counts(with_evidence(table.markers, kinds), table.names, meth, depth)
    return replace(pairs, fragments=table.fragments, cpg_levels=cpgs.levels, cpg_depth=cpgs.depth)


def can_count_pairs(atlas: Atlas) -> bool:
    return keeps_fragments(atlas) or has_pairs(atlas.replicates.markers)


def counted_as(atlas: Atlas, kinds: Kinds) -> Atlas:
    """The atlas, counted as the samples were. `kinds` are theirs, row for row with its markers."""
    table = atlas.replicates
    if (kinds == (own := evidence_of(table.markers))).all():
        return atlas
    if (kinds == CPGS).all() and table.cpg_levels is not None:
        return atlas.on_cpgs
    if not keeps_fragments(atlas) or np.isin(kinds, UXM_KINDS).any():
        raise InputError(mismatch(kinds, own, "atlas"))
    return replace(atlas, replicates=count_cohort(table, (own for _, own in stored_fragments(atlas)), kinds))


def mismatch(samples: Kinds, others: Kinds, owner: str) -> str:
    """Why the samples cannot go with the atlas or the controls, and what to do.

    Pairs and single CpGs are never the cause, since a table of pairs holds its CpGs too.
    """
    differ = samples != others
    kinds = samples[differ.argmax()], others[differ.argmax()]
    words = ["single CpGs" if kind == CPGS else f"fragments ('{kind}')" for kind in kinds]
    classed = [np.isin(side, UXM_KINDS).any() for side in (samples, others)]
    if classed == [False, True] and owner == "atlas":
        advice = (
            "A UXM atlas counts its own classes of fragments. Give the samples as .pat files, reads or alignments, or "
            f"as a table that a run with this atlas wrote, with its '{EVIDENCE}' column."
        )
    elif classed == [True, False] and owner == "atlas":
        advice = "The samples were counted for a UXM atlas. Use that atlas, or count them again for this one."
    else:
        advice = "They were counted for different atlases. Count both for the one that is in use."
    return (
        f"At {differ.sum():,} of {len(differ):,} markers the evidence differs: {words[0]} in the samples, but "
        f"{words[1]} in the {owner}. These cannot be compared. {advice}"
    )
