"""Metrics from the reports of Bismark's tools."""

import re
from pathlib import Path

from workflow_lib.fastq.parts import Metrics
from workflow_lib.files import StrPath


def alignment_metrics(reports: StrPath) -> Metrics:
    """A part without reads has no report."""
    if not (text := _report(reports)):
        return {"trimmed": 0, "mapped": 0}
    metrics: Metrics = {
        "trimmed": _total(r"Sequence(?:s| pairs) analysed in total", text),
        "mapped": _total(r"Number of .*alignments with a unique best hit.*", text),
    }
    if calls := _total(r"Total (?:un)?methylated C's in CH[GH] context", text):
        metrics["non_cpg_methylation"] = _total(r"Total methylated C's in CH[GH] context", text) / calls
    return metrics


def duplication_rate(reports: StrPath) -> float:
    text = _report(reports)
    return _total("Total number duplicated alignments removed", text) / _total(".* analysed in .*", text)


def _report(folder: StrPath) -> str:
    return "".join(path.read_text(errors="replace") for path in Path(folder).glob("*_report.txt"))


def _total(line: str, report: str) -> int:
    counts = re.findall(rf"^{line}:\t(\d+)", report, re.MULTILINE)
    if not counts:
        raise ChildProcessError(f"Bismark's report has no line like '{line}', so it did not finish. See its log.")
    return sum(map(int, counts))
