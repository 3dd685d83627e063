"""Base quality, base composition and adapter content along the reads, from a sample of each lane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workflow_lib.fastq.kits import ADAPTERS

# What is counted at each cycle. `quality` is a sum; `adapter` is the reads whose adapter has begun by then.
COLUMNS = ("reads", "quality", "q30", "A", "C", "G", "T", "N", "adapter")


def count_cycles(mates: Sequence[Sequence[bytes]], adapter: str) -> list[list[list[int]]]:
    """From each file's FASTQ records, as [mate][cycle][column]."""
    return [_count(records, start.encode()) for records, start in zip(mates, ADAPTERS[adapter], strict=False)]


def _count(records: Sequence[bytes], adapter: bytes) -> list[list[int]]:
    lines = [record.split(b"\n") for record in records]
    reads, lengths = [line[1].upper() for line in lines], np.array([len(line[1]) for line in lines])
    cycle = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    bases = np.frombuffer(b"".join(reads), np.uint8)
    quality = np.frombuffer(b"".join(line[3] for line in lines), np.uint8).astype(int) - ord("!")
    begins = np.repeat([read.find(adapter) for read in reads], lengths)
    columns = [None, quality, quality >= 30, *(bases == base for base in b"ACGTN"), (begins >= 0) & (cycle >= begins)]
    return np.array([np.bincount(cycle, column) for column in columns], int).T.tolist()


def read_quality(lanes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A sample's `cycles`, with each lane weighted by its reads, and the shares of good bases and of adapter."""
    if not (counted := [(lane["reads"] / lane["subsample"], lane["cycles"]) for lane in lanes if "cycles" in lane]):
        return {}
    totals = []
    for mate in range(len(counted[0][1])):
        total = np.zeros((max(len(cycles[mate]) for _, cycles in counted), len(COLUMNS)))
        for weight, cycles in counted:
            total[: len(cycles[mate])] += weight * np.reshape(cycles[mate], (-1, len(COLUMNS)))
        totals.append(total.round().astype(int))
    sums = dict(zip(COLUMNS, np.concatenate(totals).sum(axis=0).tolist(), strict=True))
    shares = {f"{name}_bases": sums[name] / max(sums["reads"], 1) for name in ("q30", "adapter")}
    return shares | {"cycles": [total.tolist() for total in totals]}
