"""What results are made from, in forms that rules can carry as params.

Snakemake compares files by their times, and sees neither into the library nor into the programs on PATH.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from workflow_lib.project.home import PACKAGE, WORKFLOW

# Raise a stage's number with any change to what it writes. These stages are too costly to repeat for every edit of
# the library, as the later ones are. The markers count too, since under `scope: markers` the alignments follow them.
VERSIONS = {"alignment": 3, "sieve": 5, "calls": 3, "markers": 2}
STATE = Path(".snakemake/cytosift")  # the only place where loading a project writes
_WHOLE_BYTES, _BLOCKS, _BLOCK_BYTES = 1 << 22, 8, 1 << 15


def digest(*values: object) -> str:
    return hashlib.sha256(os.fsencode(repr(values))).hexdigest()[:16]


def fingerprints(paths: Iterable[str]) -> list[str]:
    """Changes with the files' contents. Words that name no file are passed over."""
    return [_fingerprint(path, timed=True) for path in filter(os.path.isfile, paths)]


def program_fingerprints(programs: Iterable[str]) -> list[str]:
    """Installing the same program again changes nothing."""
    return [_fingerprint(path, timed=False) for program in programs if (path := _which(program))]


def output_fingerprint(path: str) -> str:
    """Snakemake touches a file after its job, so the time is no part of this."""
    return _fingerprint(path, timed=False)


_which = cache(shutil.which)


@cache
def _fingerprint(path: str, timed: bool) -> str:
    """Of a large file, only its size, time and a few stretches: reading a cohort's FASTQ files would take hours."""
    stat = Path(path).stat()
    with Path(path).open("rb") as handle:
        if stat.st_size <= _WHOLE_BYTES:
            return hashlib.file_digest(handle, "sha256").hexdigest()[:16]
        starts = ((stat.st_size - _BLOCK_BYTES) * block // (_BLOCKS - 1) for block in range(_BLOCKS))
        sample = hashlib.sha256(b"".join(os.pread(handle.fileno(), _BLOCK_BYTES, start) for start in starts))
    return digest(stat.st_size, stat.st_mtime_ns // 10**9 if timed else 0, sample.digest())


@cache
def code_digest() -> str:
    """Changes with any edit of the library, the report's templates, the rules or the scripts."""
    files = {*PACKAGE.rglob("*.py"), *PACKAGE.glob("report/templates/*"), *WORKFLOW.glob("rules/*.smk")}
    files |= {*WORKFLOW.glob("scripts/*.*"), *WORKFLOW.glob("envs/*.yaml")}
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(files))).hexdigest()[:16]


def touch_run_mark(main_process: bool) -> str:
    """An empty file that, like its folder, is as new as this run. A cluster's jobs leave both alone."""
    mark = STATE / "run"
    if main_process:
        STATE.mkdir(parents=True, exist_ok=True)
        mark.touch()
        os.utime(STATE)
    return str(mark)
