"""CpG counts and M-bias plots from Bismark's alignments."""

from pathlib import Path

from workflow_lib.align.programs import run
from workflow_lib.fastq.kits import Kit
from workflow_lib.files import StrPath, atomic


def extract(
    bam: StrPath, fasta: StrPath, kit: Kit, paired: bool, bedgraph: StrPath, filters: dict[str, int], threads: int
) -> None:
    """`bedgraph` ends in _CpG.bedGraph, which is MethylDackel's choice."""
    with atomic(bedgraph) as partial:
        prefix = str(partial).removesuffix("_CpG.bedGraph")
        options = [*_options(filters, threads), *_masks(kit, paired)]
        run(["MethylDackel", "extract", "--mergeContext", *options, "-o", prefix, fasta, bam])
        # MethylDackel does not check its writes, so a full disk would leave a short file behind.
        with Path(f"{prefix}.room").open("wb") as room:
            room.write(bytes(1 << 20))


def plot_mbias(bam: StrPath, fasta: StrPath, folder: StrPath, filters: dict[str, int], threads: int) -> None:
    """An SVG file for each strand, and their table."""
    with atomic(folder) as partial:
        partial.mkdir()
        table = run(["MethylDackel", "mbias", "--txt", *_options(filters, threads), fasta, bam, partial / "mbias"])
        (partial / "mbias.tsv").write_text(table)


def _options(filters: dict[str, int], threads: int) -> list[str]:
    return ["-q", str(filters["min_mapq"]), "-p", str(filters["min_base_quality"]), "-@", str(threads)]


def _masks(kit: Kit, paired: bool) -> list[str]:
    """Bases at the left and right of read 1, then of read 2, as they lie on the plus strand."""
    one, two = kit.mask_r1, kit.mask_r2
    original = (one, 0, 0, two)
    # Bismark flags reads of the complementary strands like original ones: it swaps mates, and turns single reads round.
    complementary = (two, 0, 0, one) if paired else (0, one, 0, 0)
    either = tuple(map(max, original, complementary))
    a, b, c, d = {"directional": original, "pbat": complementary, "non_directional": either}[kit.direction]
    return ["--nOT", f"{a},{b},{c},{d}", "--nOB", f"{b},{a},{d},{c}"]
