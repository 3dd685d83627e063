"""One pass over a lane's FASTQ files, which checks every read and leaves the parts that are to be aligned."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from workflow_lib.fastq.adapters import AdapterCounts
from workflow_lib.fastq.blocks import Block, LaneReader, in_order
from workflow_lib.fastq.cycles import count_cycles
from workflow_lib.fastq.inspection import inspect_fastq
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.parts import SUBSAMPLE, SURVIVORS, Metrics, part_file
from workflow_lib.fastq.seeds import SeedTable
from workflow_lib.fastq.sieve import sieve_fragments
from workflow_lib.files import StrPath, atomic

log = logging.getLogger(__name__)
SUBSAMPLE_READS = 5000


class Subsample:
    """Fragments evenly spaced through a lane of unknown length, in bounded memory, and the lane's metrics."""

    def __init__(self, for_trim_galore: bool = True) -> None:
        self.seen, self._stride, self._adapters = 0, 1, AdapterCounts() if for_trim_galore else AdapterCounts(0)
        self._kept: list[tuple[bytes, ...]] = []

    def add(self, blocks: Sequence[Block]) -> None:
        while (self.seen + len(blocks[0])) // self._stride > 2 * SUBSAMPLE_READS:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        for row in range(-self.seen % self._stride, len(blocks[0]), self._stride):
            self._kept.append(tuple(block.record(row) for block in blocks))
        self.seen += len(blocks[0])
        self._adapters.add(blocks[0])

    def mates(self) -> list[tuple[bytes, ...]]:
        """The records of each file."""
        rows = np.linspace(0, len(self._kept) - 1, min(len(self._kept), SUBSAMPLE_READS)).astype(int)
        return list(zip(*(self._kept[row] for row in rows), strict=True))

    def metrics(self) -> Metrics:
        mates = self.mates()
        qualities = b"".join(record.split(b"\n")[3] for mate in mates for record in mate)
        mean = float(np.frombuffer(qualities or b"!", np.uint8).mean()) - ord("!")
        trimming = {"commonest_adapter": self._adapters.commonest, "poly_g": self._adapters.poly_g}
        cycles = {"cycles": count_cycles(mates, self._adapters.evident)}
        return {"reads": self.seen, "subsample": len(mates[0]), "mean_quality": mean, **trimming, **cycles}


def split_lane(
    files: Sequence[StrPath], kit: Kit, chunks: int, folder: StrPath, threads: int = 1, for_trim_galore: bool = True
) -> Metrics:
    """Fill `folder` with parts 0, 1, ..., in the lane's order, and return the lane's metrics."""
    adapter = _adapter(files, kit)
    reader, subsample = LaneReader(files, threads), Subsample(for_trim_galore)

    def measured() -> Iterator[list[Block]]:
        for blocks in reader:
            subsample.add(blocks)
            yield blocks

    with atomic(folder) as draft:
        draft.mkdir()
        if chunks > 1 or not all(map(_is_gzip, files)):
            _write_chunks(measured(), files, chunks, draft)
        else:
            deque(measured(), maxlen=0)
            if reader.verbatim:
                for mate, file in enumerate(files):
                    part_file(draft, "0", mate).symlink_to(Path(file).resolve())
            else:  # rare, so it is worth a second pass to spare every other lane a copy
                _write_chunks(reader, files, 1, draft)
    return subsample.metrics() | {"adapter": adapter, "sha256": _checksums(reader), "chunks": chunks}


def sieve_lane(
    files: Sequence[StrPath],
    kit: Kit,
    sieve: SeedTable,
    folder: StrPath,
    threads: int = 1,
    for_trim_galore: bool = True,
) -> Metrics:
    """Fill `folder` with the fragments that pass and an unfiltered subsample, and return the lane's metrics."""
    adapter = _adapter(files, kit)
    reader, subsample, survivors = LaneReader(files, threads), Subsample(for_trim_galore), 0

    def sieved(blocks: list[Block]) -> tuple[list[Block], NDArray[np.intp]]:
        return blocks, np.flatnonzero(sieve_fragments(sieve, kit, adapter, blocks))

    with atomic(folder) as draft:
        draft.mkdir()
        with _open_part(draft, SURVIVORS, len(files)) as handles:
            for blocks, rows in in_order((partial(sieved, b) for b in reader), max(threads - len(files), 0)):
                subsample.add(blocks)
                survivors += len(rows)
                for handle, block in zip(handles, blocks, strict=True):
                    handle.write(block.records(rows))
        with _open_part(draft, SUBSAMPLE, len(files)) as handles:
            for handle, records in zip(handles, subsample.mates(), strict=True):
                handle.writelines(records)
    log.info(f"{survivors:,} of {subsample.seen:,} fragments pass the sieve.")
    return subsample.metrics() | {"adapter": adapter, "sha256": _checksums(reader), "passed": survivors}


def _adapter(files: Sequence[StrPath], kit: Kit) -> str:
    """Found once for the lane, so that all its parts are trimmed alike."""
    return inspect_fastq(files[0], files[1] if len(files) > 1 else None, kit).adapter


def _checksums(reader: LaneReader) -> list[str]:
    return [checksum.sha256.hexdigest() for checksum in reader.checksums]


def _is_gzip(path: StrPath) -> bool:
    with Path(path).open("rb") as handle:
        return handle.read(2) == b"\x1f\x8b"


@contextmanager
def _open_part(folder: Path, part: str, mates: int) -> Iterator[list[BinaryIO]]:
    with ExitStack() as stack:
        paths = [part_file(folder, part, mate) for mate in range(mates)]
        yield [stack.enter_context(xopen(path, "wb", compresslevel=1, threads=0)) for path in paths]


def _write_chunks(stream: Iterable[list[Block]], files: Sequence[StrPath], chunks: int, folder: Path) -> None:
    """The number of reads is not known yet, so each chunk gets those from an equal share of the first file."""
    size = Path(files[0]).stat().st_size

    def pieces() -> Iterator[tuple[int, list[Block], slice]]:
        before = 0
        for blocks in stream:
            places = np.linspace(before, blocks[0].read_to, len(blocks[0]), endpoint=False)
            numbers, before = np.minimum(places * chunks // size, chunks - 1).astype(int), blocks[0].read_to
            for chunk in np.unique(numbers):
                yield chunk, blocks, slice(*np.searchsorted(numbers, [chunk, chunk + 1]))

    for chunk in range(chunks):  # in a tiny lane some stay empty
        with _open_part(folder, str(chunk), len(files)):
            pass
    for chunk, own in groupby(pieces(), itemgetter(0)):
        with _open_part(folder, str(chunk), len(files)) as handles:
            for _, blocks, rows in own:
                for handle, block in zip(handles, blocks, strict=True):
                    handle.write(block.records(rows))
