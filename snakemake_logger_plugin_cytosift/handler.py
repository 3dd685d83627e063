"""Snakemake's events, told in a few lines. Its own log, in .snakemake/log, keeps them all."""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from snakemake_logger_plugin_cytosift.jobs import Job, broke_off, ending, last_lines, own_error
from snakemake_logger_plugin_cytosift.screen import Screen

TICK_SECONDS = 1
MAX_WARNINGS, MAX_FAILURES = 20, 20  # shown; the logs have the rest
STDERR = Path(".snakemake/cytosift/stderr.log")  # what jobs print before they open their logs
# Snakemake says these in every run, or of every failure. What is not known to be routine is shown.
_ROUTINE = re.compile(
    r"Using (workflow|profile|shell)|Assuming unrestricted|host:|Building DAG|Config file|Conda environments:"
    r"|Group jobs:|Singularity containers:|Nothing to be done|Exiting because|Failed to solve scheduling"
    r"|Warning: the following output files|WorkflowError:\s+At least one job|RuleException:\s+CalledProcessError"
    r"|.*(SLURM run ID|SLURM account|Guessed SLURM|Unable to guess SLURM)"
)


class LogHandler(LogHandlerBase):
    writes_to_file = needs_rulegraph = False
    has_filter = has_formatter = True

    def __post_init__(self) -> None:
        self._screen, self._started = Screen(), time.monotonic()
        self._running: dict[int, Job] = {}
        self._failed: set[int] = set()  # and not tried again
        self._untold: list[tuple[float, str]] = []
        self._stages: set[str] = set()
        self._warnings: set[str] = set()
        self._done = self._total = self._failures = 0
        self._log = ""
        self._complaints: dict[int | None, str] = {}  # by thread: each tells of its job's exit, then of the job
        self._stopped = self._interrupted = False  # either way, and by Ctrl-C, which ends the running jobs too
        self._closing = threading.Event()
        self._ticker = threading.Thread(target=self._tick_until_closed, daemon=True)
        shown = sys.excepthook
        sys.excepthook = lambda kind, *rest: None if kind is KeyboardInterrupt else shown(kind, *rest)

    @property
    def writes_to_stream(self) -> bool:
        """If not, Snakemake shows its own output, which is what these options ask for."""
        asked = ("dryrun", "printshellcmds", "verbose", "debug_dag", "show_failed_logs", "quiet", "stdout")
        return not any(getattr(self.common_settings, option, False) for option in asked)

    def emit(self, record: logging.LogRecord) -> None:
        if not self.writes_to_stream:
            return
        about: Any = record
        match getattr(record, "event", None):
            case LogEvent.RUN_INFO if stats := getattr(record, "stats", None):
                self._total = stats["total"]
                self._announce("Checking the input files")
            case LogEvent.JOB_STARTED if self._ticker.ident is None:
                self._screen.divert(STDERR)
                self._ticker.start()
            case LogEvent.JOB_INFO:
                job = self._running[about.jobid] = Job(about.rule_name, list(about.log), os.fstat(2).st_size)
                self._failed.discard(about.jobid)
                self._announce(job.stage)
            case LogEvent.JOB_FINISHED if about.job_id in self._running:
                self._relay(self._running.pop(about.job_id))
            case LogEvent.PROGRESS:
                self._done, self._total = about.done, about.total
            case LogEvent.JOB_ERROR:
                self._fail(about.jobid, about.log, ending(self._complaints.pop(record.thread, "")), about.rule_msg)
            case LogEvent.GROUP_ERROR:
                self._fail_group(about.job_error_info, about.aux_logs)
            case None | LogEvent.ERROR:
                self._complaints[record.thread] = record.getMessage()
                self._hear(record.getMessage(), record.levelno)

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            if self._ticker.is_alive():
                self._ticker.join()
            self._tell_failures(before=time.monotonic())
            self._screen.restore()
            if self._failed and not self._interrupted:
                jobs = "1 job" if len(self._failed) == 1 else f"{len(self._failed)} jobs"
                self._screen.say(f"{jobs} failed. Snakemake's own log is {self._log or 'in .snakemake/log'}")
            if self._stopped:
                self._screen.say("Stopped. Finished work is kept: run again to go on.")
        super().close()

    def _hear(self, text: str, level: int) -> None:
        """A message that is no event."""
        if text.startswith(("Terminating processes", "Will exit after finishing currently running jobs (scheduler")):
            self._stopped, self._interrupted = True, self._interrupted or text.startswith("Terminating")
            self._screen.say("Stopping." if self._interrupted else "Stopping once the running jobs end.")
        elif text.startswith("Complete log"):
            self._log = text.partition(": ")[2]
        elif text.startswith("Trying to restart"):
            self._untold.append((time.monotonic(), "That job will be tried again."))
        elif not (_ROUTINE.match(text) or self._interrupted) and (level > logging.INFO or not self._total):
            self._screen.say(text)

    def _announce(self, stage: str | None) -> None:
        if stage and stage not in self._stages:
            self._stages.add(stage)
            self._screen.say(f"{self._position()}  {stage}")

    def _position(self) -> str:
        elapsed = timedelta(seconds=round(time.monotonic() - self._started))
        return f"{elapsed}  {self._done:>{len(str(self._total))}}/{self._total} steps"

    def _relay(self, job: Job) -> None:
        for text in job.new_warnings():
            if text not in self._warnings and len(self._warnings) <= MAX_WARNINGS:
                self._warnings.add(text)
                many = len(self._warnings) > MAX_WARNINGS
                self._screen.say("Further warnings are in logs/ only." if many else f"Warning: {text}")

    def _fail(
        self, number: int, logs: list[str], how: str, remark: str | None = None, shared: Sequence[str] = ()
    ) -> None:
        """`shared` are the logs of its group's cluster job, which alone know of limits on time and memory."""
        if (job := self._running.pop(number, None)) is None:
            return  # Snakemake repeats each failure at the end
        self._relay(job)
        message, logs = own_error(logs), [*logs, *shared]
        if not message:
            lines = last_lines(logs) or last_lines([str(STDERR)], job.stderr_from)
            message = "\n".join(filter(None, [f"Error: the step {job.rule} {how}.", remark, lines]))
        self._failed.add(number)
        self._untold.append((time.monotonic(), f"{message}\n  Log: {', '.join(logs) or STDERR}"))

    def _fail_group(self, members: list[dict[str, Any]], cluster_logs: list[str]) -> None:
        """Snakemake does not say which of the jobs that shared a cluster job failed, but their logs do."""
        for info in members:
            if broke_off(info["log"]):
                self._fail(info["jobid"], info["log"], "failed", shared=cluster_logs)
        if self._failed.isdisjoint(info["jobid"] for info in members):
            self._fail(members[0]["jobid"], cluster_logs, "failed, or another that shared its cluster job did")
        for info in members:
            if job := self._running.pop(info["jobid"], None):
                self._relay(job)

    def _tell_failures(self, before: float) -> None:
        """A moment late, since jobs that Ctrl-C ends may fail before Snakemake says that it was interrupted."""
        while self._untold and self._untold[0][0] <= before and not self._interrupted:
            text = self._untold.pop(0)[1]
            self._failures += 1
            if self._failures <= MAX_FAILURES + 1:
                self._screen.say(text if self._failures <= MAX_FAILURES else "Further failures are in logs/ only.")

    def _tick_until_closed(self) -> None:
        while not self._closing.wait(TICK_SECONDS):
            # Not a blocking wait: `close` may be called with the lock held, and waits for this thread.
            if self.lock and self.lock.acquire(timeout=TICK_SECONDS):
                try:
                    self._tick()
                finally:
                    self.lock.release()

    def _tick(self) -> None:
        self._tell_failures(before=time.monotonic() - TICK_SECONDS)
        jobs = self._running.values()
        for job in jobs:
            self._relay(job)
        doing = [job.progress for job in jobs if job.progress]
        doing += dict.fromkeys(job.stage or job.rule.replace("_", " ") for job in jobs if not job.progress)
        self._screen.status(f"{self._position()}  {'; '.join(doing[:4])}")
