"""The fast protocol's alignment: cutadapt into minibwa into a sorted BAM file."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pysam

from workflow_lib.align.programs import Command, own_program, pipeline
from workflow_lib.align.trim import cutadapt_commands
from workflow_lib.fastq.kits import Kit, check_kit
from workflow_lib.fastq.parts import Metrics, read_metrics
from workflow_lib.files import StrPath, atomic


def align_fast(
    files: Sequence[StrPath], kit: Kit, adapter: str, index: Path, bam: StrPath, threads: int = 1
) -> Metrics:
    """Return how many fragments were left after trimming, and how many of those have one place."""
    check_kit(kit, "fast")
    paired = len(files) == 2
    with TemporaryDirectory(prefix="cytosift-") as scratch, atomic(bam) as partial:
        report, counted, unsorted = (f"{scratch}/{name}" for name in ("cutadapt.json", "mapped", "unsorted.bam"))
        trimming = cutadapt_commands([Path(file).absolute() for file in files], kit, adapter, report, -(-threads // 6))
        # Left to itself minibwa learns insert sizes from each batch, and a read's place would depend on its neighbours.
        inserts = [f"-I{kit.max_insert // 2},{kit.max_insert // 4},{kit.max_insert},1"] * paired
        aligner: Command = [
            *own_program("minibwa_runner"),
            f"-t{threads}",
            *inserts,
            "--count",
            counted,
            index.with_suffix(""),
        ]
        with pipeline([*trimming, aligner]) as sam:
            pysam.fixmate("-m", "-Obam,level=0", "--no-PG", f"/dev/fd/{sam.fileno()}", unsorted, catch_stdout=False)
        options = ["-l1", "-m200M", f"-@{threads - 1}", "--no-PG", "-T", f"{scratch}/sort"]
        pysam.sort(*options, "-o", str(partial), unsorted, catch_stdout=False)
        return {"trimmed": read_metrics(report)["read_counts"]["output"], "mapped": int(Path(counted).read_text())}
