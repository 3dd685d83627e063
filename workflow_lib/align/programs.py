"""Running other programs, in a scratch folder whose names they can take."""

import logging
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic

log = logging.getLogger(__name__)
Command = Sequence[StrPath | int]


def own_program(name: str) -> list[str]:
    """One of the modules beside this one that run as a process of their own."""
    return [sys.executable, "-P", str(Path(__file__).with_name(f"{name}.py"))]


@contextmanager
def scratch(links: Mapping[str, StrPath] | None = None) -> Iterator[Path]:
    """A folder under TMPDIR, with these links by name.

    Bismark, Trim Galore and Bowtie 2 paste paths into shell commands unquoted, so they see no other paths than these.
    """
    with tempfile.TemporaryDirectory(prefix="cytosift-") as name:
        folder = Path(name).resolve()
        if links and not re.fullmatch(r"[\w./+=@:,-]+", str(folder)):
            raise InputError(
                f"the scratch folder {folder.parent} has characters that Bismark's tools cannot take. "
                "Set TMPDIR to a path without spaces or punctuation."
            )
        for link, target in (links or {}).items():
            (folder / link).parent.mkdir(exist_ok=True)
            (folder / link).symlink_to(Path(target).resolve())
        yield folder


def keep(made: Path, path: StrPath) -> None:
    """Move a finished file out of scratch."""
    with atomic(path) as partial:
        shutil.move(made, partial)


def run(command: Command, folder: StrPath | None = None) -> str:
    """Return the program's output, which is logged too."""
    with pipeline([command], folder) as output:
        text = output.read().decode(errors="replace")
        print(text, end="", flush=True)
    return text


@contextmanager
def pipeline(commands: Sequence[Command], folder: StrPath | None = None) -> Iterator[IO[bytes]]:
    """Yield the last program's output, and raise if any of them failed."""
    lines = [[str(word) for word in command] for command in commands]
    for program, *_ in lines:
        if not shutil.which(program):
            raise InputError(f"{program} is not on PATH. Run with --use-conda, install it, or set `protocol: fast`.")
    log.info(" | ".join(map(shlex.join, lines)))
    processes: list[subprocess.Popen[bytes]] = []
    output = None
    for line in lines:
        processes.append(subprocess.Popen(line, stdin=output or subprocess.DEVNULL, stdout=subprocess.PIPE, cwd=folder))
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
