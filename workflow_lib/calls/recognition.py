"""What a call file is: each reading that its content allows is tried on its first rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from workflow_lib.calls import bigwig
from workflow_lib.calls.beta import beta_numbering, beta_rows
from workflow_lib.calls.chemistry import check_controls, check_islands, check_not_hmc
from workflow_lib.calls.cpgs import Calls, CpGCounts
from workflow_lib.calls.detect import candidate_layouts
from workflow_lib.calls.layouts import LAYOUTS, read_rows
from workflow_lib.calls.merging import Placement
from workflow_lib.calls.named_columns import names_columns
from workflow_lib.calls.numbering import numberings
from workflow_lib.calls.pat import Misnumbered, is_pat, pat_rows
from workflow_lib.calls.rows import BOTH, Rows
from workflow_lib.calls.sites import CPG, Sites
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import spike_in
from workflow_lib.genome.fasta import Genome
from workflow_lib.io.columns import read_head
from workflow_lib.io.signatures import is_binary, is_stored_calls, named_beta, refuse_other_kind, signature

FORMATS = (*dict.fromkeys(layout.name for layout in LAYOUTS), "bigwig", "beta", "pat", "parquet")
SAMPLE_ROWS = 100_000
MAX_SAMPLE_ROWS = 5_000_000  # read in search of contigs that the genome has


@dataclass(frozen=True)
class Reading:
    """One way to understand a file."""

    format: str
    rows: Callable[[], Iterator[Rows]]
    base: int = 0
    notes: dict[str, Any] = field(default_factory=dict)
    may_be_hmc: bool = False  # biomodal writes 5hmC in this very form
    otherwise: "Reading | None" = None  # to be tried if `rows` raises Misnumbered

    @property
    def additive(self) -> bool:
        """Whether a CpG may come in several rows: in fragments, or in groups that reads cover in part."""
        return self.format in ("pat", "nanopolish")


def _readings(path: StrPath, path2: StrPath | None, sites: Sites, format: str | None) -> list[Reading]:
    if format not in (None, *FORMATS) and not names_columns(format):
        raise InputError(f"{path}: there is no format '{format}'. Leave it out, or choose from {', '.join(FORMATS)}.")
    if format == "beta" or named_beta(path):
        kind: str | None = "beta"
    elif (kind := signature(path)) != "parquet" or not is_stored_calls(path):
        refuse_other_kind(path, "a file of methylation calls", "bigwig", "pat")
    if kind == "bigwig" or format == "bigwig":
        if not path2:
            raise InputError(f"{path}: one bigWig holds no read counts. Give both the level and the coverage file.")
        return [Reading("bigwig", partial(bigwig.bigwig_rows, path, path2))]
    if path2:
        raise InputError(f"{path} is no bigWig, so it takes no second file. Give {path2} a row of its own.")
    if kind == "parquet" or format == "parquet":
        calls = Calls(path)
        return [Reading("parquet", partial(_stored_rows, calls), notes=calls.notes)]
    if kind == "beta" or (is_binary(path) and sites.genome and beta_numbering(path, sites.genome)[0]):
        return [Reading("beta", partial(beta_rows, path, _own_genome(path, sites)))]
    head = read_head(path)
    if is_pat(head) and format in (None, "pat"):
        *published, own = (Reading("pat", partial(pat_rows, head, n), 1) for n in numberings(_own_genome(path, sites)))
        return [replace(published[0], otherwise=own) if published else own]
    head, layouts = candidate_layouts(head, format)
    if layouts[0].name == "dss" and not sites.genome:
        layouts = layouts[:1]  # as DSS defines it
    bare = format is None and not head.header and layouts[-1].name.startswith(("bismark-report", "bedgraph"))
    return [Reading(own.name, partial(read_rows, head, own), own.base, may_be_hmc=bare) for own in layouts]


def _stored_rows(calls: Calls) -> Iterator[Rows]:
    return (Rows.of(block.chrom, block.pos, BOTH, block.meth, block.depth) for block in calls)


def _own_genome(path: StrPath, sites: Sites) -> Genome:
    if sites.chain or not sites.genome:
        raise InputError(
            f"{path} numbers CpGs and has no coordinates, so it needs the genome of its own build, and no chain. "
            "If that is another build, first run `cytosift convert --genome` with it, and lift the result."
        )
    return sites.genome


@dataclass(frozen=True, eq=False)
class Trial:
    """What a reading makes of the file's first rows."""

    reading: Reading
    rows: list[Rows]
    whole: bool
    placement: Placement
    blocks: list[CpGCounts]


def recognise(path: StrPath, path2: StrPath | None, sites: Sites, format: str | None) -> Trial:
    readings = _readings(path, path2, sites, format)
    if len(readings) > 1 and not sites.genome:
        readings = _without_genome(path, readings, sites)
    trials = [_try(path, reading, sites) for reading in readings]
    fitting = [trial for trial in trials if trial.placement.fits and trial.blocks]
    best = max(fitting or trials, key=lambda trial: trial.placement.tally[CPG])
    if sites.genome and not best.placement.fits_well:
        _diagnose(path, best, sites)
    if fitting and fitting[-1].placement.tally[CPG] == best.placement.tally[CPG]:
        # A 1-based C is a 0-based G. Read as split, such rows give the same counts, and any later Cs are kept too.
        best = replace(best, reading=replace(best.reading, rows=fitting[-1].reading.rows))
    if best.whole:
        best.placement.check_whole()
    elif not fitting:
        best.placement.check()
        if len(trials) > 1:
            raise _undecided(path, readings, "Its first rows hold no covered CpG.")
    check_controls(str(path), best.placement.levels())
    check_islands(str(path), best.blocks)
    if best.reading.may_be_hmc:
        check_not_hmc(str(path), best.blocks, best.reading.format)
    return best


def _without_genome(path: StrPath, readings: list[Reading], sites: Sites) -> list[Reading]:
    """Rows on neighbouring bases rule out merged strands; nothing else tells look-alikes apart."""
    rows, _ = _sample(readings[0], sites)
    if any((np.diff(np.sort(part.table[0][part.table[1] == BOTH])) == 1).any() for part in rows):
        return readings[1:]
    raise _undecided(path, readings, "They differ by one base, which only the genome can settle.")


def _undecided(path: StrPath, readings: list[Reading], reason: str) -> InputError:
    names = " or ".join(f"{reading.format} ({reading.base}-based)" for reading in readings)
    return InputError(f"{path} could be {names}. {reason} Set `format` to one of these.")


def _sample(reading: Reading, sites: Sites) -> tuple[list[Rows], bool]:
    """The first rows, and whether they are all."""
    sample, useful, seen = [], 0, 0
    for rows in reading.rows():
        sample.append(rows)
        seen += rows.table.shape[1]
        useful += rows.table.shape[1] if sites.resolve(rows.chrom) and not spike_in(rows.chrom) else 0
        if useful >= SAMPLE_ROWS or seen >= MAX_SAMPLE_ROWS:
            return sample, False
    return sample, True


def _try(path: StrPath, reading: Reading, sites: Sites) -> Trial:
    try:
        rows, whole = _sample(reading, sites)
    except Misnumbered:
        if reading.otherwise:
            return _try(path, reading.otherwise, sites)
        raise
    placement = Placement(str(path), sites, additive=reading.additive)
    return Trial(reading, rows, whole, placement, list(placement.place(rows)))


def _diagnose(path: StrPath, trial: Trial, sites: Sites) -> None:
    """Name the cause if a simple change would put the rows on the genome's CpGs."""

    def fits(sites: Sites, shift: int) -> bool:
        step = np.array([[shift], [0], [0], [0]], np.int32)
        placement = Placement(str(path), sites, additive=True)
        blocks = list(placement.place(Rows(rows.chrom, rows.table + step) for rows in trial.rows))
        return bool(blocks) and placement.fits_well

    if sites.chain and fits(Sites(sites.genome), 0):
        raise InputError(f"{path} is already on the genome's build, so it needs no chain. Correct its `build`.")
    for shift in (-1, 1):
        if fits(sites, shift):
            raise InputError(
                f"{path} has the wrong coordinate base for {trial.reading.format} ({trial.reading.base}-based): "
                f"its sites are CpGs only if moved by {shift:+d}. Correct or remove `format`, or correct the positions."
            )
