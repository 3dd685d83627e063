"""FASTQ files as blocks of checked records, at close to the speed of decompression."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.io.streams import decompressing, open_bytes

MAX_READ_LENGTH = 1000
BLOCK_BYTES = 1 << 21
NAME, BASES, PLUS, QUALITIES, END = range(5)  # the columns of Block.lines
_NEWLINE, _SPACE, _AT, _PLUS_SIGN, _SLASH, _ONE, _THREE = b"\n @+/13"
_FAULTS = (
    "",
    "is not four lines, of which the first starts with '@' and the third with '+'. Copy or export the file again.",
    "has a different number of bases and qualities. Copy or export the file again.",
    f"has over {MAX_READ_LENGTH} bases. Align long reads with a tool made for them, and give its calls.",
)
_memchr: Any = types.ExternalFunction("memchr", types.uintp(types.uintp, types.intc, types.uintp))


@dataclass(frozen=True, eq=False)
class Block:
    text: NDArray[np.uint8]
    lines: NDArray[np.int32]  # (records, 5): where each line starts, and where the record ends

    def __len__(self) -> int:
        return len(self.lines)

    def record(self, row: int) -> bytes:
        return self.text[self.lines[row, NAME] : self.lines[row, END]].tobytes()

    def records(self, rows: slice | NDArray) -> bytes:
        return _gather(self.text, np.ascontiguousarray(self.lines[rows])).tobytes()

    def name(self, row: int) -> str:
        return self.text[self.lines[row, NAME] + 1 : self.lines[row, BASES] - 1].tobytes().decode(errors="replace")


@dataclass
class _File:
    path: StrPath
    handle: BinaryIO
    rest: bytes = b""
    ended: bool = False
    size: int = 0  # of the text read so far
    done: int = 0  # records handed on

    def fill(self) -> Block:
        with decompressing(self.path):  # or the mate, which was opened last, would be blamed
            more = self.handle.read(BLOCK_BYTES - len(self.rest))
        self.size += len(more)
        # The last line may lack its end.
        closing = not self.ended and len(self.rest) + len(more) < BLOCK_BYTES
        self.ended |= closing
        text = bytearray().join((self.rest, more.replace(b"\r", b""), b"\n" * closing))
        lines, fault = _find_records(np.frombuffer(text, np.uint8))
        if not len(lines) and text.strip():
            if self.ended and not fault:
                raise InputError(f"{self.path} is truncated in read {self.done + 1:,}. Copy or download it again.")
            raise InputError(f"{self.path}: read {self.done + 1:,} {_FAULTS[fault or 1]}")
        return Block(np.frombuffer(text, np.uint8), lines)

    def take(self, block: Block, count: int) -> Block:
        self.rest = block.text[block.lines[count - 1, END] :].tobytes()
        self.done += count
        return Block(block.text, block.lines[:count])


@dataclass
class LaneReader:
    """Yields a block from each of one or two files, with the same number of records and names that pair."""

    paths: Sequence[StrPath]
    threads: int = 1
    verbatim: bool = field(default=True, init=False)  # once all is read: whether the records are the files' very text

    def __iter__(self) -> Iterator[list[Block]]:
        with ExitStack() as stack:
            files = [_File(path, stack.enter_context(open_bytes(path))) for path in self.paths]
            each = stack.enter_context(ThreadPoolExecutor(2)).map if self.threads > 1 else map
            used = 0
            while count := min(map(len, blocks := list(each(_File.fill, files)))):
                blocks = [file.take(block, count) for file, block in zip(files, blocks, strict=True)]
                if len(blocks) == 2:
                    self._pair(blocks, files[0].done - count)
                used += sum(int((block.lines[:, END] - block.lines[:, NAME]).sum()) for block in blocks)
                yield blocks
            if any(blocks):
                longer, shorter = files if blocks[0] else files[::-1]
                raise InputError(
                    f"{shorter.path} ends after {shorter.done:,} reads, but its mate {longer.path} has more. "
                    "It is truncated, or was filtered on its own; give the two files as they were sequenced."
                )
            if not files[0].done:
                raise InputError(f"{files[0].path} holds no reads. Copy it again, or remove its row.")
            self.verbatim &= used == sum(file.size for file in files)

    def _pair(self, blocks: list[Block], before: int) -> None:
        first, second = blocks
        row, renamed = _match_names(first.text, first.lines, second.text, second.lines)
        self.verbatim &= not renamed
        if row >= 0:
            raise InputError(
                f"the mates do not pair: read {before + row + 1:,} is '{first.name(row)}' in {self.paths[0]} but "
                f"'{second.name(row)}' in {self.paths[1]}. Give the two files of one lane, as they were sequenced."
            )


@njit(cache=True, nogil=True)
def _find_records(text: NDArray[np.uint8]) -> tuple[NDArray[np.int32], int]:
    """The whole records up to the first faulty one, and its place in _FAULTS."""
    lines = np.empty((len(text) // 6 + 1, 5), np.int32)
    address, at, row = np.uintp(text.ctypes.data), 0, 0
    while True:
        while at < len(text) and text[at] == _NEWLINE:
            at += 1
        for line in range(4):
            found = _memchr(address + np.uintp(at), np.intc(_NEWLINE), np.uintp(len(text) - at))
            if not found:
                return lines[:row], 0
            lines[row, line] = at
            at = int(np.intp(found - address)) + 1
        lines[row, END] = at
        length = lines[row, PLUS] - lines[row, BASES] - 1
        if text[lines[row, NAME]] != _AT or text[lines[row, PLUS]] != _PLUS_SIGN:
            return lines[:row], 1
        if at - lines[row, QUALITIES] - 1 != length:
            return lines[:row], 0 if at == len(text) else 2
        if length > MAX_READ_LENGTH:
            return lines[:row], 3
        row += 1


@njit(cache=True, nogil=True)
def _match_names(text1: NDArray, lines1: NDArray, text2: NDArray, lines2: NDArray) -> tuple[int, bool]:
    """The first row whose names differ by more than a mate's number, or -1, and whether any was renamed."""
    renamed = False
    for row in range(len(lines1)):
        one, two = np.uint32(lines1[row, NAME]), np.uint32(lines2[row, NAME])
        while text1[one] == text2[two] and text1[one] > _SPACE:
            one, two = np.uint32(one + 1), np.uint32(two + 1)
        if text1[one] > _SPACE or text2[two] > _SPACE:
            numbered = text1[one] == _ONE and _ONE < text2[two] <= _THREE
            if not numbered or text1[one + 1] > _SPACE or text2[two + 1] > _SPACE:
                return row, renamed
            # Aligners know /1 and /2, but not the .1 and .2 of SRA's tools.
            if text1[one - 1] != _SLASH or text2[two] == _THREE:
                text2[two], renamed = text1[one], True
    return -1, renamed


@njit(cache=True, nogil=True)
def _gather(text: NDArray[np.uint8], lines: NDArray[np.int32]) -> NDArray[np.uint8]:
    out, at = np.empty((lines[:, END] - lines[:, NAME]).sum(), np.uint8), 0
    for row in range(len(lines)):
        record, target = text[lines[row, NAME] : lines[row, END]], out[at:]
        for offset in range(len(record)):
            target[offset] = record[offset]
        at += len(record)
    return out
