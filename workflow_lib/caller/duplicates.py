"""Duplicates that no tool has flagged: fragments with the same ends, strand and barcode."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.caller import molecules
from workflow_lib.caller.cytosines import Ints, Rows
from workflow_lib.caller.molecules import HASH_BITS

MAX_COUNTED = 1 << 21  # fragments whose copies are counted; of more, a random share is
MOST_COPIES = 1000
AMPLICON_COPIES = 100
COPY_ERRORS = 0.03  # the most that good bases of two copies disagree
ERROR_MARGIN = 3  # since some substitutions are commoner than others
MIN_DISAGREEMENTS = 5


@dataclass(frozen=True, eq=False)
class Lane:
    """A finished lane's molecules."""

    signatures: Path  # sorted
    starts: dict[str | None, int]  # of its contigs, as in `contig_edges`


class Duplicates:
    """Goes along one sorted lane, and holds only the molecules near its present position.

    The rest are written to `store` for the lanes that follow, unless it is None.
    """

    def __init__(self, chroms: Sequence[str | None], edges: Ints, earlier: Sequence[Lane], store: Path | None) -> None:
        self._edges, self._store = edges, store
        self._starts = dict(zip(chroms, edges.tolist(), strict=False))
        # A contig that the other lane lacks is moved to before all its signatures.
        self._earlier = [
            (lane.signatures, np.array([lane.starts.get(chrom, -(1 << 32)) for chrom in chroms]) - edges[:-1])
            for lane in earlier
        ]
        self._recent = np.zeros(0, np.int64)
        if store:
            store.write_bytes(b"")

    def find(self, fragments: Rows) -> NDArray[np.bool_]:
        """Which unflagged fragments repeat a molecule. The copy that is whole first is the one to keep."""
        rows = np.flatnonzero(~fragments["flagged"])
        signatures = fragments["signature"][rows]
        order = np.argsort(signatures)
        rows, signatures = rows[order], signatures[order]
        first = _first_copies(fragments, rows)
        rows, signatures = rows[first], signatures[first]
        new = ~_among(signatures, self._recent)
        for others, shifts in self._earlier:
            # Mapped anew each time, or the pages that were read would add up to the whole file in memory.
            theirs = np.memmap(others, np.int64, "r")
            new &= ~_among(signatures + (shifts[fragments["contig"][rows]] << HASH_BITS), theirs)
        self._recent = np.sort(np.concatenate([self._recent, signatures[new]]), kind="stable")
        found = ~fragments["flagged"]
        found[rows[new]] = False
        return found

    def passed(self, contig: int, pos: int) -> None:
        """All fragments still to come are whole at or after this position. Clipped bases may reach further back."""
        self._write(int(self._edges[contig] + max(pos - 2 * molecules.MAX_MATE_DISTANCE, 0)))

    def finish(self) -> list[Lane]:
        self._write(int(self._edges[-1]))
        if not self._store or not self._store.stat().st_size:
            return []
        return [Lane(self._store, self._starts)]

    def _write(self, place: int) -> None:
        done, self._recent = np.split(self._recent, [np.searchsorted(self._recent, place << HASH_BITS)])
        if self._store:
            with self._store.open("ab") as handle:
                handle.write(done.tobytes())


@njit(cache=True, nogil=True)
def _first_copies(fragments: Rows, rows: Ints) -> NDArray[np.bool_]:
    """`rows` are in the order of their signatures."""
    first, best = np.zeros(len(rows), np.bool_), 0
    for at in range(len(rows)):
        this, kept = fragments[rows[at]], fragments[rows[best]]
        if this["signature"] != kept["signature"]:
            best = at
        elif (this["due"], this["key"]) < (kept["due"], kept["key"]):
            first[best], best = False, at
        first[best] = True
    return first


def _among(values: Ints, ordered: Ints) -> NDArray[np.bool_]:
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered[np.searchsorted(ordered, values).clip(max=len(ordered) - 1)] == values)


class Copies:
    """How many molecules were seen once, twice and so on, over a sample's lanes."""

    def __init__(self) -> None:
        self._parts, self._held, self._halvings = [np.zeros(0, np.uint64)], 0, 0

    def add(self, signatures: Ints) -> None:
        self._parts.append(self._chosen(signatures.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)))
        self._held += len(self._parts[-1])
        if self._held > MAX_COUNTED:
            self._halvings += 1
            self._parts = [self._chosen(np.concatenate(self._parts))]
            self._held = len(self._parts[0])

    def _chosen(self, hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
        return hashes[hashes <= np.uint64(2**64 - 1 >> self._halvings)]

    def extend(self, other: "Copies") -> None:
        self._halvings = max(self._halvings, other._halvings)
        self._parts = [self._chosen(np.concatenate(self._parts + other._parts))]
        self._held = len(self._parts[0])

    def histogram(self) -> list[int]:
        copies = np.unique(np.concatenate(self._parts), return_counts=True)[1]
        return (np.bincount(copies.clip(max=MOST_COPIES))[1:] << self._halvings).tolist()


def why_not_copies(
    signatures: Ints, molecule: Ints, site: Ints, methylated: NDArray[np.bool_], errors: float
) -> str | None:
    """Why fragments that share their ends are distinct molecules, if they are.

    `signatures` has a value for each fragment. The others have one for each CpG call; `molecule` is its signature.
    `errors` is the share of calls that show neither C nor T, which is about how often errors make two copies disagree.
    """
    copies = np.unique(signatures, return_counts=True)[1]
    if 2 * copies[copies > AMPLICON_COPIES].sum() > len(signatures):
        return f"most fragments share their ends with over {AMPLICON_COPIES} others, as amplicons do"
    if not len(site) or len(copies) == len(signatures):
        return None
    # PCR copies have the same methylation, while molecules that meet by chance differ as any two do.
    site = np.unique(site, return_inverse=True)[1]
    groups, group = np.unique(np.unique(molecule, return_inverse=True)[1] << 32 | site, return_inverse=True)
    depth, meth = np.bincount(group), np.bincount(group, methylated)
    comparisons, disagreements = depth - 1, 2 * meth * (depth - meth) / depth
    if disagreements.sum() < MIN_DISAGREEMENTS:
        return None
    others = np.bincount(site)[groups & 0xFFFFFFFF] - depth
    theirs = (np.bincount(site, methylated)[groups & 0xFFFFFFFF] - meth) / np.maximum(others, 1)
    weights, own = comparisons * (others > 0), meth / depth
    unrelated = (weights * (own + theirs - 2 * own * theirs)).sum()
    # Where CpGs are nearly all or nothing, as in islands, even unrelated molecules seldom disagree.
    by_errors = min(COPY_ERRORS, ERROR_MARGIN * errors) if unrelated >= MIN_DISAGREEMENTS else COPY_ERRORS
    if (rate := disagreements.sum() / comparisons.sum()) > max(by_errors, unrelated / max(weights.sum(), 1) / 2):
        return f"fragments that share their ends disagree at {rate:.1%} of their CpGs, so most are not copies"
    return None
