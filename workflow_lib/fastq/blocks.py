"""FASTQ files as blocks of checked records, at close to the speed of decompression."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.io.streams import Checksum, open_bytes
from workflow_lib.logs import Progress

MAX_READ_LENGTH = 1000
BLOCK_BYTES = 1 << 20
_MARGIN = 128  # bytes around a block's text, since the sieve loads 64 at a time
Result = TypeVar("Result")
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
    read_to: int = 0  # bytes of the file that had been read when it was made

    def __len__(self) -> int:
        return len(self.lines)

    def record(self, row: int) -> bytes:
        return self.text[self.lines[row, NAME] : self.lines[row, END]].tobytes()

    def records(self, rows: slice | NDArray) -> bytes:
        return _gather(self.text, np.ascontiguousarray(self.lines[rows])).tobytes()

    def name(self, row: int) -> str:
        return self.text[self.lines[row, NAME] + 1 : self.lines[row, BASES] - 1].tobytes().decode(errors="replace")


def in_order(tasks: Iterable[Callable[[], Result]], threads: int) -> Iterator[Result]:
    """The tasks' results. With any threads, they are worked out a little ahead."""
    if not threads:
        yield from (task() for task in tasks)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for task in tasks:
            waiting.append(pool.submit(task))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


@dataclass
class LaneReader:
    """Yields a block from each of one or two files, with the same number of records and names that pair."""

    paths: Sequence[StrPath]
    threads: int = 1
    # Once all is read: whether the records are the files' very text, and each file's SHA-256.
    verbatim: bool = field(default=True, init=False)
    checksums: list[Checksum] = field(default_factory=list, init=False)

    def __iter__(self) -> Iterator[list[Block]]:
        self.checksums = [Checksum() for _ in self.paths]
        progress = Progress(f"Reading {self.paths[0]}", Path(self.paths[0]).stat().st_size)
        # A gzip file can be unpacked by one thread only.
        tasks = (repeat(partial(next, blocks, None)) for blocks in map(self._blocks, self.paths, self.checksums))
        streams = [in_order(own, int(self.threads > 1)) for own in tasks]
        done, rest = 0, [next(stream) for stream in streams]
        while len(blocks := [block for block in rest if block is not None]) == len(rest):
            count = min(map(len, blocks))
            paired = [replace(block, lines=block.lines[:count]) for block in blocks]
            if len(paired) == 2:
                self._pair(paired, done)
            yield paired
            done += count
            progress.update(paired[0].read_to)
            rest = [
                replace(block, lines=block.lines[count:]) if len(block) > count else next(stream)
                for block, stream in zip(blocks, streams, strict=True)
            ]
        if blocks:
            shorter, longer = self.paths if rest[0] is None else self.paths[::-1]
            raise InputError(
                f"{shorter} ends after {done:,} reads, but its mate {longer} has more. "
                "It is truncated, or was filtered on its own; give the two files as they were sequenced."
            )
        if not done:
            raise InputError(f"{self.paths[0]} holds no reads. Copy it again, or remove its row.")

    def _blocks(self, path: StrPath, checksum: Checksum) -> Iterator[Block]:
        rest, done, unused, ended = b"", 0, 0, False
        with open_bytes(path, checksum=checksum) as handle:
            while not ended or rest:
                buffer = bytearray(BLOCK_BYTES + 2 * _MARGIN)
                buffer[_MARGIN : (end := _MARGIN + len(rest))] = rest
                size = handle.readinto(memoryview(buffer)[end:-_MARGIN])  # type: ignore[attr-defined]
                end, unused = end + size, unused + size
                closing, ended = not ended and end < len(buffer) - _MARGIN, end < len(buffer) - _MARGIN
                if b"\r" in buffer:
                    end -= buffer.count(b"\r")
                    buffer = buffer.replace(b"\r", b"")
                if closing:  # the last line may lack its end
                    buffer[end], end = _NEWLINE, end + 1
                text = np.frombuffer(buffer, np.uint8)
                lines, fault, used = _find_records(text[:end], _MARGIN)
                if len(lines):
                    rest, done, unused = bytes(buffer[lines[-1, END] : end]), done + len(lines), unused - used
                    yield Block(text, lines, checksum.size)
                elif rest := bytes(buffer[_MARGIN:end]).strip():
                    if ended and not fault:
                        raise InputError(f"{path} is truncated in read {done + 1:,}. Copy or download it again.")
                    raise InputError(f"{path}: read {done + 1:,} {_FAULTS[fault or 1]}")
        if unused:
            self.verbatim = False

    def _pair(self, blocks: list[Block], before: int) -> None:
        first, second = blocks
        row, renamed = _match_names(first.text, first.lines, second.text, second.lines)
        if renamed:
            self.verbatim = False
        if row >= 0:
            raise InputError(
                f"the mates do not pair: read {before + row + 1:,} is '{first.name(row)}' in {self.paths[0]} but "
                f"'{second.name(row)}' in {self.paths[1]}. Give the two files of one lane, as they were sequenced."
            )


@njit(cache=True, nogil=True)
def _find_records(text: NDArray[np.uint8], at: int) -> tuple[NDArray[np.int32], int, int]:
    """The whole records up to the first faulty one, its place in _FAULTS, and the records' bytes."""
    lines = np.empty((len(text) // 6 + 1, 5), np.int32)
    address, row, used = np.uintp(text.ctypes.data), 0, 0
    while True:
        while at < len(text) and text[at] == _NEWLINE:
            at += 1
        for line in range(4):
            found = _memchr(address + np.uintp(at), np.intc(_NEWLINE), np.uintp(len(text) - at))
            if not found:
                return lines[:row], 0, used
            lines[row, line] = at
            at = int(np.intp(found - address)) + 1
        lines[row, END] = at
        length = lines[row, PLUS] - lines[row, BASES] - 1
        if text[lines[row, NAME]] != _AT or text[lines[row, PLUS]] != _PLUS_SIGN:
            return lines[:row], 1, used
        if at - lines[row, QUALITIES] - 1 != length:
            return lines[:row], 0 if at == len(text) else 2, used
        if length > MAX_READ_LENGTH:
            return lines[:row], 3, used
        row, used = row + 1, used + at - lines[row, NAME]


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
