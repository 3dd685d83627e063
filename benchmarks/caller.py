"""CPU time of the CpG caller against MethylDackel, and whether their counts agree.

The default input is the real Bismark BAM, repeated on renamed copies of its genome until it has enough pairs.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pysam
from harness import DATA, run

from workflow_lib.genome.fasta import open_genome

CALL = """
import sys
from workflow_lib.calls.cpgs import write_calls
from workflow_lib.genome.fasta import Genome
from workflow_lib.caller.counts import call_alignments
from workflow_lib.fastq.kits import Kit

bam, genome, threads, out = sys.argv[1:]
notes = {}
write_calls(out, call_alignments([bam], Genome(genome), Kit(), threads=int(threads), notes=notes), notes)
"""


def enlarge(folder: Path, pairs: int) -> tuple[Path, Path]:
    bam, fasta = folder / f"{pairs}.bam", folder / f"{pairs}.fa"
    if Path(f"{bam}.bai").exists():
        return bam, fasta
    with pysam.AlignmentFile(str(DATA / "reads/SRR14580504_bismark.bam")) as original:
        contigs, reads = list(zip(original.references, original.lengths, strict=True)), list(original)
    copies = -(-2 * pairs // len(reads))
    text = open_genome(DATA / "reads/genome.fa.gz").fasta.read_text()
    fasta.write_text("".join(text.replace(">", f">copy{copy}_") for copy in range(copies)))
    lines = [{"SN": f"copy{copy}_{name}", "LN": length} for copy in range(copies) for name, length in contigs]
    header = pysam.AlignmentHeader.from_dict({"HD": {"VN": "1.6", "SO": "coordinate"}, "SQ": lines})
    reads = [
        pysam.AlignedSegment.fromstring(read.to_string().replace("\tchr", "\tcopy0_chr"), header) for read in reads
    ]
    with pysam.AlignmentFile(str(bam), "wb", header=header) as out:
        for copy in range(copies):
            for read in reads:
                read.reference_id = read.next_reference_id = read.reference_id % len(contigs) + copy * len(contigs)
                out.write(read)
    pysam.index(str(bam))
    return bam, fasta


def agreement(calls: Path, bedgraph: Path) -> tuple[int, int]:
    ours = pd.read_parquet(calls).astype({"chrom": str})
    names = ["chrom", "pos", "end", "percent", "meth", "unmeth"]
    theirs = pd.read_csv(bedgraph, sep="\t", skiprows=1, names=names, dtype={"chrom": str})
    both = ours.merge(theirs, on=["chrom", "pos"], how="outer", suffixes=("", "_peer"))
    return int(((both.meth == both.meth_peer) & (both.depth == both.meth_peer + both.unmeth)).sum()), len(both)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--input", nargs=2, type=Path, metavar=("BAM", "FASTA"), help="a sorted, indexed BAM instead")
    parser.add_argument("--methyldackel", default=shutil.which("MethylDackel"))
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the input for another run")
    args = parser.parse_args()
    if not args.methyldackel:
        parser.error("MethylDackel is not on PATH; give --methyldackel")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if args.keep:
            args.keep.mkdir(parents=True, exist_ok=True)
        bam, fasta = args.input or enlarge(args.keep or folder, args.pairs)
        genome = open_genome(fasta)
        ours = [sys.executable, "-c", CALL]
        small = DATA / "reads/SRR14580504_bismark.bam", open_genome(DATA / "reads/genome.fa.gz").folder
        run([*ours, *small, "1", folder / "warm.parquet"])  # compiles the kernels, once per installation

        peer = run([args.methyldackel, "extract", "--mergeContext", "-o", folder / "peer", genome.fasta, bam])
        costs = {threads: run([*ours, bam, genome.folder, threads, folder / f"{threads}.parquet"]) for threads in "12"}
        print(f"MethylDackel         {peer.cpu:6.2f} CPU s  {peer.wall:6.2f} s")
        for threads, cost in costs.items():
            print(
                f"cytosift, {threads} thread(s) {cost.cpu:6.2f} CPU s  {cost.wall:6.2f} s  "
                f"{cost.cpu / peer.cpu:.2f} x MethylDackel's CPU time, start-up included"
            )
        same, cpgs = agreement(folder / "1.parquet", folder / "peer_CpG.bedGraph")
        print(f"Equal counts at {same:,} of {cpgs:,} CpGs")
        print("Same at 1 and 2 threads:", (folder / "1.parquet").read_bytes() == (folder / "2.parquet").read_bytes())


if __name__ == "__main__":
    main()
