"""What an alignment file's header and first reads say: its genome, aligner, chemistry and direction."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from workflow_lib.caller.source import Source, alignment_format, open_source
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import Kit
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key, spike_in
from workflow_lib.genome.fasta import Genome

MIN_BASES = 200  # fewer say nothing about the chemistry
MAX_UNCONVERTED = 0.5  # of cytosines outside CpGs; poor conversion below this is for the verdict to judge
MAX_MISMATCHES = 0.25  # unrelated sequence has 0.75
MIN_INVERTED_SIGNAL = 0.02  # how much more often CpGs read as T than other cytosines
MAX_NATIVE_ERRORS = 0.15  # cytosines that read as T in unconverted long reads
MAX_WRONG_STRAND = 0.02
MIN_DIRECTIONAL = 0.9
_ORDINARY_ALIGNERS = re.compile(
    r"bwa(-mem2?)?|minibwa|bowtie2?|minimap2|hisat2|star|dragmap|dragen-os|strobealign|snap"
)


@dataclass(frozen=True, eq=False)
class Alignments:
    source: Source
    chroms: tuple[str | None, ...]  # the genome's name for each of the file's contigs; None for one left out
    chemistry: str  # "bisulfite", "inverted" or "modification tags"
    direction: str | None  # as in Kit; None if the file does not show it
    strand_from_bases: bool  # the tags or flags cannot be trusted
    turned: bool  # mates are flagged as each other, and single reads as facing the other way
    warnings: tuple[str, ...]
    paired: bool

    @property
    def format(self) -> str:
        return self.source.format

    @cached_property
    def nuclear(self) -> NDArray[np.bool_]:
        return _nuclear(self.chroms)

    @property
    def native(self) -> bool:
        """Long reads of unconverted DNA, which saw no PCR."""
        return self.chemistry == "modification tags"


def _nuclear(chroms: Sequence[str | None]) -> NDArray[np.bool_]:
    return np.array([chrom is not None and contig_key(chrom) != "m" and not spike_in(chrom) for chrom in chroms])


def is_alignment(path: StrPath) -> bool:
    return alignment_format(path) is not None


def inspect_alignments(path: StrPath, genome: Genome, kit: Kit, min_mapq: int = 10) -> Alignments:
    """Raise InputError for a file that would give wrong calls or none. What calling can put right is a warning."""
    alignments, removed = survey(path, genome, kit, min_mapq)
    if removed is not None:
        raise nothing_usable(path, removed)
    return alignments


def nothing_usable(path: StrPath, removed: Counter[str]) -> InputError:
    causes = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in removed.most_common() if count)
    return InputError(f"{path} has no usable read ({causes or 'it holds none'}). Check the alignment that made it.")


def survey(path: StrPath, genome: Genome, kit: Kit, min_mapq: int) -> tuple[Alignments, Counter[str] | None]:
    """Also returns what the filters removed, if that is the whole file."""
    from workflow_lib.caller.evidence import gather_evidence

    source = open_source(path)
    chroms, warnings = _match_contigs(source, genome)
    seen = gather_evidence(source, genome, chroms, _nuclear(chroms), min_mapq, keep_duplicates=not kit.deduplicate)

    def found(
        chemistry: str, direction: str | None = None, from_bases: bool = False, turned: bool = False
    ) -> tuple[Alignments, Counter[str] | None]:
        facts = chemistry, direction, from_bases, turned, tuple(warnings), seen.paired
        return Alignments(source, chroms, *facts), seen.removed

    if seen.compared >= MIN_BASES and seen.mismatches > MAX_MISMATCHES * seen.compared:
        raise InputError(
            f"{path}: {seen.mismatches / seen.compared:.0%} of the reads' bases differ from the genome, so they "
            "were aligned to another build or sequence. Set `genome` to the FASTA that the aligner used."
        )
    # The tags describe the bases that still read as C, which in a converted library is half the story.
    if seen.modification_tags and (seen.cytosines[:, 1] <= MAX_NATIVE_ERRORS * seen.cytosines.sum(axis=1)).all():
        return found("modification tags")

    aligner = _ordinary_aligner(source) if seen.reads and not seen.strand_tags else None
    if kit.inverted and kit.direction == "non_directional" and seen.reads and not seen.strand_tags:
        raise InputError(f"{path} has no strand tags, which a non-directional inverted library needs. Check `kit`.")
    pbat = kit.inverted and kit.direction == "pbat" and not seen.strand_tags
    cytosines = seen.opposite_cytosines if pbat else seen.cytosines
    check_chemistry(path, kit, cytosines.tolist(), aligner, nuclear=seen.nuclear)
    if kit.inverted:
        return found("inverted")
    if aligner:
        raise InputError(
            f"{path} was aligned by {aligner}, which is not a bisulfite aligner and loses converted reads. "
            "Give the FASTQ files instead, or alignments from a bisulfite aligner."
        )

    # Bismark gives reads from the complementary strands the flags of original ones, so only its command line tells.
    command = " ".join(p.get("CL", "") for p in source.programs if p.get("ID", "").lower().startswith("bismark"))
    swapped = "--pbat" in command
    direction = None
    if re.search(r"--pbat|--non_dir", command):
        direction = "pbat" if swapped else "non_directional"
    elif seen.oriented >= 20:
        share = seen.directional / seen.oriented
        direction = (
            "directional" if share >= MIN_DIRECTIONAL else "pbat" if share <= 1 - MIN_DIRECTIONAL else "non_directional"
        )
    if direction not in (None, kit.direction):
        warnings.append(
            f"{path}: the library is {direction}, but the kit is {kit.direction}. Each read is called on its own "
            "strand, but read ends are masked as the kit says. Check `kit`."
        )
    from_bases = seen.wrong_strand > MAX_WRONG_STRAND * seen.oriented
    if from_bases and seen.strand_tags:
        warnings.append(
            f"{path}: the aligner put {seen.wrong_strand / seen.oriented:.0%} of the reads on the wrong strand, as "
            "when it assumes a directional library. Their strand is taken from their bases; aligning again is better."
        )
    return found("bisulfite", direction, from_bases, swapped)


def check_chemistry(
    path: StrPath, kit: Kit, cytosines: list[list[int]], aligner: str | None = None, *, nuclear: bool = False
) -> None:
    """`cytosines` is [outside CpGs, in CpGs][kept, converted]; `nuclear` says that some CpGs must be methylated."""
    (kept, converted), (cpg_kept, cpg_converted) = cytosines
    if kept + converted < MIN_BASES:
        return
    rate, cpg_rate = converted / (kept + converted), cpg_converted / max(cpg_kept + cpg_converted, 1)
    bisulfite, inverted = rate >= 1 - MAX_UNCONVERTED, cpg_rate > 2 * rate + MIN_INVERTED_SIGNAL
    found = f"{path}: {rate:.0%} of cytosines outside CpGs read as T, and {cpg_rate:.0%} of those in CpGs"
    if kit.inverted and bisulfite:
        raise InputError(f"{found}, as after bisulfite, but the kit is an inverted one (TAPS). Correct `kit`.")
    if not kit.inverted and not bisulfite and inverted:
        raise InputError(f"{found}: the chemistry is inverted, as in TAPS and 5-Base. Set `kit: taps`.")
    judged = not kit.inverted or (nuclear and cpg_kept + cpg_converted >= MIN_BASES)
    if judged and not bisulfite and not inverted:
        origin = f" It was aligned by {aligner}, which is not a bisulfite aligner." if aligner else ""
        raise InputError(
            f"{found}: the reads are unconverted, and have no MM/ML tags for 5mC that fit them.{origin} "
            "Give a converted library's FASTQ or alignments, or long reads with their tags."
        )


def _ordinary_aligner(source: Source) -> str | None:
    if any(re.search(r"--meth\b|bwa-?meth", " ".join(program.values())) for program in source.programs):
        return None
    names = (program.get("PN", program.get("ID", "")) for program in source.programs)
    return next((name for name in names if _ORDINARY_ALIGNERS.fullmatch(name.lower())), None)


def _match_contigs(source: Source, genome: Genome) -> tuple[tuple[str | None, ...], list[str]]:
    if not source.names:
        raise InputError(f"{source.path} lists no contigs, so its reads are unaligned. Align them, or give FASTQ.")
    chroms: list[str | None] = []
    exact = genome.lengths.keys() & set(source.names)
    for name, length in zip(source.names, source.lengths, strict=True):
        chrom = genome.resolve(name)
        if chrom != name and chrom in exact:
            chrom = None
        if chrom is not None and length != genome.lengths[chrom]:
            # The flavours of one build differ in their mitochondria and spike-ins.
            if contig_key(chrom) != "m" and not spike_in(chrom):
                raise InputError(
                    f"{source.path}: contig '{name}' is {length:,} long, but {genome.lengths[chrom]:,} in the genome: "
                    "the reads were aligned to another build. Set `genome` to the FASTA that the aligner used."
                )
            chrom = None
        chroms.append(chrom)
    shared = sum(genome.lengths[chrom] for chrom in chroms if chrom)
    if 2 * shared < min(sum(source.lengths), sum(genome.lengths.values())):
        theirs = [name for name, chrom in zip(source.names, chroms, strict=True) if chrom is None]
        raise InputError(
            f"{source.path}: its contig names ({', '.join(theirs[:3])}) are not the genome's "
            f"({', '.join(list(genome.lengths)[:3])}). Set `genome` to the FASTA that the aligner used."
        )
    lost = 1 - shared / sum(source.lengths)
    warning = f"{source.path}: {lost:.0%} of its reference is not in the genome. Reads there are left out."
    return tuple(chroms), [warning] if lost > 0.1 else []
