"""The fast protocol's duplicate marking, over all of a sample's lanes."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pysam

from workflow_lib.files import StrPath, atomic


def merge_and_mark(parts: Sequence[StrPath], bam: StrPath, deduplicate: bool, threads: int = 1) -> float | None:
    """Write one indexed BAM file, and return the share of its aligned reads that are duplicates."""
    common, rate = ["--no-PG", f"-@{threads - 1}"], None
    with TemporaryDirectory(prefix="cytosift-") as scratch, atomic(bam) as partial:
        merged = str(parts[0])
        if len(parts) > 1 or not deduplicate:
            merged = f"{scratch}/merged.bam" if deduplicate else str(partial)
            pysam.merge(*common, "-l1", "-o", merged, *map(str, parts), catch_stdout=False)
        if deduplicate:
            # The two converted strands of one stretch are different molecules, so the strand serves as a barcode.
            options = ["--barcode-tag", "YD", "-f", f"{scratch}/stats", "-T", f"{scratch}/markdup"]
            pysam.markdup(*common, *options, "-O", "bam,level=1", merged, str(partial), catch_stdout=False)
            report = Path(scratch, "stats").read_text()
            stats = {key: int(n) for key, n in re.findall(r"^([A-Z ]+): (\d+)$", report, re.M)}
            rate = stats["DUPLICATE TOTAL"] / stats["EXAMINED"] if stats["EXAMINED"] else None
        with atomic(f"{bam}.bai") as index:
            pysam.index(f"-@{threads - 1}", "-o", str(index), str(partial), catch_stdout=False)
    return rate
