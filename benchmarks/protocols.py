"""The two read protocols through the workflow: their CPU time, and their counts on real reads."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from read_cohort import (
    REAL,
    REAL_PROJECT,
    REAL_SAMPLES,
    chain_targets,
    make_world,
    run_project,
    whole_genome_library,
    workspace,
    write_library,
)

from workflow_lib.caller.usable import CORRECTIONS


def speed(folder: Path, args: argparse.Namespace) -> None:
    """A first small sample builds the index and compiles the kernels, which a cohort pays for once."""
    rng = np.random.default_rng(0)
    world = make_world(args.megabases, rng)
    files = {"genome": world.write(folder / "genome.fa"), "atlas": world.write_atlas(folder / "atlas.tsv")}
    library = whole_genome_library(world, args.pairs, rng)
    reads = {
        name: write_library(folder, name, part, rng, read_length=150)
        for name, part in (("first", library[:5000]), ("timed", library))
    }
    cpu = {}
    for protocol in ("fast", "bismark"):
        for name, lane in reads.items():
            targets = chain_targets(name, protocol)
            cpu[protocol] = run_project(folder / protocol, {name: lane}, *targets, protocol=protocol, **files).cpu
        print(f"{protocol}: {cpu[protocol]:.1f} CPU s for {args.pairs:,} pairs of 2 x 150, start-up included")
    print(f"bismark / fast: {cpu['bismark'] / cpu['fast']:.1f}")


def real(folder: Path, args: argparse.Namespace) -> None:
    for protocol in args.protocols:
        overrides = {"mask_r2": 0} if protocol == "bismark" else {}
        settings = {"protocol": protocol, "kit_overrides": overrides, **REAL_PROJECT}
        settings["calling"] = dict.fromkeys(CORRECTIONS, False)  # the expected counts were made without them
        project = folder / f"real-{protocol}"
        cost = run_project(project, REAL_SAMPLES, **settings)
        print(f"{protocol}: {cost.cpu:.0f} CPU s and {cost.wall:.0f} s from FASTQ to the report, index included")
        proportions = pd.read_csv(project / "results/proportions.tsv", sep="\t")
        for name in REAL_SAMPLES:
            columns = ["chrom", "pos", "end", "level", "m", "u"]
            expected = pd.read_csv(REAL / f"{name}_expected.bedGraph.gz", sep="\t", skiprows=1, names=columns)
            calls = pd.read_parquet(project / f"results/calls/{name}.parquet").astype({"chrom": str})
            both = expected.merge(calls, how="outer").fillna(0).eval("n = m + u")
            deep = both.query("n >= 10 and depth >= 10")
            top = proportions[proportions["sample"] == name].nlargest(1, "proportion").iloc[0]
            print(
                f"{protocol}, {name}: {both.eval('m == meth and n == depth').mean():.2%} of {len(both):,} CpGs "
                f"identical; r = {(deep.m / deep.n).corr(deep.meth / deep.depth):.4f} at depth >= 10; "
                f"largest share {top.cell_type} {top.proportion:.2f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["speed", "real"])
    parser.add_argument("--protocols", nargs="+", default=["fast", "bismark"], help="for `real`")
    parser.add_argument("--pairs", type=int, default=200_000)
    parser.add_argument("--megabases", type=float, default=40)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the indexes between runs")
    arguments = parser.parse_args()
    with workspace(arguments.keep) as scratch:
        {"speed": speed, "real": real}[arguments.step](scratch, arguments)
