"""Any file of methylation calls, as CpG counts."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.calls.liftover import lift
from workflow_lib.calls.merging import Placement
from workflow_lib.calls.pat import Misnumbered
from workflow_lib.calls.recognition import FORMATS, Reading, recognise
from workflow_lib.calls.sites import Sites
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.chain import Chain
from workflow_lib.genome.contigs import build_key
from workflow_lib.genome.fasta import Genome
from workflow_lib.io.streams import verify_if_small

__all__ = ["FORMATS", "CallFile", "inspect_call_file", "read_call_file"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CallFile:
    format: str
    base: int  # the coordinate of a contig's first base
    contigs: tuple[str, ...]  # those in the sample, as the file spells them


def inspect_call_file(
    path: StrPath,
    path2: StrPath | None = None,
    *,
    genome: Genome | None,
    format: str | None = None,
    chain: StrPath | None = None,
    build: str | None = None,
) -> CallFile:
    """Judge a file by its first rows, and raise what reading them would."""
    loaded = Chain(chain) if chain else None
    trial = recognise(path, path2, _sites(genome, loaded, format), format)
    _check_build(path, trial.reading, genome, build)
    if not trial.whole:
        verify_if_small(path)
    if loaded and not genome:
        list(lift(trial.blocks, loaded, None, {}, source=str(path)))
    return CallFile(trial.reading.format, trial.reading.base, tuple(trial.placement.contigs))


def read_call_file(
    path: StrPath,
    path2: StrPath | None = None,
    *,
    genome: Genome | None,
    format: str | None = None,
    notes: dict[str, Any],
    chain: StrPath | None = None,
    build: str | None = None,
    lifted: bool = True,
) -> Iterator[CpGCounts]:
    """Yield a chromosome at a time, under the genome's names. `notes` is complete after the last.

    `path2` is the other half of a bigWig pair. With a `chain` from the file's build, `genome` is the target and the
    blocks come lifted, unless `lifted` is false.
    A fault can surface after the first block, so write them through `files.atomic`.
    """
    loaded = Chain(chain) if chain else None
    sites = _sites(genome, loaded, format)
    reading = recognise(path, path2, sites, format).reading
    _check_build(path, reading, genome, build)
    log.info("%s: reading as %s", path, reading.format)
    notes["format"] = reading.format
    notes.update({key: value for key, value in reading.notes.items() if not (loaded and key == "build")})
    blocks = _read(path, reading, sites, notes)
    return lift(blocks, loaded, genome, notes, source=str(path)) if loaded and lifted else blocks


def _check_build(path: StrPath, reading: Reading, genome: Genome | None, build: str | None) -> None:
    """A genome's CpGs are the better judge. Without one, stored calls still have their label."""
    stored = reading.notes.get("build")
    if not genome and stored and build and build_key(stored) != build_key(build):
        raise InputError(f"{path} was called on {stored}, not {build}. Give that as its `build`, or as the project's.")


def _sites(genome: Genome | None, chain: Chain | None, format: str | None) -> Sites:
    """With no genome at its end, a chain says nothing about the file's rows."""
    return Sites(genome, chain if genome else None, lone_is_c=format is not None and chain is None)


def _read(path: StrPath, reading: Reading, sites: Sites, notes: dict[str, Any]) -> Iterator[CpGCounts]:
    placement = Placement(str(path), sites, additive=reading.additive)
    try:
        yield from placement.place(reading.rows())  # which yields nothing before it has seen every row
    except Misnumbered:
        if not reading.otherwise:
            raise
        yield from _read(path, reading.otherwise, sites, notes)
        return
    placement.check_whole()
    placement.write_notes(notes)
