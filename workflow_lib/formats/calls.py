"""Any file of methylation calls, as CpG counts."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.formats import bigwig
from workflow_lib.formats.beta import beta_rows, beta_type
from workflow_lib.formats.chain import Chain
from workflow_lib.formats.chemistry import check_controls, check_islands
from workflow_lib.formats.columns import read_head
from workflow_lib.formats.contigs import spike_in
from workflow_lib.formats.cpgs import Calls, CpGCounts
from workflow_lib.formats.detect import candidate_layouts
from workflow_lib.formats.genome import Genome
from workflow_lib.formats.layouts import LAYOUTS, read_rows
from workflow_lib.formats.liftover import lift
from workflow_lib.formats.pat import is_pat, pat_rows
from workflow_lib.formats.placing import Placement
from workflow_lib.formats.rows import BOTH, Rows
from workflow_lib.formats.sites import CPG, Sites
from workflow_lib.formats.streams import open_bytes

FORMATS = (*dict.fromkeys(layout.name for layout in LAYOUTS), "bigwig", "beta", "pat", "parquet")
SAMPLE_ROWS = 100_000
MAX_SAMPLE_ROWS = 5_000_000  # read in search of contigs that the genome has

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CallFile:
    format: str
    base: int  # the coordinate of a contig's first base
    contigs: tuple[str, ...]  # those in the sample, as the file spells them


@dataclass(frozen=True)
class _Reading:
    """One way to understand a file."""

    format: str
    rows: Callable[[], Iterator[Rows]]
    base: int = 0
    notes: dict[str, Any] = field(default_factory=dict)


def inspect_call_file(
    path: StrPath,
    path2: StrPath | None = None,
    *,
    genome: Genome | None,
    format: str | None = None,
    chain: StrPath | None = None,
) -> CallFile:
    """Judge a file by its first rows, and raise what reading them would."""
    reading, sample = _recognise(path, path2, Sites(genome, Chain(chain) if chain else None), format)
    return CallFile(reading.format, reading.base, tuple(sample.contigs))


def read_call_file(
    path: StrPath,
    path2: StrPath | None = None,
    *,
    genome: Genome | None,
    format: str | None = None,
    notes: dict[str, Any],
    chain: StrPath | None = None,
) -> Iterator[CpGCounts]:
    """Yield a chromosome at a time, under the genome's names. `notes` is complete after the last.

    `path2` is the other half of a bigWig pair. With a `chain` from the file's build, `genome` is the target and the
    blocks come lifted. A fault can surface after the first block, so write them through `files.atomic`.
    """
    sites = Sites(genome, Chain(chain) if chain else None)
    reading, _ = _recognise(path, path2, sites, format)
    log.info("%s: reading as %s", path, reading.format)
    notes.update({"format": reading.format, **reading.notes})
    blocks = _read(path, reading, sites, notes)
    return lift(blocks, sites.chain, genome, notes) if sites.chain else blocks


def _read(path: StrPath, reading: _Reading, sites: Sites, notes: dict[str, Any]) -> Iterator[CpGCounts]:
    placement = Placement(str(path), sites, additive=reading.format == "pat")
    yield from placement.place(reading.rows())
    _check_whole(placement)
    placement.write_notes(notes)


def _check_whole(placement: Placement) -> None:
    placement.check()
    if not placement.tally[CPG]:
        raise InputError(f"{placement.source} has no covered CpG. Check the step that wrote it.")


def _readings(path: StrPath, path2: StrPath | None, sites: Sites, format: str | None) -> list[_Reading]:
    if format not in (None, *FORMATS):
        raise InputError(f"{path}: there is no format '{format}'. Leave it out, or choose from {', '.join(FORMATS)}.")
    with open_bytes(path) as handle:
        start = handle.read(4096)
    if start.startswith(bigwig.MAGIC) or format == "bigwig":
        if not path2:
            raise InputError(f"{path}: one bigWig holds no read counts. Give both the level and the coverage file.")
        return [_Reading("bigwig", partial(bigwig.bigwig_rows, path, path2))]
    if path2:
        raise InputError(f"{path} is no bigWig, so it takes no second file. Give {path2} a row of its own.")
    if start.startswith(b"PAR1") or format == "parquet":
        calls = Calls(path)
        stored = {key: value for key, value in calls.notes.items() if not (sites.chain and key == "build")}
        return [_Reading("parquet", lambda: (Rows.of(b.chrom, b.pos, BOTH, b.meth, b.depth) for b in calls), 0, stored)]
    binary = min(start, default=9) < 9
    named_beta = str(path).removesuffix(".gz").endswith((".beta", ".lbeta"))
    if format == "beta" or (binary and (named_beta or (sites.genome and beta_type(path, sites.genome)))):
        return [_Reading("beta", partial(beta_rows, path, _own_genome(path, sites)))]
    head = read_head(path)
    if is_pat(head) and format in (None, "pat"):
        return [_Reading("pat", partial(pat_rows, head, _own_genome(path, sites)), 1)]
    layouts = candidate_layouts(head, format)
    return [_Reading(layout.name, partial(read_rows, head, layout), layout.base) for layout in layouts]


def _own_genome(path: StrPath, sites: Sites) -> Genome:
    if sites.chain or not sites.genome:
        raise InputError(
            f"{path} numbers CpGs and has no coordinates, so it needs the genome that wgbstools used, and no chain. "
            "If that is another build, first run `cytosift convert` with that genome, and lift the result."
        )
    return sites.genome


@dataclass(frozen=True, eq=False)
class _Trial:
    """What a reading makes of the file's first rows."""

    reading: _Reading
    rows: list[Rows]
    whole: bool
    placement: Placement
    blocks: list[CpGCounts]


def _recognise(path: StrPath, path2: StrPath | None, sites: Sites, format: str | None) -> tuple[_Reading, Placement]:
    readings = _readings(path, path2, sites, format)
    if len(readings) > 1 and not sites.genome:
        readings = _without_genome(path, readings, sites)
    trials = [_try(path, reading, sites) for reading in readings]
    fitting = [trial for trial in trials if trial.placement.fits and trial.blocks]
    best = max(fitting or trials, key=lambda trial: trial.placement.tally[CPG])
    reading = best.reading
    if not fitting:
        _diagnose(path, best, sites)
    elif len(fitting) > 1:
        # A 1-based C is a 0-based G. Read as split, such rows give the same counts, and any later Cs are kept too.
        reading = replace(reading, rows=fitting[-1].reading.rows)
    if best.whole:
        _check_whole(best.placement)
    elif not fitting:
        best.placement.check()
        if len(trials) > 1:
            raise _undecided(path, readings, "Its first rows hold no covered CpG.")
    check_controls(str(path), best.placement.levels())
    check_islands(str(path), best.blocks)
    return reading, best.placement


def _without_genome(path: StrPath, readings: list[_Reading], sites: Sites) -> list[_Reading]:
    """Rows on neighbouring bases rule out merged strands; nothing else tells look-alikes apart."""
    rows, _ = _sample(readings[0], sites)
    if any((np.diff(np.sort(part.table[0][part.table[1] == BOTH])) == 1).any() for part in rows):
        return readings[1:]
    raise _undecided(path, readings, "They differ by one base, which only the genome can settle.")


def _undecided(path: StrPath, readings: list[_Reading], reason: str) -> InputError:
    names = " or ".join(f"{reading.format} ({reading.base}-based)" for reading in readings)
    return InputError(f"{path} could be {names}. {reason} Set `format` to one of these.")


def _sample(reading: _Reading, sites: Sites) -> tuple[list[Rows], bool]:
    """The first rows, and whether they are all."""
    sample, useful, seen = [], 0, 0
    for rows in reading.rows():
        sample.append(rows)
        seen += rows.table.shape[1]
        useful += rows.table.shape[1] if sites.resolve(rows.chrom) and not spike_in(rows.chrom) else 0
        if useful >= SAMPLE_ROWS or seen >= MAX_SAMPLE_ROWS:
            return sample, False
    return sample, True


def _try(path: StrPath, reading: _Reading, sites: Sites) -> _Trial:
    rows, whole = _sample(reading, sites)
    placement = Placement(str(path), sites, additive=reading.format == "pat")
    return _Trial(reading, rows, whole, placement, list(placement.place(rows)))


def _diagnose(path: StrPath, trial: _Trial, sites: Sites) -> None:
    """Name the cause if a simple change would put the rows on the genome's CpGs."""

    def fits(sites: Sites, shift: int) -> bool:
        step = np.array([[shift], [0], [0], [0]], np.int32)
        placement = Placement(str(path), sites, additive=True)
        blocks = list(placement.place(Rows(rows.chrom, rows.table + step) for rows in trial.rows))
        return bool(blocks) and placement.fits

    if not sites.genome or trial.placement.fits:
        return
    if sites.chain and fits(Sites(sites.genome), 0):
        raise InputError(f"{path} is already on the genome's build, so it needs no chain. Correct its `build`.")
    for shift in (-1, 1):
        if fits(sites, shift):
            raise InputError(
                f"{path} has the wrong coordinate base for {trial.reading.format} ({trial.reading.base}-based): "
                f"its sites are CpGs only if moved by {shift:+d}. Correct or remove `format`, or correct the positions."
            )
