"""FastQC's and MultiQC's reports."""

from collections.abc import Sequence
from pathlib import Path

from workflow_lib.align.programs import keep, run, scratch
from workflow_lib.fastq.parts import is_empty, labelled
from workflow_lib.files import StrPath


def run_fastqc(files: Sequence[Path], label: str, reports: StrPath) -> None:
    Path(reports).mkdir(exist_ok=True)
    if is_empty(files[0]):
        return
    links = labelled(files, label)
    with scratch(links) as work:
        run(["fastqc", "--quiet", "--dir", ".", "--outdir", ".", *links], work)
        for link in links:
            for suffix in ("_fastqc.zip", "_fastqc.html"):
                made = link.replace(".fq.gz", suffix)
                keep(work / made, Path(reports, made))


def run_multiqc(folders: Sequence[StrPath], page: StrPath) -> None:
    with scratch() as work:
        # A large cohort's folders would not fit on a command line.
        (work / "folders").write_text("".join(f"{folder}\n" for folder in folders))
        options = [
            "--no-data-dir",
            "--no-version-check",
            "--no-ai",
            "--filename",
            "multiqc.html",
            "--outdir",
            str(work),
        ]
        run(["multiqc", *options, "--file-list", work / "folders"])
        keep(work / "multiqc.html", page)
