"""What a sample needs put right, judged from the first reads of its lanes before any is counted."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workflow_lib.caller.cytosines import (
    CALL,
    CONVERTED,
    END,
    KEPT,
    LAST_CYCLE,
    Ints,
    Rows,
    gathered,
    join_mates,
    read_calls,
)
from workflow_lib.caller.duplicates import why_not_copies
from workflow_lib.caller.inspection import Alignments
from workflow_lib.caller.masks import ENDS, EndCalls, find_masks, kit_masks
from workflow_lib.caller.molecules import contig_edges, join_reads, pair_keys
from workflow_lib.caller.usable import Settings, Tally, usable_reads
from workflow_lib.genome.overlap import on_line

# A sample is read until it has given either number. Only methylated calls can show that methylation is lost.
METHYLATED_CALLS, MAX_RECORDS = 150_000, 2_000_000
MAX_CALLS = 3_000_000
GOOD_QUALITY = 20
UNSHARED = np.zeros(2, np.int64)

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Corrections:
    masks: Ints  # [mate, 5' or 3' end]
    given: Ints  # those of the kit or the user
    shared: Ints  # [mate]: how many of the other mate's first cycles it leaves out too, where it reads them
    paired: bool
    finds_duplicates: bool = False
    ends_recur: bool = False  # in separate molecules, so that equal ends do not show copies

    def notes(self) -> dict[str, Any]:
        source = np.where(self.masks > self.given, "found", "set").tolist()
        notes: dict[str, Any] = {"masked": []}
        for mate in range(1 + self.paired):
            cycles = dict(zip(ENDS, self.masks[mate].tolist(), strict=True))
            notes["masked"].append(
                {end: {"cycles": cycles[end], "source": source[mate][at]} for at, end in enumerate(ENDS)}
            )
            notes |= {f"masked_{end}_r{mate + 1}": cycles[end] for end in ENDS}
        return notes


def choose_corrections(lanes: Sequence[Alignments], settings: Settings) -> Corrections:
    """The regions play no part, so a file gets the same corrections under either scope."""
    given = kit_masks(settings.kit, settings.clipped)
    paired, lanes = any(lane.paired for lane in lanes), [lane for lane in lanes if not lane.native]
    searched = settings.mask_biased_ends & ~np.array(settings.set_masks)
    deduplicates = settings.find_duplicates and settings.kit.deduplicate
    if not lanes or not (searched.any() or deduplicates):
        return Corrections(given, given, UNSHARED, paired)

    calls, ends = _first_reads(lanes, replace(settings, regions=None), given)
    fragments = join_reads(ends, contig_edges(tuple(settings.genome.lengths.values())))
    fragments = fragments.compress(~fragments["flagged"])
    fragment = np.searchsorted(fragments["key"].copy(), calls["key"] & ~1)
    # A call is left without a fragment if only its mate was flagged.
    known = np.append(fragments["key"], 1)[fragment] == calls["key"] & ~1
    calls, fragment = calls.compress(known), fragment[known]
    methylated = CONVERTED if settings.kit.inverted else KEPT
    kept_because = _why_kept(calls, fragment, fragments, methylated) if deduplicates else None
    if kept_because:
        logger.info("Unflagged duplicates are not dropped: %s", kept_because)

    masks, shared = given, UNSHARED
    if searched.any():
        # Copies would make chance look like bias.
        used = np.full(len(fragments), bool(kept_because) or not settings.kit.deduplicate)
        used[np.unique(fragments["signature"], return_index=True)[1]] = True
        if not settings.kit.inverted:
            used &= ~fragments["unconverted"]
        good = used[fragment] & (calls["state"] <= CONVERTED) & (calls["quality"] >= settings.min_base_quality)
        calls = calls.compress(good)
        site = np.unique(on_line(calls["contig"], calls["pos"]), return_inverse=True)[1]
        at_ends = _end_calls(calls, fragment[good], site, fragments["size"], methylated)
        masks, shared = find_masks(at_ends, given, searched, settings.by_read_ends)
    for mate, end in np.argwhere(masks > given).tolist():
        where = ("first", "last")[end]
        logger.info("Read %d is biased in its %s %d bases, which are not called", mate + 1, where, masks[mate, end])
    return Corrections(masks, given, shared, paired, deduplicates and not kept_because, bool(kept_because))


def _first_reads(lanes: Sequence[Alignments], settings: Settings, masks: Ints) -> tuple[Rows, Rows]:
    """CALL and END rows, with the genome's contig numbers. Mitochondria and spike-ins do not speak for the sample."""
    all_calls, all_ends, serial = [np.zeros(0, CALL)], [np.zeros(0, END)], 0
    numbers = {chrom: number for number, chrom in enumerate(settings.genome.lengths)}
    for index, lane in enumerate(lanes):
        tally, contigs = Tally(), np.array([numbers.get(chrom or "", -1) for chrom in lane.chroms])
        methylated = seen = 0
        with closing(usable_reads(lane, settings, tally, "any", MAX_RECORDS / len(lanes))) as stream:
            for data, window, _ in stream:
                keys, due = pair_keys(window.reads, serial)
                serial += len(keys)
                # Lanes may use the same names.
                keys ^= index << 48
                rows = read_calls(data, window, keys, due, np.c_[masks, UNSHARED], 0, tally.mbias, tally.non_cpg)
                for found, own in zip((all_calls, all_ends), rows, strict=True):
                    found.append(own.compress(lane.nuclear[own["contig"]]))
                    found[-1]["contig"] = contigs[found[-1]["contig"]]
                seen += len(all_calls[-1])
                methylated += int((all_calls[-1]["state"] == (CONVERTED if settings.kit.inverted else KEPT)).sum())
                if methylated >= METHYLATED_CALLS / len(lanes) or seen >= MAX_CALLS / len(lanes):
                    break
    return gathered(all_calls), gathered(all_ends)


def _why_kept(calls: Rows, fragment: Ints, fragments: Rows, methylated: int) -> str | None:
    contig, first_call, pos, state = join_mates(calls, GOOD_QUALITY, np.zeros(0, np.int64))
    molecule = fragments["signature"][fragment[first_call]]
    states = calls["state"][calls["quality"] >= GOOD_QUALITY]
    errors = np.count_nonzero(states > CONVERTED) / max(len(states), 1)
    return why_not_copies(fragments["signature"], molecule, on_line(contig, pos), state == methylated, errors)


def _end_calls(calls: Rows, fragment: Ints, site: Ints, sizes: Ints, methylated: int) -> EndCalls:
    mate, size = (calls["key"] & 1).astype(np.uint8), sizes[fragment]
    theirs = np.where(size > 0, size - 1 - calls["cycle"], LAST_CYCLE).clip(0, LAST_CYCLE).astype(np.uint8)
    cycles = [
        [np.where(mate == own, calls["cycle"], theirs), np.where(mate == own, calls["tail"], LAST_CYCLE)]
        for own in range(2)
    ]
    return EndCalls(fragment, site, calls["state"] == methylated, mate, np.array(cycles, np.uint8))
