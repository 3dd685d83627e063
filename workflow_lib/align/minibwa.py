"""The fast protocol's alignment: cutadapt into minibwa into a sorted BAM file."""

import sys
from collections.abc import Sequence
from pathlib import Path
from select import select
from tempfile import TemporaryDirectory

import pysam

from workflow_lib.align.programs import Command, own_program, pipeline
from workflow_lib.align.trim import cutadapt_commands
from workflow_lib.fastq.kits import Kit, check_kit
from workflow_lib.fastq.parts import Metrics, read_metrics
from workflow_lib.files import StrPath, atomic
from workflow_lib.logs import Progress

# A process of its own, since pysam lets no other thread run meanwhile.
_FIXMATE = "import sys, pysam; pysam.fixmate('-m', '-Obam,level=0', '--no-PG', '-', sys.argv[1], catch_stdout=False)"
_POLL_SECONDS = 5


def align_fast(
    files: Sequence[StrPath], kit: Kit, adapter: str, index: Path, bam: StrPath, threads: int = 1, fragments: int = 0
) -> Metrics:
    """Return how many fragments were left after trimming, and how many of those have one place.

    `fragments` is about how many the files hold, for showing progress.
    """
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
        Path(counted).write_text("0 0")
        progress = Progress("Aligning reads", fragments)
        with pipeline([*trimming, aligner, [sys.executable, "-P", "-c", _FIXMATE, unsorted]]) as output:
            while not select([output], [], [], _POLL_SECONDS)[0]:
                progress.update(_counts(counted)[0])
        options = ["-l1", "-m200M", f"-@{threads - 1}", "--no-PG", "-T", f"{scratch}/sort"]
        pysam.sort(*options, "-o", str(partial), unsorted, catch_stdout=False)
        return {"trimmed": read_metrics(report)["read_counts"]["output"], "mapped": _counts(counted)[1]}


def _counts(path: str) -> list[int]:
    return [int(word) for word in Path(path).read_text().split()]
