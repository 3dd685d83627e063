"""Lines that stay, and a status line: rewritten in place on a terminal, and written now and then to a file."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

STATUS_SECONDS = 120  # between status lines in a file


class Screen:
    def __init__(self) -> None:
        self._stream = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="backslashreplace")
        self._live = self._stream.isatty() and os.environ.get("TERM") != "dumb"
        self._status, self._said = "", time.monotonic()

    def say(self, text: str) -> None:
        self._write(f"\r\033[K{text}\n" if self._live and self._status else f"{text}\n")
        self._said = time.monotonic()

    def status(self, text: str) -> None:
        if self._live and (text or self._status):
            width = 80
            with suppress(OSError):
                width = os.get_terminal_size(self._stream.fileno()).columns or width
            self._write(f"\r\033[K{text[: width - 1]}")  # a line that wraps could not be taken back
        elif text and time.monotonic() - self._said >= STATUS_SECONDS:
            self.say(text)
        self._status = text

    def divert(self, path: Path) -> None:
        """From now on, whatever else writes to standard error writes to this file."""
        sys.stderr.flush()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            os.dup2(file.fileno(), 2)

    def restore(self) -> None:
        self.status("")
        with suppress(OSError):
            sys.stderr.flush()
        os.dup2(self._stream.fileno(), 2)

    def _write(self, text: str) -> None:
        with suppress(OSError):  # a run outlives its terminal
            self._stream.write(text)
            self._stream.flush()
