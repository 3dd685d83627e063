"""The fast protocol's duplicate marking, over all of a sample's lanes."""

import re
from collections.abc import Sequence

import pysam

from workflow_lib.align.programs import scratch
from workflow_lib.files import StrPath, atomic


def merge_and_mark(parts: Sequence[StrPath], bam: StrPath, deduplicate: bool, threads: int = 1) -> float | None:
    """Write one indexed BAM file, and return the share of its aligned reads that are duplicates."""
    common, rate = ["--no-PG", f"-@{threads - 1}"], None
    with scratch() as work, atomic(bam) as partial:
        merged = str(parts[0])
        if len(parts) > 1 or not deduplicate:
            merged = str(work / "merged.bam" if deduplicate else partial)
            pysam.merge(*common, "-l1", "-o", merged, *map(str, parts), catch_stdout=False)
        if deduplicate:
            # The two converted strands of one stretch are different molecules, so the strand serves as a barcode.
            options = ["--barcode-tag", "YD", "-f", str(work / "stats"), "-T", str(work / "markdup")]
            pysam.markdup(*common, *options, "-O", "bam,level=1", merged, str(partial), catch_stdout=False)
            stats = {key: int(n) for key, n in re.findall(r"^([A-Z ]+): (\d+)$", (work / "stats").read_text(), re.M)}
            rate = stats["DUPLICATE TOTAL"] / stats["EXAMINED"] if stats["EXAMINED"] else None
        with atomic(f"{bam}.bai") as index:
            pysam.index(f"-@{threads - 1}", "-o", str(index), str(partial), catch_stdout=False)
    return rate
