"""Alignment and deduplication by Bismark, with options and file names that versions 0.25 and 3 share."""

import re
from collections.abc import Sequence
from pathlib import Path

from workflow_lib.align.programs import keep, run, scratch
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import Kit, check_kit
from workflow_lib.fastq.parts import Figures, count_reads, is_empty, labelled
from workflow_lib.files import StrPath, atomic


def align_bismark(
    files: Sequence[Path],
    kit: Kit,
    fasta: StrPath,
    index: Path,
    bam: StrPath,
    *,
    label: str,
    reports: StrPath,
    threads: int,
) -> Figures:
    """Return the counts of Bismark's report. A part without reads, which Bismark refuses, gives an empty file."""
    check_kit(kit, "bismark")
    Path(reports).mkdir(exist_ok=True)
    if is_empty(files[0]):
        Path(bam).touch()
        return {"trimmed": 0, "mapped": 0}
    paired = len(files) == 2
    reads = labelled(files, label)
    options = [*reads]
    if paired:
        options = ["--maxins", str(kit.max_insert), "-1", options[0], "-2", options[1]]
    if kit.direction != "directional":
        options.insert(0, f"--{kit.direction}")
    # Two or four aligners run at once. Unlike --parallel, -p shares their index and keeps the reads in order.
    if (each := threads // (4 if kit.direction == "non_directional" else 2)) > 1:
        options = ["-p", str(each), *options]
    genome = {"genome/genome.fa": fasta, f"genome/{index.parents[1].name}": index.parents[1]}
    with scratch(reads | genome) as work:
        run(["bismark", "--genome", work / "genome", "--basename", label, *options], work)
        report = f"{label}_{'PE' if paired else 'SE'}_report.txt"
        text = (work / report).read_text()
        keep(work / report, Path(reports, report))
        made = work / (f"{label}_pe.bam" if paired else f"{label}.bam")
        trimmed = _total(r"Sequence(?:s| pairs) analysed in total", text)
        # Bismark 0.25 ignores the failure of the programs that read and write for it.
        if any(count_reads(file) != trimmed for file in files):
            raise ChildProcessError(f"Bismark stopped after {trimmed:,} reads. Check for space in {work.parent}.")
        run(["samtools", "quickcheck", made.name], work)
        keep(made, bam)
    figures: Figures = {
        "trimmed": trimmed,
        "mapped": _total(r"Number of .*alignments with a unique best hit.*", text),
    }
    if calls := _total(r"Total (?:un)?methylated C's in CH[GH] context", text):
        figures["non_cpg_methylation"] = _total(r"Total methylated C's in CH[GH] context", text) / calls
    return figures


def deduplicate_and_sort(
    parts: Sequence[StrPath],
    bam: StrPath,
    *,
    paired: bool,
    deduplicate: bool,
    label: str,
    reports: StrPath,
    threads: int,
) -> float | None:
    """Write one indexed BAM file, and return the share of fragments that were removed as duplicates."""
    Path(reports).mkdir(exist_ok=True)
    links = {f"part.{number}.bam": part for number, part in enumerate(parts) if Path(part).stat().st_size}
    with scratch(links) as work, atomic(bam) as partial:
        rate, current = None, f"{label}.bam"
        if len(links) > 1:
            run(["samtools", "cat", "-o", current, *links], work)
        elif links:
            (work / next(iter(links))).rename(work / current)
        if not links or not run(["samtools", "head", "-h0", "-n1", current], work):
            raise InputError(
                "none of its reads aligns, or under `scope: markers` none at a marker. Check the genome and the kit."
            )
        if deduplicate:
            run(["deduplicate_bismark", "--paired" if paired else "--single", current], work)
            current, report = f"{label}.deduplicated.bam", f"{label}.deduplication_report.txt"
            text = (work / report).read_text()
            keep(work / report, Path(reports, report))
            rate = _total("Total number duplicated alignments removed", text) / _total(".* analysed in .*", text)
        options = ["-m", "500M", "-@", str(threads - 1), "-T", "sort"]
        run(["samtools", "sort", *options, "-o", partial.absolute(), current], work)
        with atomic(f"{bam}.bai") as index:
            run(["samtools", "index", partial, index])
    return rate


def _total(line: str, report: str) -> int:
    counts = re.findall(rf"^{line}:\t(\d+)", report, re.MULTILINE)
    if not counts:
        raise ChildProcessError(f"Bismark's report has no line like '{line}', so it did not finish. See the log.")
    return sum(map(int, counts))
