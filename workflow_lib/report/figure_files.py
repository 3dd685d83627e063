"""The figures' files, which take half of a report's time, saved on another core while the page is made."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from workflow_lib.report.canvas import FILE_KINDS, Plot, house_style, save_file


@contextmanager
def saving_files(plots: Sequence[Plot], folder: Path, *, fork: bool) -> Iterator[None]:
    """The files are there once the block has ended. `plots` are laid out already.

    A user's program must not `fork`, since its libraries may run threads that Python does not know of.
    """

    def save(kind: str) -> None:
        with house_style():
            for plot in plots:
                save_file(plot, folder, kind)

    def try_to_save(kind: str) -> None:
        try:
            save(kind)
        except (Exception, KeyboardInterrupt):
            sys.exit(1)

    # Figures cannot be pickled, so only a fork can take them along.
    children = {
        kind: multiprocessing.get_context("fork").Process(target=try_to_save, args=[kind])
        for kind in (FILE_KINDS if fork and _may_fork() else ())
    }
    for child in children.values():
        child.start()
    try:
        yield
    finally:
        for child in children.values():
            child.join()
    # What a child failed at is done here, where its error can be raised.
    for kind in FILE_KINDS:
        if kind not in children or children[kind].exitcode:
            save(kind)


def _may_fork() -> bool:
    """Not beside other threads: a lock that one of them holds would never be released."""
    alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return sys.platform == "linux" and alone and len(os.sched_getaffinity(0)) > 1
