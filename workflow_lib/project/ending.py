"""The last words of a run. They are printed as Python exits, since Snakemake goes on talking after its hooks."""

import atexit
import logging
import sys
from collections.abc import Callable

from workflow_lib.project.results import RESULTS, was_cleared_for


class Ending(logging.Filter):
    """Listens to Snakemake's logger too, for no hook is called when there is nothing to do, or tells of Ctrl-C."""

    def __init__(self, project_key: Callable[[], str]) -> None:
        super().__init__()
        self._project_key, self._interrupted = project_key, False

    def filter(self, record: logging.LogRecord) -> bool:
        text = str(record.msg)
        self._interrupted |= text.startswith(("Terminating processes", "Will exit after"))
        if text.startswith("Nothing to be done"):
            self.succeeded("Everything is up to date.")
        return True

    def succeeded(self, opening: str = "") -> None:
        summary, report, atlas = RESULTS / "summary.txt", RESULTS / "report.html", RESULTS / "atlas.tsv"
        # After a run that asked for one file, the others may be missing or of an earlier project.
        if summary.exists() and report.exists() and was_cleared_for(self._project_key()):
            _say_last(f"{opening}\n{summary.read_text('utf-8')}The report is {report.absolute()}")
        elif atlas.exists() and not (RESULTS / "counts.tsv").exists() and was_cleared_for(self._project_key()):
            _say_last(f"{opening or 'Done.'} The atlas is {atlas.absolute()}")
        else:
            _say_last(opening or "Done.")

    def failed(self) -> None:
        from workflow_lib.project.check import GO_ON

        if not self._interrupted:
            _say_last(f"Each failed job's cause is above and in its log. Mend it and run again.\n{GO_ON}")


def _say_last(text: str) -> None:
    atexit.register(print, text, file=sys.stderr, flush=True)
