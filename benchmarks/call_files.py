"""Time reading a gzipped call file into Parquet against `gzip -dc`, and lifting it with the real hg19ToHg38 chain.

The calls are simulated at hg19 positions. The two genomes have the real chromosomes' lengths and hold just those CpGs.
Each step runs in a process of its own, so that start-up is part of its time.
With --layouts, the same CpGs are read and summed over markers on genomes of more and more contigs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import DATA, run
from pyarrow import csv
from xopen import xopen

from workflow_lib.calls.cpgs import Calls
from workflow_lib.genome.chain import Chain
from workflow_lib.genome.contigs import natural_order

CHAIN = DATA / "formats" / "hg19ToHg38.over.chain.gz"
PRELUDE = """
import sys
from workflow_lib.calls.cpgs import Calls, write_calls
from workflow_lib.genome.fasta import Genome
source, out, genome, chain = sys.argv[1:]
genome, notes = Genome(genome), {}
"""
READ = """from workflow_lib.calls.reader import read_call_file
write_calls(out, read_call_file(source, genome=genome, chain=chain or None, notes=notes), notes)"""
LIFT = """from workflow_lib.calls.liftover import lift
write_calls(out, lift(Calls(source), chain, genome, notes), notes)"""
EXPORT = """from workflow_lib.calls.bedgraph import write_bedgraph
write_bedgraph(out, Calls(source))"""
SUM = """import pandas as pd
from workflow_lib.atlas.sums import sum_calls
meth, depth = sum_calls(source, pd.read_table(chain))
with open(out, "w") as totals:
    totals.write(f"{meth.sum():,} of {depth.sum():,}")"""


def write_genome(folder: Path, lengths: dict[str, int], cpgs: dict[str, np.ndarray]) -> None:
    """A prepared genome whose FASTA is a sparse file: these steps need only the positions of its CpGs."""
    folder.mkdir()
    contigs, first, offset = {}, 0, 0
    for chrom, pos in cpgs.items():
        contigs[chrom] = {"length": lengths[chrom], "offset": offset, "first_cpg": first, "cpgs": len(pos)}
        first, offset = first + len(pos), offset + 2 * lengths[chrom]
    np.concatenate(list(cpgs.values())).astype(np.int32).tofile(folder / "cpgs.int32")
    (folder / "contigs.json").write_text(json.dumps(contigs))
    with (folder / "genome.fa").open("wb") as fasta:
        fasta.truncate(offset)


def simulate(folder: Path, cpgs: int) -> None:
    rng, chain = np.random.default_rng(0), Chain(CHAIN)
    lengths = {name: length for name, length in chain.source_lengths.items() if natural_order(name)[0] < 2}
    source, target = {}, {name: [np.zeros(0, np.int64)] for name in chain.targets}
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with (
        xopen(folder / "merged.bedGraph.gz", "wb", compresslevel=6, threads=0) as merged,
        xopen(folder / "split.cov.gz", "wb", compresslevel=6, threads=0) as cov,
    ):
        for chrom, length in lengths.items():
            count = round(cpgs * length / sum(lengths.values()))
            # A human genome's CpGs lie where there is sequence, and so where the chain maps.
            pos = np.unique(rng.integers(0, length // 2 - 1, 2 * count)) * 2
            pos = pos[(chain.map(chrom, pos).block >= 0) | (rng.random(len(pos)) < 0.02)]
            pos = source[chrom] = np.sort(rng.permutation(pos)[:count])
            mapped = chain.map(chrom, pos)
            kept = (mapped.block >= 0) & (rng.random(len(pos)) > 0.005)
            for number in np.unique(mapped.target[kept]):
                target[chain.targets[number]].append(mapped.pos[kept & (mapped.target == number)])
            depth = 1 + rng.poisson(14, (len(pos), 2))
            meth = rng.binomial(depth, rng.beta(1.2, 0.4, (len(pos), 1)))
            m, d = meth.sum(axis=1), depth.sum(axis=1)
            cytosine, ms, ds = (pos[:, None] + [1, 2]).ravel(), meth.ravel(), depth.ravel()
            for handle, columns in (
                (merged, [pos, pos + 2, 100 * m // d, m, d - m]),
                (cov, [cytosine, cytosine, np.round(100 * ms / ds, 13), ms, ds - ms]),
            ):
                table = pa.table([pa.repeat(chrom, len(columns[0])), *columns], names=list("abcdef"))
                csv.write_csv(table, handle, options)
    write_genome(folder / "hg19", lengths, source)
    write_genome(folder / "hg38", chain.target_lengths, {c: np.unique(np.concatenate(p)) for c, p in target.items()})


def measure(folder: Path, repeats: int) -> None:
    def step(code: str, source: str, out: str, genome: str, chain: Path | str = "") -> list[str | Path]:
        return [sys.executable, "-c", PRELUDE + code, folder / source, folder / out, folder / genome, chain]

    steps = {
        "gzip -dc, merged bedGraph": (["gzip", "-dc", folder / "merged.bedGraph.gz"], None),
        "read it into Parquet": (step(READ, "merged.bedGraph.gz", "a.parquet", "hg19"), "gzip -dc, merged bedGraph"),
        "lift the Parquet": (step(LIFT, "a.parquet", "b.parquet", "hg38", CHAIN), "read it into Parquet"),
        "read through the chain": (
            step(READ, "merged.bedGraph.gz", "c.parquet", "hg38", CHAIN),
            "read it into Parquet",
        ),
        "write a bedGraph": (step(EXPORT, "a.parquet", "out.bedGraph", "hg19"), None),
        "gzip -dc, Bismark cov": (["gzip", "-dc", folder / "split.cov.gz"], None),
        "read that into Parquet": (step(READ, "split.cov.gz", "d.parquet", "hg19"), "gzip -dc, Bismark cov"),
    }
    seconds = {}
    for name, (command, baseline) in steps.items():
        cost = min((run(command) for _ in range(repeats)), key=lambda cost: cost.cpu)
        seconds[name] = cost.cpu
        ratio = f"{cost.cpu / seconds[baseline]:.2f} x {baseline}" if baseline else ""
        print(f"{name:28}{cost.cpu:7.2f} CPU s {cost.peak_mb:6.0f} MB  {ratio}", flush=True)
    for name in "abd":
        print(Calls(folder / f"{name}.parquet").notes)


def compare_layouts(folder: Path, cpgs: int, repeats: int) -> None:
    rng, pieces = np.random.default_rng(0), 30_000
    pos = 100 * np.arange(cpgs := cpgs // pieces * pieces) + rng.integers(0, 98, cpgs)
    meth, starts = rng.integers(0, 11, cpgs), np.arange(pieces) * (100 * cpgs // pieces)
    print(" contigs   read: CPU s   sum: CPU s   methylated reads at markers")
    for contigs in (30, 3_000, 30_000):
        own, length = folder / f"{contigs}-contigs", 100 * cpgs // contigs
        names, at = np.array([f"c{number}" for number in range(contigs)]), pos % length
        write_genome(own, dict.fromkeys(names, length), dict(zip(names, np.split(at, contigs), strict=True)))
        options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        columns = [names[pos // length], at, at + 2, 10 * meth, meth, 10 - meth]
        csv.write_csv(pa.table(columns, names=list("abcdef")), own / "calls.bedGraph", options)
        markers = {"chrom": names[starts // length], "start": starts % length, "end": starts % length + 500}
        csv.write_csv(pa.table(markers), own / "markers.tsv", csv.WriteOptions(delimiter="\t"))
        steps = (
            [READ, own / "calls.bedGraph", own / "calls.parquet", own, ""],
            [SUM, own / "calls.parquet", own / "totals", own, own / "markers.tsv"],
        )
        read, total = (
            min(run([sys.executable, "-c", PRELUDE + code, *arguments]).cpu for _ in range(repeats))
            for code, *arguments in steps
        )
        print(f"{contigs:8,} {read:13.2f} {total:12.2f}   {(own / 'totals').read_text()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpgs", type=int, default=28_000_000)
    parser.add_argument("--repeats", type=int, default=2, help="the fastest counts; the first run may compile")
    parser.add_argument("--folder", type=Path, help="keep the simulated files here, and use them again")
    parser.add_argument("--simulate-only", action="store_true")
    parser.add_argument("--layouts", action="store_true", help="compare genomes of 30 to 30,000 contigs instead")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.layouts:
            compare_layouts(Path(scratch), args.cpgs, args.repeats)
            return
        folder = (args.folder or Path(scratch)) / str(args.cpgs)
        if args.simulate_only:
            folder.mkdir(parents=True, exist_ok=True)
            simulate(folder, args.cpgs)
            return
        if not (folder / "hg38").exists():
            # In a process of its own, as children inherit their parent's peak memory.
            options = ["--cpgs", str(args.cpgs), "--folder", os.fspath(folder.parent), "--simulate-only"]
            subprocess.run([sys.executable, __file__, *options], check=True)
        measure(folder, args.repeats)


if __name__ == "__main__":
    main()
