"""`scope: markers` against `scope: genome`: the same counts, no bias, and the CPU time saved."""

import argparse
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import numpy as np
import pandas as pd
from harness import run, stopwatch
from read_cohort import (
    REAL_PROJECT,
    REAL_SAMPLES,
    World,
    chain_targets,
    make_world,
    mutate,
    run_project,
    whole_genome_library,
    workspace,
    write_library,
)
from xopen import xopen

from workflow_lib.demo.reads import simulate_fragments
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.lanes import sieve_lane
from workflow_lib.fastq.sieve_design import design_sieve
from workflow_lib.genome.fasta import open_genome


def project_files(world: World, folder: Path) -> dict[str, Path]:
    return {"genome": world.write(folder / "genome.fa"), "atlas": world.write_atlas(folder / "atlas.tsv")}


def repeated(files: Sequence[Path], times: int) -> list[Path]:
    """Simulating millions of pairs would take far longer than sieving them."""
    copies = [file.with_name(f"{times}x{file.name}") for file in files]
    for file, copy in zip(files, copies, strict=True):
        with copy.open("wb") as handle:
            handle.writelines([file.read_bytes()] * times)
    return copies


def decompression_seconds(files: Sequence[Path]) -> float:
    with stopwatch() as cost:
        for file in files:
            with xopen(file, "rb", threads=0) as handle:
                while handle.read(1 << 18):
                    pass
    return cost.cpu


def compare_scopes(folder: Path, samples: Mapping[str, Sequence[Path]], **settings: Any) -> None:
    tables = []
    for scope in ("genome", "markers"):
        project = folder / f"{settings['protocol']}-{scope}"
        run_project(project, samples, "results/counts.tsv", "results/proportions.tsv", scope=scope, **settings)
        tables.append([pd.read_csv(project / f"results/{name}.tsv", sep="\t") for name in ("counts", "proportions")])
    (counts, proportions), (sieved_counts, sieved_proportions) = tables
    left_out = pd.read_csv(project / "results/left_out_markers.tsv", sep="\t")
    kept = ~pd.MultiIndex.from_frame(counts[list(left_out)]).isin(pd.MultiIndex.from_frame(left_out))
    print(f"{len(left_out)} of {len(counts)} markers are left out")
    for name in samples:
        whole, sieved = counts[f"{name}_depth"][kept], sieved_counts[f"{name}_depth"][kept]
        shift = (proportions.proportion - sieved_proportions.proportion)[proportions["sample"] == name].abs().max()
        print(
            f"{settings['protocol']}, {name}: depth {whole.sum():,.0f} at markers, of which "
            f"{(whole - sieved).abs().sum() / max(whole.sum(), 1):.3%} differs; {(sieved - whole).clip(0).sum():.0f} "
            f"gained; proportions differ by at most {shift:.4f}"
        )


def counts(folder: Path, args: argparse.Namespace) -> None:
    """Reads are drawn near the markers, or a run of this length would hold too few to resolve 0.2%."""
    rng = np.random.default_rng(args.seed)
    world = make_world(args.megabases, rng)
    samples, near = {}, world.around_markers(300)
    for name, variants, errors, length, regions, pairs in (
        ("plain", 0, 0.002, 170, near, args.pairs // 20),
        ("errors_variants", 0.002, 0.01, 170, near, args.pairs // 20),
        ("short_inserts", 0.002, 0.01, 80, near, args.pairs // 20),
        ("mostly_twins", 0, 0.01, 170, [*near[1:10], ("twins", 0, len(world.sequences["twins"]))], args.pairs // 100),
    ):
        donor = {
            chrom: mutate(world.sequences[chrom], variants, rng) for chrom in [*world.markers.chrom.unique(), "twins"]
        }
        mixture = [0.5, 0.3, 0.15, 0.05]
        library = simulate_fragments(
            donor, world.levels(donor), mixture, pairs, rng, regions=regions, mean_length=length, duplicates=0.05
        )
        samples[name] = write_library(folder, name, library, rng, error_rate=errors)
    files = project_files(world, folder)
    for protocol in args.protocols:
        compare_scopes(folder, samples, protocol=protocol, **files)

    sieve = design_sieve(open_genome(files["genome"]), world.markers).sieve
    for level in (0, 1):
        rng = np.random.default_rng(args.seed)
        levels = [dict.fromkeys(world.sequences, level)]
        library = simulate_fragments(world.sequences, levels, [1], args.pairs // 10, rng, regions=near)
        lane = write_library(folder, "uniform", library, rng)
        metrics = sieve_lane(lane, Kit(), sieve, folder / f"level{level}")
        print(f"methylation {level:.0%}: {metrics['passed']:,} of {metrics['reads']:,} fragments near markers pass")


def real(folder: Path, args: argparse.Namespace) -> None:
    for protocol in args.protocols:
        compare_scopes(folder, REAL_SAMPLES, protocol=protocol, **REAL_PROJECT)


def speed(folder: Path, args: argparse.Namespace) -> None:
    """Two sizes through the workflow give the cost of a pair, and a sample's start-up."""
    rng = np.random.default_rng(args.seed)
    world = make_world(args.megabases, rng)
    files, library = project_files(world, folder), whole_genome_library(world, args.pairs, rng)
    sizes = (args.pairs // 20, args.pairs // 4, args.pairs)
    lanes = {size: write_library(folder, f"n{size}", library[:size], rng, read_length=150) for size in sizes}
    lanes[100 * args.pairs] = repeated(lanes[args.pairs], 100)
    floor = decompression_seconds(lanes[100 * args.pairs]) / (100 * args.pairs)
    print(f"decompression alone: {floor * 1e6:.2f} us per pair")

    per_pair = {}
    for protocol in args.protocols:
        whole = sizes[:2] if protocol == "bismark" else sizes[::2]
        for scope, (few, many) in (("genome", whole), ("markers", (args.pairs, 100 * args.pairs))):
            project, cpu = folder / f"{protocol}-{scope}", []
            for name, size in (("first", few), ("few", few), ("many", many)):
                targets = chain_targets(name, protocol) if scope == "genome" else ["results/counts.tsv"]
                cpu.append(
                    run_project(project, {name: lanes[size]}, *targets, protocol=protocol, scope=scope, **files).cpu
                )
            slope = per_pair[protocol, scope] = (cpu[2] - cpu[1]) / (many - few)
            print(
                f"{protocol}, scope {scope}: {slope * 1e6:.2f} us per pair ({slope / floor:.1f} x decompression); "
                f"start-up {cpu[1] - slope * few:.1f} s per sample and {cpu[0] - cpu[1]:.1f} s per project"
            )
        passed = json.loads((project / "work/bam/many.json").read_bytes())["sieve_pass_rate"]
        print(f"{passed:.2%} of pairs pass the sieve")
    if "fast" in args.protocols and shutil.which("minibwa"):
        index = (folder / "fast-genome/work/index/fast").readlink().with_suffix("")
        command = ["minibwa", "map", "--meth", "-t1", index]
        few, many = (run([*command, *lanes[size]], stdout=DEVNULL, stderr=DEVNULL).cpu for size in sizes[::2])
        alone = per_pair["minibwa alone", "genome"] = (many - few) / (sizes[2] - sizes[0])
        print(f"minibwa alone: {alone * 1e6:.1f} us per pair; fast takes {per_pair['fast', 'genome'] / alone:.2f} x")
    for (whole, scope), cost in per_pair.items():
        for sieved in args.protocols if scope == "genome" else ():
            print(f"whole-genome {whole} / sieved {sieved}: {cost / per_pair[sieved, 'markers']:.0f}")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (counts, real, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("--protocols", nargs="+", choices=["fast", "bismark"], default=["fast", "bismark"])
    parser.add_argument("--pairs", type=int, default=200_000, help="every library's size follows from this")
    parser.add_argument("--megabases", type=float, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the indexes between runs")
    arguments = parser.parse_args()
    with workspace(arguments.keep) as scratch:
        steps[arguments.step](scratch, arguments)
