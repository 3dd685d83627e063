"""A pair of bigWigs, of levels and of coverage, as BLUEPRINT publishes them."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyBigWig
from numpy.typing import NDArray

from workflow_lib.calls.rows import BOTH, EITHER, MAX_DEPTH, Rows
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import ContigNames
from workflow_lib.io.signatures import refuse_other_kind

MAGIC = bytes.fromhex("26fc8f88")
MAX_INTERVAL = 10_000  # bases; a run of CpGs with one value is far shorter
_WINDOW = 1 << 22

log = logging.getLogger(__name__)


class _Track:
    def __init__(self, path: StrPath) -> None:
        self.path = path
        self._damaged = InputError(f"{path} is no bigWig, or is truncated or damaged. Copy or download it again.")
        if not Path(path).is_file():
            raise InputError(f"{path} does not exist. Check the path.")
        refuse_other_kind(path, "a bigWig track", "bigwig")
        with Path(path).open("rb") as handle:
            first = handle.read(4)
            handle.seek(max(Path(path).stat().st_size - 4, 0))
            if not first == handle.read() == MAGIC:
                raise self._damaged
        try:
            # An absolute path is never taken for a URL.
            self._file: Any = pyBigWig.open(str(Path(path).absolute()))
            self.lengths: dict[str, int] = self._file.chroms()
        except (RuntimeError, UnicodeError, SystemError):
            raise self._damaged from None
        self._names = ContigNames(self.lengths)

    def close(self) -> None:
        self._file.close()

    def intervals(self, chrom: str, start: int) -> NDArray[np.float64]:
        """Start, end and value, (3, n), of the intervals that touch one window."""
        name, found = self._names.resolve(chrom), None
        if name and start < self.lengths[name]:
            try:
                found = self._file.intervals(name, start, min(start + _WINDOW, self.lengths[name]))
            except RuntimeError:
                raise self._damaged from None
        table = np.fromiter(chain.from_iterable(found or ()), np.float64).reshape(-1, 3).T
        return table[:, ~np.isnan(table[2]) & (table[2] != -1)]  # wgbstools writes -1 for an uncovered CpG

    def sample(self) -> NDArray[np.float64]:
        parts = [np.zeros((3, 0))]
        for chrom, start in _windows(self.lengths):
            parts.append(self.intervals(chrom, start))
            if sum(part.shape[1] for part in parts) > 10_000:
                break
        return np.concatenate(parts, axis=1)


def bigwig_rows(path: StrPath, path2: StrPath) -> Iterator[Rows]:
    """The two files may come in either order."""
    with ExitStack() as stack:
        tracks = [stack.enter_context(closing(_Track(name))) for name in (path, path2)]
        samples = [track.sample() for track in tracks]
        first, full = _find_levels(path, path2, samples[0][2], samples[1][2])
        levels, coverage = tracks[first], tracks[1 - first]
        # A record spans a CpG or a cytosine, and touching records of one value may have been fused.
        step = 1 if any(((end - start) % 2)[value > 0].any() for start, end, value in samples) else 2
        joined = unmatched = 0
        for chrom, start in _windows(levels.lengths):
            if not start and levels.lengths[chrom] > _WINDOW:
                log.info("%s: reading %s", levels.path, chrom)
            pos, level = _sites(levels.path, levels.intervals(chrom, start), start, step)
            intervals = coverage.intervals(chrom, start)
            covered, depth = _sites(coverage.path, intervals[:, intervals[2] != 0], start, step)
            if not (((level >= 0) & (level <= full)).all() and ((depth > 0) & (depth <= MAX_DEPTH)).all()):
                raise InputError(
                    f"{levels.path} and {coverage.path}: after {chrom}:{start}, a level is outside 0 to {full} or a "
                    "coverage is no read count. Give one sample's level and coverage tracks."
                )
            both, at_level, at_depth = np.intersect1d(pos, covered, assume_unique=True, return_indices=True)
            # Coverage may be listed where there was too little for a level, but not the reverse.
            joined += len(both)
            unmatched += int(np.count_nonzero(level) - np.count_nonzero(level[at_level]))
            if unmatched > 0.01 * joined + 100:
                break
            depth = np.rint(depth[at_depth])
            if len(both):
                meth = np.rint(level[at_level] / full * depth)
                yield Rows.of(chrom, both, BOTH if step == 2 else EITHER, meth, depth)
        if unmatched > 0.01 * joined:
            raise InputError(
                f"{levels.path} has levels at sites where {coverage.path} has no coverage, so they are not one "
                "sample's pair. Check `file` and `file2`."
            )


def _windows(lengths: dict[str, int]) -> Iterator[tuple[str, int]]:
    return ((chrom, start) for chrom, length in lengths.items() for start in range(0, length, _WINDOW))


def _find_levels(path: StrPath, path2: StrPath, one: NDArray, other: NDArray) -> tuple[int, int]:
    """Which of two tracks, given by samples of their values, holds levels, and whether those run to 1 or to 100."""
    found = []
    for first, (level, depth) in enumerate([(one, other), (other, one)]):
        if len(level) and depth.any() and (depth == np.rint(depth)).all():
            if level.max() <= 1 and (depth.max() > 1 or depth.all()):
                found.append((first, 1))
            elif level.max() <= 100 and (level != np.rint(level)).any():
                found.append((first, 100))
    if not found:
        raise InputError(
            f"{path} and {path2} are not a track of levels from 0 to 1 and a track of read counts. "
            "Give one sample's bs_call and bs_cov files."
        )
    return found[0]


def _sites(path: StrPath, intervals: NDArray, window: int, step: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Positions within the window, and their values."""
    start, end = intervals[:2].astype(np.int64)
    width = end - start
    if (width > MAX_INTERVAL).any() or (width <= 0).any() or (width % step).any():
        raise InputError(f"{path} has intervals that are not CpGs or runs of them. Give levels and coverage per CpG.")
    count = width // step
    pos = np.repeat(start - step * (np.cumsum(count) - count), count) + step * np.arange(count.sum())
    inside = (pos >= window) & (pos < window + _WINDOW)
    return pos[inside], np.repeat(intervals[2], count)[inside]
