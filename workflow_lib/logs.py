"""A workflow job's log."""

import faulthandler
import logging
import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath

PROGRESS = logging.WARNING + 1  # shown like a warning, but `cytosift run` keeps only the latest
logging.addLevelName(PROGRESS, "PROGRESS")


class Progress:
    """Says on the terminal how far a long step has come. A short one says nothing."""

    def __init__(self, task: str, total: float, every_seconds: float = 30) -> None:
        self._task, self._total, self._every = task, total, every_seconds
        self._started = self._said = time.monotonic()

    def update(self, done: float) -> None:
        if (now := time.monotonic()) - self._said >= self._every and 0 < done < self._total:
            self._said, minutes = now, (now - self._started) * (self._total - done) / done / 60
            logging.getLogger(__name__).log(
                PROGRESS, "%s: %.0f%%, about %.0f min left", self._task, 100 * done / self._total, max(minutes, 1)
            )


class _Records(logging.Formatter):
    """`cytosift run` follows the logs, and knows a record's further lines by their tab."""

    def format(self, record: logging.LogRecord) -> str:
        return super().format(record).replace("\n", "\n\t")


@contextmanager
def capture(path: StrPath, sample: str | None = None) -> Iterator[None]:
    """Send all that the job prints to its log; warnings and a failure's cause reach the terminal too."""
    terminal = os.fdopen(os.dup(2), "w", errors="backslashreplace")
    with Path(path).open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    records = logging.StreamHandler()
    records.setFormatter(_Records("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[records])
    warnings = logging.StreamHandler(terminal)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("workflow_lib").addHandler(warnings)
    logging.getLogger("workflow_lib").setLevel(logging.INFO)
    faulthandler.enable()
    try:
        yield
        logging.getLogger(__name__).info("Finished.")  # tells the jobs that ended well from a failed group's others
    except Exception as error:
        if not isinstance(error, InputError):
            traceback.print_exc()
        cause = str(error) if isinstance(error, InputError | OSError) else f"{error!r} (see {path})"
        message = f"Error in sample '{sample}': {cause}" if sample else f"Error: {cause}"
        for stream in (terminal, sys.stderr):
            print(message, file=stream, flush=True)
        raise SystemExit(1) from None
