"""CPU time of the CpG caller against MethylDackel, and whether their counts agree.

The default input is the real Bismark BAM, repeated on renamed copies of its genome until it has enough pairs.
With --layouts, the same simulated pairs are called on genomes of more and more contigs, and on one of human size.
"""

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
from call_files import write_genome
from harness import DATA, run

from workflow_lib.calls.cpgs import Calls
from workflow_lib.genome.fasta import LINE, open_genome

CALL = """
import sys
from workflow_lib.calls.cpgs import write_calls
from workflow_lib.genome.fasta import Genome
from workflow_lib.caller.counts import call_alignments
from workflow_lib.caller.usable import CORRECTIONS
from workflow_lib.fastq.kits import Kit

bam, genome, threads, corrected, out, *regions = sys.argv[1:]
notes, options = {}, {"threads": int(threads), **dict.fromkeys(CORRECTIONS, corrected == "on")}
if regions:
    import pandas as pd
    options["regions"] = pd.read_table(*regions)
write_calls(out, call_alignments([bam], Genome(genome), Kit(), notes=notes, **options), notes)
"""
PIECE = 17 * LINE  # bases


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


def lay_out(folder: Path, pairs: int, contigs: int, pieces: int, spacing: int) -> None:
    """The same pieces of sequence and pairs, whatever the contigs. Between pieces, the FASTA file has holes."""
    rng = np.random.default_rng(0)
    bases = rng.choice(np.frombuffer(b"ACGT", np.uint8), (pieces, PIECE), p=[0.3, 0.2, 0.2, 0.3])
    bases[:, -1] = ord("A")  # so that joining pieces makes no CpG
    cpg = np.pad((bases[:, :-1] == ord("C")) & (bases[:, 1:] == ord("G")), ((0, 0), (0, 1)))
    shown = np.where((bases == ord("C")) & ~(cpg & (rng.random(cpg.shape) < 0.7)), np.uint8(ord("T")), bases)
    each = pieces // contigs
    lengths = {f"c{number}": each * spacing for number in range(contigs)}
    found = (np.nonzero(part) for part in np.split(cpg, contigs))
    cpgs = {name: piece * spacing + at for name, (piece, at) in zip(lengths, found, strict=True)}
    write_genome(folder, lengths, cpgs)
    with (folder / "genome.fa").open("r+b") as fasta:
        for piece, row in enumerate(bases):
            fasta.seek(piece // each * 2 * each * spacing + piece % each * spacing // LINE * (LINE + 1))
            fasta.write(np.insert(row, range(LINE, PIECE + 1, LINE), ord("\n")).data)

    starts = rng.integers(0, pieces, pairs) * PIECE + rng.integers(1, PIECE - 171, pairs)
    reads = sorted((start + shift, shift, name) for name, start in enumerate(starts.tolist()) for shift in (0, 70))
    header = pysam.AlignmentHeader.from_references(list(lengths), list(lengths.values()))
    with pysam.AlignmentFile(str(folder / "reads.bam"), "wb", header=header) as out:
        for start, shift, name in reads:
            piece, at = divmod(start, PIECE)
            pos, text = piece % each * spacing + at + 1, shown[piece, at : at + 100].tobytes().decode()
            fields = [name, 147 if shift else 99, f"c{piece // each}", pos, 60, "100M", "=", pos + 70 - 2 * shift, 0]
            line = "\t".join(map(str, [*fields, text, "I" * 100, "XG:Z:CT"]))
            out.write(pysam.AlignedSegment.fromstring(line, header))
    pysam.index(str(folder / "reads.bam"))
    piece = np.arange(pieces)
    regions = pd.DataFrame({"chrom": np.repeat(list(lengths), each), "start": piece % each * spacing + 300})
    regions.assign(end=regions["start"] + 400).to_csv(folder / "regions.tsv", sep="\t", index=False)


def compare_layouts(folder: Path, pairs: int) -> None:
    layouts = [(pairs, contigs, 30_000, PIECE) for contigs in (30, 3_000, 30_000)]
    layouts += [(20_000, 30, 3_000, spacing) for spacing in (PIECE, 1000 * PIECE)]
    print("   pairs  contigs     Mb   all: CPU s    MB   regions: CPU s    MB       CpGs   depth")
    for layout in layouts:
        own = folder / "-".join(map(str, layout))
        if not (own / "regions.tsv").exists():
            # In a process of its own, as children inherit their parent's peak memory.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(lay_out, own, *layout).result()
        command = [sys.executable, "-c", CALL, own / "reads.bam", own, "1", "on", own / "calls.parquet"]
        inside, whole = (
            min((run([*command, *regions]) for _ in range(2)), key=lambda cost: cost.cpu)
            for regions in ([own / "regions.tsv"], [])
        )
        notes = Calls(own / "calls.parquet").notes
        print(
            f"{layout[0]:8,} {layout[1]:8,} {layout[2] * layout[3] / 1e6:6,.0f} {whole.cpu:12.2f} {whole.peak_mb:5.0f} "
            f"{inside.cpu:16.2f} {inside.peak_mb:5.0f} {notes['cpgs']:10,} {notes['cpg_depth']:7.4f}",
            flush=True,
        )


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
    parser.add_argument("--layouts", action="store_true", help="compare genomes, instead of programs")
    args = parser.parse_args()
    if not args.methyldackel and not args.layouts:
        parser.error("MethylDackel is not on PATH; give --methyldackel")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if args.keep:
            args.keep.mkdir(parents=True, exist_ok=True)
        if args.layouts:
            compare_layouts(args.keep or folder, args.pairs)
            return
        bam, fasta = args.input or enlarge(args.keep or folder, args.pairs)
        genome = open_genome(fasta)
        ours = [sys.executable, "-c", CALL]
        small = DATA / "reads/SRR14580504_bismark.bam", open_genome(DATA / "reads/genome.fa.gz").folder
        run([*ours, *small, "1", "on", folder / "warm.parquet"])  # compiles the kernels, once per installation

        peer = run([args.methyldackel, "extract", "--mergeContext", "-o", folder / "peer", genome.fasta, bam])
        runs = [("1", "on"), ("2", "on"), ("1", "off")]
        costs = {how: run([*ours, bam, genome.folder, *how, folder / "".join(how)]) for how in runs}
        print(f"{'MethylDackel':38} {peer.cpu:6.2f} CPU s  {peer.wall:6.2f} s")
        for (threads, corrected), cost in costs.items():
            print(
                f"cytosift, {threads} thread(s), corrections {corrected:3} {cost.cpu:6.2f} CPU s  {cost.wall:6.2f} s  "
                f"{cost.cpu / peer.cpu:.2f} x MethylDackel's CPU time, start-up included"
            )
        same, cpgs = agreement(folder / "1off", folder / "peer_CpG.bedGraph")
        print(f"With the corrections off, equal counts at {same:,} of {cpgs:,} CpGs")
        print("Same at 1 and 2 threads:", (folder / "1on").read_bytes() == (folder / "2on").read_bytes())


if __name__ == "__main__":
    main()
