"""Samples that hold the same molecules.

Two libraries differ at each CpG by at least the chance of sampling, even if they are of one person and one panel.
Samples that agree better than that were not sampled separately.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from zlib import crc32

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from numpy.typing import NDArray

from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.genome.contigs import contig_key
from workflow_lib.qc.chromosomes import TILE

SKETCH_CPGS = 8192
DEEP = 8  # deeper CpGs are no likelier to be chosen, so that samples of different depth choose the same ones
MOST_VARIANCE, MIN_Z = 0.9, 5  # of the variance between separate libraries; standard errors below it
_PACKED = np.dtype("<u4, <u2, <u2")  # a sketch's rows; as lists of numbers, a cohort's would take gigabytes
_LEAST_CAP = 5
_STAGES = (256, 1024, SKETCH_CPGS)
_SCRAMBLE = np.uint32(0x9E3779B1)
_UNSCRAMBLE = np.uint32(pow(int(_SCRAMBLE), -1, 1 << 32))


class Sketch:
    """A choice of CpGs that follows from their places and depths alone, never from their methylation."""

    def __init__(self) -> None:
        self.rows = np.zeros((3, 0), np.int64)  # the scrambled place, methylated reads and depth, by priority

    def add(self, blocks: Sequence[CpGCounts], pos: NDArray, meth: NDArray, depth: NDArray) -> None:
        """The arrays are the blocks', end to end."""
        shifts = np.array([crc32(contig_key(block.chrom).encode()) for block in blocks], np.uint32)
        keys = (pos.astype(np.uint32) + shifts.repeat([len(block.pos) for block in blocks])) * _SCRAMBLE
        worst = _priority(self.rows)[-1] if self.rows.shape[1] == SKETCH_CPGS else np.inf
        near = np.flatnonzero(keys <= int(min(worst * DEEP**2, 2**32 - 1)))
        rows = np.hstack([self.rows, [keys[near], meth[near], depth[near]]])
        rows = rows[:, (rows[2] > 0) & (rows[2] < 1 << 16) & (_priority(rows) <= worst)]
        self.rows = rows[:, np.argsort(_priority(rows), kind="stable")[:SKETCH_CPGS]]

    @property
    def text(self) -> str:
        return b64encode(unstructured_to_structured(self.rows.T, _PACKED).tobytes()).decode()


def _priority(rows: NDArray) -> NDArray[np.float64]:
    return rows[0] / rows[2].clip(1, DEEP) ** 2


def same_libraries(sketches: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each pair of samples that share molecules, from each one's `Sketch.text`."""
    if len(sketches) < 2:
        return
    names = list(sketches)
    rows = [_as_sampled(text) for text in sketches.values()]
    keys, numbers = np.unique(np.concatenate([row[0] for row in rows]), return_inverse=True)
    # Short sketches are padded with a CpG that no sample covers.
    sites = np.full((len(rows), SKETCH_CPGS), len(keys), np.int32)
    counts = np.zeros((2, len(rows), SKETCH_CPGS), np.float32)
    for sample, own in enumerate(np.split(numbers, np.cumsum([row.shape[1] for row in rows])[:-1])):
        sites[sample, : len(own)], counts[:, sample, : len(own)] = own, rows[sample][1:]
    tiles = np.append(keys.astype(np.uint32) * _UNSCRAMBLE // TILE, 0)
    by_site = np.zeros((2, len(keys) + 1), np.float32)
    for first, name in enumerate(names[:-1]):
        by_site[:, sites[first]] = counts[:, first]
        others = np.arange(first + 1, len(names))
        # Most pairs differ plainly at a few CpGs already.
        for width in _STAGES:
            # Shallow samples have few CpGs in common, and only those are worked on.
            theirs = sites[others, :width]
            shared = np.flatnonzero(by_site[1].take(theirs) > 0)
            pair = shared // width
            first_counts = by_site.take(theirs.take(shared), axis=1)
            other_counts = counts.reshape(2, -1).take(others[pair] * SKETCH_CPGS + shared % width, axis=1)
            found, expected = _differences(*first_counts, *other_counts)
            variance = 2 * np.bincount(pair, expected**2, len(others))
            found, expected = (np.bincount(pair, values, len(others)) for values in (found, expected))
            if width < SKETCH_CPGS:
                others = others[found <= MOST_VARIANCE * expected + np.sqrt(variance)]
            else:
                others = others[expected - found > MIN_Z * np.sqrt(variance)]
        for second in others:
            if _share_molecules(by_site[:, sites[second]], counts[:, second], tiles[sites[second]]):
                yield name, names[second]
        by_site[:, sites[first]] = 0


def _as_sampled(text: str) -> NDArray:
    """A sketch's rows, less those whose counts vary less than sampling would make them."""
    rows = structured_to_unstructured(np.frombuffer(b64decode(text), _PACKED)).T
    _, meth, depth = rows
    # Some callers list only the CpGs at which they saw methylation.
    if meth.all():
        return rows[:, :0]
    # Some formats scale counts down to a greatest depth.
    return rows[:, depth < depth.max(initial=_LEAST_CAP)]


def _differences(meth: NDArray, depth: NDArray, meth2: NDArray, depth2: NDArray) -> tuple[NDArray, NDArray]:
    """Each CpG's squared difference, and its hypergeometric variance, both weighted to favour middling levels."""
    both = np.maximum(depth + depth2, 2)
    level, size = (meth + meth2) / both, depth * depth2 / both
    variance = size * level * (1 - level) * both / (both - 1)
    weight = 1 / (variance + 0.25)
    return weight * (meth - depth * level) ** 2 * (size > 0), weight * variance


def _share_molecules(first: NDArray, second: NDArray, tiles: NDArray) -> bool:
    found, expected = _differences(*first, *second)
    if found.sum() >= MOST_VARIANCE * expected.sum():
        return False
    # Counts that were worked out from levels have no sampling noise either, but their depths are fixed or unrelated.
    depths = np.log([own[1, (first[1] > 0) & (second[1] > 0)] for own in (first, second)], dtype=float)
    if np.ptp(depths, axis=1).min() == 0 or np.corrcoef(depths)[0, 1] < 2 / np.sqrt(depths.shape[1]):
        return False
    by_tile = np.bincount(np.unique(tiles, return_inverse=True)[1], expected - found)
    return bool(by_tile.sum() > MIN_Z * np.sqrt(max((by_tile**2).sum(), 2 * (expected**2).sum())))
