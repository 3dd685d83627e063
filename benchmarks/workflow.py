"""How the workflow and the commands scale with the cohort."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from harness import run, stopwatch

from workflow_lib.api import deconvolve
from workflow_lib.atlas.marker_tables import write_marker_table
from workflow_lib.tables import MarkerTable

BARE = """
SAMPLES = range({samples})
rule all:
    input: expand("{{sample}}.{steps}", sample=SAMPLES)
for step in range(1, {steps} + 1):
    rule:
        input: f"{{{{sample}}}}.{{step - 1}}" if step > 1 else []
        output: f"{{{{sample}}}}.{{step}}"
        shell: "touch {{output}}"
"""


def simulate(n_samples: int, n_markers: int, n_types: int) -> tuple[MarkerTable, MarkerTable]:
    rng = np.random.default_rng(n_samples)
    start = 1000 * np.arange(n_markers) + 100
    markers = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + 2})
    levels = rng.beta(0.4, 0.4, (n_types, n_markers))
    tables = []
    for prefix, truth in (("s", rng.dirichlet(np.ones(n_types), n_samples) @ levels), ("type", levels)):
        depth = 1 + rng.poisson(60, truth.shape)
        names = [f"{prefix}{n}" for n in range(len(truth))]
        tables.append(MarkerTable.from_counts(markers, names, rng.binomial(depth, truth), depth))
    return tables[0], tables[1]


def write_project(folder: Path, sheet: pd.DataFrame, **config: str) -> None:
    (folder / "config").mkdir(exist_ok=True)
    sheet.to_csv(folder / "config/samples.tsv", sep="\t", index=False)
    settings = {"samples": "config/samples.tsv", "atlas": "atlas.tsv", "genome": "genome.fa", **config}
    (folder / "config/config.yaml").write_text(yaml.safe_dump(settings))


def planned(folder: Path) -> dict[str, int]:
    plan = subprocess.run(["cytosift", "run", "-n", "-q", "rules"], cwd=folder, capture_output=True, text=True)
    return {rule: int(n) for rule, n in re.findall(r"^(\w+) +(\d+)$", plan.stdout + plan.stderr, re.M)}


def dry_run(folder: Path, n_samples: int) -> None:
    write_marker_table(folder / "atlas.tsv", simulate(1, 100, 5)[1])
    (folder / "genome.fa").write_text(">chr1\n" + "ACGT" * 30_000 + "\n")
    names = pd.Series([f"s{n}" for n in range(n_samples)])
    sheet = pd.DataFrame({"sample": names, "file": names + "_1.fq", "file2": names + "_2.fq"})
    for file in [*sheet["file"], *sheet["file2"]]:
        (folder / file).write_text("@r\nATTG\n+\nIIII\n")
    for protocol in ("bismark", "fast"):
        write_project(folder, sheet, protocol=protocol)
        jobs = planned(folder)["total"]
        (folder / "Bare").write_text(BARE.format(samples=n_samples, steps=jobs // n_samples))
        quiet = {"cwd": folder, "stderr": subprocess.DEVNULL}
        ours = run(["cytosift", "run", "-n"], **quiet)
        bare = run([sys.executable, "-m", "snakemake", "-n", "-s", "Bare"], **quiet)
        print(f"{protocol}, {jobs} jobs: {ours.wall:.1f} s; bare {bare.wall:.1f} s; {ours.wall / bare.wall:.2f} x")


def call_files(folder: Path, n_samples: int) -> None:
    samples, atlas = simulate(n_samples + 1, 300, 6)
    write_marker_table(folder / "atlas.tsv", atlas)
    (folder / "genome.fa").write_text(">chr1\n" + ("A" * 100 + "CG" + "T" * 898) * 300 + "\n")
    pos = samples.markers["start"] + 1
    for name, meth, depth in zip(
        samples.names, samples.meth.round().astype(int), samples.depth.astype(int), strict=True
    ):
        columns = ["chr1", pos, pos, 100 * meth / depth, meth, depth - meth]
        pd.DataFrame(dict(enumerate(columns))).to_csv(folder / f"{name}.cov", sep="\t", header=False, index=False)
    names = pd.Series(samples.names)
    sheet = pd.DataFrame({"sample": names, "file": names + ".cov", "group": np.resize(["case", "control"], len(names))})
    write_project(folder, sheet[:-1])
    cost = run(["cytosift", "run", "-q"], cwd=folder, stderr=subprocess.DEVNULL)
    write_project(folder, sheet)
    print(f"{n_samples} call files to a report: {cost.wall:.0f} s; one more sample plans {planned(folder)}")


def tables(folder: Path, n_samples: int) -> None:
    paths = [folder / "samples.tsv", folder / "atlas.tsv"]
    samples, atlas = simulate(n_samples, 3000, 25)
    for path, table in zip(paths, (samples, atlas), strict=True):
        write_marker_table(path, table)
    command = ["cytosift", "deconvolve", "--samples", paths[0], "--reference", paths[1], "--out", folder / "out"]
    costs = {"with report": run(command, stderr=subprocess.DEVNULL)}
    for method in ("adaptive", "celfie", "emeth", "nnls", "ls", "projection", "rls", "svr", "qp"):
        costs[method] = run([*command, "--no-report", "--method", method], stderr=subprocess.DEVNULL)
    with stopwatch() as costs["API"]:
        deconvolve(samples.levels.T, atlas.levels.T, depth=samples.depth.T, reference_depth=atlas.depth.T)
    print(f"{n_samples} x 3,000 x 25:", ", ".join(f"{name} {cost.wall:.1f} s" for name, cost in costs.items()))


def main() -> None:
    parts = {"dry-run": dry_run, "call-files": call_files, "tables": tables}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--samples", type=int, nargs="+", default=[100, 1000])
    args = parser.parse_args()
    for n_samples in args.samples:
        with tempfile.TemporaryDirectory() as folder:
            parts[args.part](Path(folder), n_samples)


if __name__ == "__main__":
    main()
