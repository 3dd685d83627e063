"""The parts in which a lane is aligned, and the figures that each step hands on."""

import gzip
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic

# A sieved lane has these two parts; any other has chunks numbered from 0.
SURVIVORS, SUBSAMPLE = "markers", "subsample"
MAX_CHUNKS = 1000
Figures = dict[str, Any]


def count_chunks(lane_gb: float, chunk_gb: float) -> int:
    return min(max(math.ceil(lane_gb / chunk_gb), 1), MAX_CHUNKS)


def part_file(folder: StrPath, part: str, mate: int) -> Path:
    return Path(folder, f"{part}_{mate + 1}.fq.gz")


def part_files(folder: StrPath, part: str, paired: bool) -> list[Path]:
    return [part_file(folder, part, mate) for mate in range(1 + paired)]


def part_label(unit: str, lane: str, part: str) -> str:
    """What the tools' reports call a part."""
    return f"{unit}_lane{int(lane) + 1}_{part}"


def labelled(files: Sequence[Path], label: str) -> dict[str, Path]:
    """The files by the names under which a tool is to see them, since it names its reports after them."""
    return {part_file("", label, mate).name: file for mate, file in enumerate(files)}


def is_empty(fastq: StrPath) -> bool:
    with gzip.open(fastq) as handle:
        return not handle.read(1)


def count_reads(fastq: StrPath) -> int:
    with gzip.open(fastq) as handle:
        return sum(text.count(b"\n") for text in iter(lambda: handle.read(1 << 20), b"")) // 4


def write_figures(path: StrPath, figures: Mapping[str, Any]) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(figures, indent=1) + "\n")


def read_figures(path: StrPath) -> Figures:
    return json.loads(Path(path).read_bytes())


def sample_notes(
    lane_figures: Sequence[StrPath], part_figures: Sequence[StrPath], duplication_rate: float | None
) -> Figures:
    """A sample's QC figures, from its lanes' and from the alignment of its chunks, or of each lane's subsample."""
    lanes, parts = [*map(read_figures, lane_figures)], [*map(read_figures, part_figures)]
    reads = sum(lane["reads"] for lane in lanes)
    notes = {"reads": reads, "mean_quality": sum(lane["mean_quality"] * lane["reads"] for lane in lanes) / reads}
    if "passed" in lanes[0]:
        # No duplication rate: survivors are no fair sample of a library, and a subsample holds next to no duplicates.
        notes["sieve_pass_rate"] = sum(lane["passed"] for lane in lanes) / reads
        for lane, part in zip(lanes, parts, strict=True):
            part |= {count: part[count] * lane["reads"] / lane["subsample"] for count in ("trimmed", "mapped")}
    elif duplication_rate is not None:
        notes["duplication_rate"] = duplication_rate
    if not (trimmed := sum(part["trimmed"] for part in parts)):
        raise InputError("no read is long enough to align after trimming. Check the kit's clipping and the library.")
    notes["mapping_rate"] = sum(part["mapped"] for part in parts) / trimmed
    for key in ("non_cpg_methylation", "lambda_methylation", "puc19_methylation"):
        if measured := [part for part in parts if key in part]:
            notes[key] = fmean([part[key] for part in measured], [part["mapped"] for part in measured])
    return notes
