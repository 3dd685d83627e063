"""`scope: markers` at human size: a first run from an empty cache, a long stream, and the counts of `scope: genome`."""

import argparse
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from human_world import CHROMOSOME_X, MIXTURE, background_library, marker_library, world_of, write_genome
from read_cohort import run_project, write_library
from sieve import compare_scopes, decompression_seconds, repeated

from workflow_lib.genome.fasta import open_genome


def inputs(args: argparse.Namespace) -> tuple[dict[str, Path], list[Path], list[Path]]:
    """The genome and atlas, reads from around the markers, and half a million pairs from anywhere. All are kept."""
    rng, size = np.random.default_rng(args.seed), f"{args.megabases:.0f}Mb"
    os.environ["CYTOSIFT_CACHE"] = str(args.folder / "cache")
    fasta, atlas = args.folder / f"{size}.fa", args.folder / f"{size}_{args.markers}.tsv"
    near, anywhere = ([args.folder / f"{name}_{mate}.fq.gz" for mate in (1, 2)] for name in (atlas.stem, size))
    if not fasta.exists():
        write_genome(fasta, args.megabases, args.chromosome_x, rng)
    if not near[1].exists():
        world = world_of(open_genome(fasta), args.markers)
        world.write_atlas(atlas)
        library = marker_library(world, args.near, rng, variants=True)
        write_library(args.folder, atlas.stem, library, rng, read_length=150, error_rate=0.01)
    if not anywhere[1].exists():
        write_library(args.folder, size, background_library(open_genome(fasta), 500_000, rng), rng, read_length=150)
    return {"genome": fasta, "atlas": atlas}, near, anywhere


def joined(name: Path, *lanes: list[Path]) -> list[Path]:
    files = [name.with_name(f"{name.name}_{mate}.fq.gz") for mate in (1, 2)]
    for file, parts in zip(files, zip(*lanes, strict=True), strict=True):
        with file.open("wb") as handle:
            subprocess.run(["cat", *parts], stdout=handle, check=True)
    return files


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def first_run(args: argparse.Namespace) -> None:
    """Reads from the markers are added to the 2 million pairs, which alone would put one read on every other marker."""
    files, near, anywhere = inputs(args)
    lane = joined(args.folder / "sample", near, *[anywhere] * 4)
    for protocol in args.protocols:
        name = f"{protocol}-{args.markers}"
        project, cache = fresh(args.folder / name), fresh(args.folder / f"{name}-cache")
        for samples in ({"first": lane}, {"first": lane, "second": lane}):
            cost = run_project(project, samples, protocol=protocol, scope="markers", cache=cache, **files)
            print(f"{name}, {len(samples)} sample(s): {cost.cpu:.0f} CPU s, {cost.wall:.0f} s, {cost.peak_mb:.0f} MB")
        found = pd.read_csv(project / "results/proportions.tsv", sep="\t").query("sample == 'first'")
        truth = found["cell_type"].map({f"type{number}": share for number, share in enumerate(MIXTURE)}).fillna(0)
        print("largest error:", (found["proportion"] - truth).abs().groupby(found["method"]).max().round(4).to_dict())
        print(len(pd.read_csv(project / "results/left_out_markers.tsv")), "markers are left out")


def stream(args: argparse.Namespace) -> None:
    """After `first_run`, whose cache it uses. The same background pairs come again and again."""
    files, _, anywhere = inputs(args)
    settings = {"protocol": "fast", "scope": "markers", "cache": args.folder / f"fast-{args.markers}-cache", **files}
    floor = decompression_seconds(anywhere) / 500_000
    costs = {}
    for times, cores in ((2, 2), (args.millions // 5, 1), (args.millions // 5, 2), (2 * args.millions, 2)):
        project, lane = fresh(args.folder / "stream"), repeated(anywhere, times)
        run_project(project, {"a": lane}, "work/index/fast_reduced", **settings)
        costs[times, cores] = run_project(project, {"a": lane}, "work/bam/a.bam", cores=cores, **settings)
        sieving = pd.read_csv(project / "logs/sieve_lane/a_lane1.time.tsv", sep="\t").iloc[0]
        passed = json.loads((project / "work/bam/a.json").read_bytes())["sieve_pass_rate"]
        print(
            f"{times / 2:.0f} million pairs on {cores} core(s): {costs[times, cores]}; the sieve took "
            f"{sieving['s']:.1f} s and {sieving['max_rss']:.0f} MB, and passed {passed:.3%}"
        )
        for file in lane:
            file.unlink()
    slope = (costs[2 * args.millions, 2].cpu - costs[2, 2].cpu) / (1e6 * (args.millions - 1))
    print(f"a further pair: {slope * 1e6:.2f} us, or {slope / floor:.1f} x its decompression ({floor * 1e6:.2f} us)")


def counts(args: argparse.Namespace) -> None:
    files, near, anywhere = inputs(args)
    samples = {"sample": joined(args.folder / "both", near, anywhere) if args.background else near}
    for protocol in args.protocols:
        compare_scopes(args.folder, samples, protocol=protocol, **files)


if __name__ == "__main__":
    steps = {step.__name__: step for step in (first_run, stream, counts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("folder", type=lambda text: Path(text).absolute(), help="keeps the genome and the reads")
    parser.add_argument("--protocols", nargs="+", choices=["fast", "bismark"], default=["fast"])
    parser.add_argument("--megabases", type=float, default=3100)
    parser.add_argument("--markers", type=int, default=1600)
    parser.add_argument("--near", type=int, default=100_000, help="pairs from around the markers and their twins")
    parser.add_argument("--millions", type=int, default=100, help="of pairs, for `stream`")
    parser.add_argument("--background", action="store_true", help="for `counts`: add the pairs from anywhere")
    parser.add_argument("--chromosome-x", type=Path, default=CHROMOSOME_X, help="from Debian's smalt-examples")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    steps[arguments.step](arguments)
