"""A job as the user hears of it: its stage, and what its log says. Logs can be read wherever the job runs."""

import os
import re
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

# By a part of the rule's name; the first that fits counts. Other rules are not announced.
STAGES = {
    "simulate": "Simulating the demo's data",
    "download": "Downloading",
    "prepare_genome": "Preparing the genome",
    "index|reduce_genome": "Indexing the genome",
    "split_lane|sieve|fastqc|trim": "Checking and preparing reads",
    "align": "Aligning reads",
    "count_cpgs|count_fragments|methyldackel": "Counting methylation",
    "select_": "Selecting markers",
    "sum_markers": "Summing over the markers",
    "estimate": "Estimating proportions",
    "with_controls": "Comparing with the controls",
    "write_report": "Writing the report",
}
TAIL_LINES, TAIL_BYTES = 8, 1 << 16
# As workflow_lib/logs.py writes them.
_NOTICE = re.compile(r"^\d{4}-\S+ \S+ (WARNING|PROGRESS) workflow_lib\S*: (.*(?:\n\t.*)*)", re.MULTILINE)
_ERROR = re.compile(r"^Error(?: in sample '.*?')?: ", re.MULTILINE)
_FINISHED = " INFO workflow_lib.logs: Finished.\n"


@dataclass
class Job:
    rule: str
    logs: list[str]
    stderr_from: int  # where the run's standard error stood when the job began
    progress: str = ""
    _read: dict[str, int] = field(default_factory=dict)  # bytes of each log

    @property
    def stage(self) -> str | None:
        return next((words for part, words in STAGES.items() if re.search(part, self.rule)), None)

    def new_warnings(self) -> Iterator[str]:
        """Since the last call. This also brings `progress` up to date."""
        for log in self.logs:
            with suppress(OSError), Path(log).open("rb") as file:
                start = file.seek(self._read.get(log, 0))
                whole_lines = b"".join(file.read().rpartition(b"\n")[:2])
                self._read[log] = start + len(whole_lines)
                for level, text in _NOTICE.findall(whole_lines.decode(errors="replace")):
                    if level == "PROGRESS":
                        self.progress = text
                    else:
                        yield text.replace("\n\t", "\n")


def own_error(logs: Iterable[str]) -> str:
    """The message with which a job ended, if it wrote one."""
    for text in map(_end, logs):
        if found := list(_ERROR.finditer(text)):
            return text[found[-1].start() :].strip()
    return ""


def broke_off(logs: Iterable[str]) -> bool:
    """Whether a script began its log and did not finish."""
    return any(Path(log).exists() and _FINISHED not in _end(log) for log in logs)


def ending(complaint: str) -> str:
    """How a job ended, from Snakemake's complaint about its command. Shells give signal N as the status 128 + N."""
    found = re.search(r"(?:<Signals\.\w+: (\d+)>|exit status (-?\d+))\.\s*$", complaint)
    status = 1 if not found else -int(found[1]) if found[1] else int(found[2])
    number = -status if status < 0 else status - 128
    if number == signal.SIGKILL:
        return "was killed, most likely for lack of memory"
    if number in signal.valid_signals():
        return f"was ended by signal {number} ({signal.strsignal(number)})"
    return "failed" if status == 1 else f"failed with exit status {status}"


def last_lines(logs: Iterable[str], start: int = 0) -> str:
    return "\n".join(f"  {line}" for log in logs for line in _end(log, start).strip().splitlines()[-TAIL_LINES:])


def _end(log: str, start: int = 0) -> str:
    with suppress(OSError), Path(log).open("rb") as file:
        file.seek(max(start, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        return file.read().decode(errors="replace")
    return ""
