"""The parts in which a lane is aligned, and the metrics that each step hands on."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from workflow_lib.errors import InputError
from workflow_lib.fastq.cycles import read_quality
from workflow_lib.files import StrPath, atomic

# A sieved lane has these two parts; any other has chunks numbered from 0.
SURVIVORS, SUBSAMPLE = "markers", "subsample"
MAX_CHUNKS = 1000
_FEWEST_EXPECTED = 30  # fragments at the markers, for their yield to mean anything
Metrics = dict[str, Any]


def count_chunks(lane_gb: float, chunk_gb: float) -> int:
    return min(max(math.ceil(lane_gb / chunk_gb), 1), MAX_CHUNKS)


def part_file(folder: StrPath, part: str, mate: int) -> Path:
    """Named after the lane's folder too, since the tools name their reports after it."""
    return Path(folder, f"{Path(folder).name}_{part}_{mate + 1}.fq.gz")


def part_files(folder: StrPath, part: str, paired: bool) -> list[Path]:
    return [part_file(folder, part, mate) for mate in range(1 + paired)]


def write_metrics(path: StrPath, metrics: Mapping[str, Any]) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(metrics, indent=1) + "\n")


def read_metrics(path: StrPath) -> Metrics:
    return json.loads(Path(path).read_bytes())


def sample_metrics(
    lanes: Sequence[Metrics], parts: Sequence[Metrics], duplication_rate: float | None, restored: Sequence[Metrics] = ()
) -> Metrics:
    """From the lanes and the alignment of their chunks, of their subsamples, or of their reads to a reduced genome."""
    reads = sum(lane["reads"] for lane in lanes)
    metrics = {"reads": reads, "mean_quality": sum(lane["mean_quality"] * lane["reads"] for lane in lanes) / reads}
    if "passed" in lanes[0]:
        # No duplication rate: survivors are no fair sample of a library, and a subsample holds next to no duplicates.
        metrics["sieve_pass_rate"] = sum(lane["passed"] for lane in lanes) / reads
        if not metrics["sieve_pass_rate"]:
            raise InputError(f"none of its {reads:,} reads resembles a marker. Check the species, genome and kit.")
        for lane, part in zip(lanes, parts, strict=True) if not restored else ():
            part |= {count: part[count] * lane["reads"] / lane["subsample"] for count in ("trimmed", "mapped")}
    elif duplication_rate is not None:
        metrics["duplication_rate"] = duplication_rate
    if not (trimmed := sum(part["trimmed"] for part in parts)):
        raise InputError("no read is long enough to align after trimming. Check the kit's clipping and the library.")
    if not restored:
        metrics["mapping_rate"] = sum(part["mapped"] for part in parts) / trimmed
    elif (expected := reads * restored[0]["markers_share"]) >= _FEWEST_EXPECTED:
        metrics["marker_yield"] = sum(part["at_markers"] for part in restored) / expected
    if measured := [part for part in parts if "non_cpg_methylation" in part]:
        rates, weights = ([part[key] for part in measured] for key in ("non_cpg_methylation", "mapped"))
        metrics["non_cpg_methylation"] = fmean(rates, weights)
    return metrics | read_quality(lanes)
