"""A UCSC chain file, and where it takes a stretch of bases."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import ContigNames
from workflow_lib.genome.overlap import Coverage
from workflow_lib.io.signatures import refuse_other_kind
from workflow_lib.io.streams import line_chunks

NO_BLOCK, MANY_BLOCKS = -1, -2
_MAX_LENGTH = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Mapped:
    block: NDArray[np.int32]  # an index, NO_BLOCK or MANY_BLOCKS; the other arrays hold only where it is an index
    target: NDArray[np.int32]  # an index into Chain.targets
    pos: NDArray[np.int64]  # the lowest base of the stretch on the target
    flipped: NDArray[np.bool_]


class Chain:
    def __init__(self, path: StrPath) -> None:
        refuse_other_kind(path, "a liftover chain", "chain")
        self.path = path
        self.source_lengths: dict[str, int] = {}
        self.target_lengths: dict[str, int] = {}
        numbers: dict[str, int] = {}
        blocks: dict[str, list[NDArray[np.int64]]] = {}
        for line, header, body in _chains(path):
            try:
                start, end, origin = _blocks(header, body)
            except (ValueError, IndexError, OverflowError):
                raise InputError(
                    f"{path}, line {line}: this chain's blocks do not add up to its header. "
                    "The file is cut short or damaged: download it again."
                ) from None
            self.source_lengths[header[2]], self.target_lengths[header[7]] = int(header[3]), int(header[8])
            constants = numbers.setdefault(header[7], len(numbers)), header[9] == "-"
            blocks.setdefault(header[2], []).append(np.array(np.broadcast_arrays(start, end, origin, *constants)))
        self.targets = list(numbers)
        self.resolve = ContigNames(blocks).resolve
        self._blocks = {}
        for chrom, parts in blocks.items():
            table = np.concatenate(parts, axis=1)
            self._blocks[chrom] = table[:, np.argsort(table[0], kind="stable")]

    def map(self, chrom: str, pos: NDArray[np.integer], width: int = 2) -> Mapped:
        """Map stretches of `width` bases, each of which must lie whole in exactly one block."""
        start, end, origin, target, flipped = self._blocks[chrom]
        stop = np.maximum(end - width + 1, start)
        edges = np.unique(np.concatenate([[-_MAX_LENGTH], start, stop]))
        opened, cover = np.searchsorted(start, edges, "right"), Coverage(start, stop).count(edges, edges + 1)
        # Where one block is open, it is the one that reaches furthest among those begun.
        furthest = np.maximum.accumulate(np.where(stop == np.maximum.accumulate(stop), np.arange(len(stop)), 0))
        owner = np.select([cover == 0, cover > 1], [NO_BLOCK, MANY_BLOCKS], furthest[opened - 1]).astype(np.int32)
        if (pos[1:] >= pos[:-1]).all():
            block = np.repeat(owner, np.diff(np.searchsorted(pos, edges.astype(pos.dtype)), append=len(pos)))
        else:
            block = owner[np.searchsorted(edges, pos, "right") - 1]
        at = np.maximum(block, 0).astype(np.intp)
        minus, offset = flipped.astype(bool)[at], origin[at]
        return Mapped(block, target.astype(np.int32)[at], np.where(minus, offset - width - pos, offset + pos), minus)


def _chains(path: StrPath) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each chain's line number, header fields and the numbers below it."""
    number, first = 0, 0
    header: list[str] = []
    body: list[str] = []
    for chunk in line_chunks(path):
        for line in chunk.decode("utf-8-sig", errors="replace").splitlines():
            number += 1
            fields = line.split()
            if not fields or fields[0].startswith("#"):
                continue
            if fields[0] == "chain":
                if header:
                    yield first, header, body
                first, header, body = number, fields, []
            elif header:
                body += fields
            else:
                raise InputError(f"{path}, line {number}: {line[:60]!r} starts no chain. Give a UCSC chain file.")
    if not header:
        raise InputError(f"{path} holds no chain. Give a UCSC chain file, such as hg19ToHg38.over.chain.gz.")
    yield first, header, body


def _blocks(header: list[str], body: list[str]) -> tuple[NDArray[np.int64], ...]:
    """Source starts and ends, and the origin to which a source position is added or, if flipped, from which taken."""
    size, source_gap, target_gap = steps = np.array([*body, "0", "0"], np.int64).reshape(-1, 3).T
    length, first, last, target_length, target_first, target_last = (int(header[at]) for at in (3, 5, 6, 8, 10, 11))
    end = first + np.cumsum(size + source_gap) - source_gap
    target_end = target_first + np.cumsum(size + target_gap) - target_gap
    if not (
        (header[4], header[9]) in (("+", "+"), ("+", "-"))
        and 0 <= steps.min() <= steps.max() <= _MAX_LENGTH
        and 0 <= first <= end[-1] == last <= length <= _MAX_LENGTH
        and 0 <= target_first <= target_end[-1] == target_last <= target_length <= _MAX_LENGTH
    ):
        raise ValueError
    shift = target_end - end
    return end - size, end, target_length - shift if header[9] == "-" else shift
