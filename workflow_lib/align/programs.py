"""Running other programs from the library, as the fast protocol does."""

import logging
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from workflow_lib.files import StrPath

log = logging.getLogger(__name__)
Command = Sequence[StrPath | int]


def own_program(name: str) -> list[str]:
    """One of the modules beside this one that run as a process of their own."""
    return [sys.executable, "-P", str(Path(__file__).with_name(f"{name}.py"))]


def run(command: Command) -> None:
    with pipeline([command]) as output:
        print(output.read().decode(errors="replace"), end="", flush=True)


@contextmanager
def pipeline(commands: Sequence[Command]) -> Iterator[IO[bytes]]:
    """Yield the last program's output, and raise if any of them failed."""
    lines = [[str(word) for word in command] for command in commands]
    log.info(" | ".join(map(shlex.join, lines)))
    processes: list[subprocess.Popen[bytes]] = []
    output = None
    for line in lines:
        processes.append(subprocess.Popen(line, stdin=output or subprocess.DEVNULL, stdout=subprocess.PIPE))
        if output:
            output.close()
        output = processes[-1].stdout
    assert output
    try:
        with output:
            yield output
    finally:
        statuses = [process.wait() for process in processes]
        if -signal.SIGKILL in statuses:
            killed = shlex.join(lines[statuses.index(-signal.SIGKILL)])
            raise ChildProcessError(f"`{killed}` was killed, probably for lack of memory. Give the job more.")
        # One failure breaks the pipes before it, so the last is the cause.
        for line, status in zip(lines[::-1], statuses[::-1], strict=True):
            if status not in (0, -signal.SIGPIPE):
                raise ChildProcessError(f"`{shlex.join(line)}` failed with status {status}. See this job's log.")
