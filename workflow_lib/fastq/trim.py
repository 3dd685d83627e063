"""Adapter, quality and kit trimming: the same steps as Trim Galore's options or as cutadapt commands."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from workflow_lib.align.programs import Command, keep, run, scratch
from workflow_lib.fastq.kits import ADAPTERS, SMALL_RNA, Kit
from workflow_lib.fastq.parts import is_empty, labelled
from workflow_lib.files import StrPath

MIN_QUALITY, MIN_LENGTH = 20, 20  # Trim Galore's defaults
_FILLED_IN = 2  # bases that end repair adds at an MspI site


def cutadapt_commands(files: Sequence[StrPath], kit: Kit, adapter: str, report: StrPath, threads: int) -> list[Command]:
    """A pipeline that writes the trimmed reads, with mates in turn, and a JSON report."""
    cutadapt = [sys.executable, "-m", "cutadapt", "--quiet", f"--cores={threads}", f"--minimum-length={MIN_LENGTH}"]
    paired = len(files) == 2
    first, second = ADAPTERS[adapter]
    if kit.rrbs:
        first = f"{'N' * _FILLED_IN}{first};min_overlap={_FILLED_IN + 1}"
    options = [f"--quality-cutoff={MIN_QUALITY}", "--overlap=1", "-a", first, *_cut("-u", kit.clip_5p_r1)]
    ends = _cut("-u", -kit.clip_3p_r1)
    if paired:
        cutadapt.append("--interleaved")
        options += ["-A", second, *_cut("-U", kit.clip_5p_r2 or _FILLED_IN * kit.rrbs)]
        ends += _cut("-U", -kit.clip_3p_r2)
    if not ends:
        return [[*cutadapt, *options, "--json", report, *files]]
    # cutadapt cuts before it looks for adapters, but a kit's 3' bases lie before the adapter.
    return [[*cutadapt, *options, *files], [*cutadapt, *ends, "--json", report, "-"]]


def trim_galore(
    files: Sequence[Path],
    kit: Kit,
    adapter: str,
    trimmed: Sequence[Path],
    *,
    label: str,
    reports: StrPath,
    threads: int,
) -> None:
    Path(reports).mkdir(exist_ok=True)
    trimmed[0].parent.mkdir(exist_ok=True)
    if is_empty(files[0]):
        for file, copy in zip(files, trimmed, strict=True):
            shutil.copyfile(file, copy)
        return
    paired = len(files) == 2
    if adapter == SMALL_RNA:
        options = ["--small_rna"]
    else:
        options = ["--adapter", ADAPTERS[adapter][0], *["--adapter2", ADAPTERS[adapter][1]] * paired]
    options += _cut("--clip_R1", kit.clip_5p_r1)
    options += _cut("--three_prime_clip_R1", kit.clip_3p_r1)
    if paired:
        options += ["--paired", *_cut("--clip_R2", kit.clip_5p_r2)]
        options += _cut("--three_prime_clip_R2", kit.clip_3p_r2)
    if kit.rrbs:
        options += ["--rrbs", *["--non_directional"] * (kit.direction != "directional")]
    links = labelled(files, label)
    with scratch(links) as work:
        # Version 0.6 runs up to three processes for each of its --cores.
        run(["trim_galore", *options, "--cores", max(threads // 3, 1), "--basename", "out", *links], work)
        for mate, made in enumerate(["out_val_1.fq.gz", "out_val_2.fq.gz"] if paired else ["out_trimmed.fq.gz"]):
            keep(work / made, trimmed[mate])
        for link in links:
            keep(work / f"{link}_trimming_report.txt", Path(reports, f"{link}_trimming_report.txt"))


def _cut(option: str, bases: int) -> list[str]:
    return [option, str(bases)] if bases else []
