"""What the benchmarks share: where the public data is, and a stopwatch that includes child processes."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# docs/data.md says what the folder holds.
DATA = Path(os.environ.get("CYTOSIFT_DATA") or Path(__file__).parents[2] / "shared" / "data").resolve()


@dataclass
class Cost:
    wall: float = 0.0  # seconds
    cpu: float = 0.0
    peak_mb: float = 0.0  # of the largest process; known only for `run`


@contextmanager
def stopwatch() -> Iterator[Cost]:
    cost, wall, cpu = Cost(), time.perf_counter(), _cpu()
    yield cost
    cost.wall, cost.cpu = time.perf_counter() - wall, _cpu() - cpu


def run(command: Sequence[str | Path], **options: Any) -> Cost:
    """Time a command, whose standard output is dropped unless `stdout` is given."""
    with stopwatch() as cost:
        process = subprocess.Popen(command, **{"stdout": subprocess.DEVNULL, **options})
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    cost.peak_mb = usage.ru_maxrss / 1024
    return cost


def _cpu() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
