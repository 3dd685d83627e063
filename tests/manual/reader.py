"""Someone who types a page's examples in order, in a copy of the demo with the files that the manual names."""

import gzip
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

from tests import pat_files
from tests.manual.pages import blocks, commands
from tests.workflow.projects import cytosift, table
from workflow_lib.atlas.marker_tables import marker_frame, read_marker_table
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.cli.main import main


def save(frame, name):
    frame.to_csv(name, sep="," if name.endswith(".csv") else "\t", index=False)


def write_tables():
    counts, atlas = read_marker_table("results/counts.tsv"), read_atlas("results/atlas.tsv")
    sheet = table("config/samples.tsv").drop_duplicates("sample")
    save(sheet[["sample", "group"]], "groups.tsv")
    save(marker_frame(counts), "counts.tsv")
    save(marker_frame(counts.take_names(["pregnant_1"])), "patient.tsv")
    save(marker_frame(counts.take_names(sheet.query("group == 'control'")["sample"].tolist())), "healthy.tsv")
    shutil.copy("results/atlas.tsv", "atlas.tsv")
    save(marker_frame(atlas.replicates), "donors.tsv")
    save(pd.DataFrame({"sample": atlas.replicates.names, "cell_type": atlas.labels}), "types.tsv")
    save(pd.concat([marker_frame(counts), marker_frame(atlas.pooled)], axis=1), "joined.txt")


def write_call_files():
    Path("calls").mkdir()
    for name in ("control_1", "pregnant_1"):
        calls = pd.read_parquet(f"results/calls/{name}.parquet").eval("pos = pos + 1").eval("unmeth = depth - meth")
        cov = calls.eval("percent = 100.0 * meth / depth")[["chrom", "pos", "pos", "percent", "meth", "unmeth"]]
        cov.to_csv(f"calls/{name}.cov.gz", sep="\t", header=False, index=False)
    own = {"Chr": calls["chrom"], "Position": calls["pos"], "Strand": "+", "mC reads": calls["meth"]}
    save(pd.DataFrame(own | {"Reads": calls["depth"]}), "counts.csv")
    shutil.copy("calls/control_1.cov.gz", "sample.bismark.cov.gz")
    shutil.copy("work/bam/control_1.bam", "sample.bam")
    genome = Path(shutil.copy("demo-data/genome.fa.gz", "genome.fa.gz"))
    for name in ("genome.fa", "hg38.fa"):
        Path(name).write_bytes(gzip.decompress(genome.read_bytes()))


def write_arrays():
    rng, tumours = np.random.default_rng(0), [f"tumour_{n}" for n in range(1, 13)]
    levels, purity = rng.beta(0.5, 0.5, (200, 4)), np.linspace(0.1, 0.6, len(tumours))
    shares = np.column_stack([rng.dirichlet(np.full(3, 5), len(tumours)) * (1 - purity[:, None]), purity])
    betas = (levels @ shares.T + rng.normal(0, 0.02, (200, len(tumours)))).clip(0, 1)
    probes = pd.Index([f"cg{n:08}" for n in range(200)], name="probe")
    save(pd.DataFrame(betas, probes, tumours).reset_index(), "betas.csv")
    save(pd.DataFrame(levels[:, :3], probes, ["b_cell", "t_cell", "monocyte"]).reset_index(), "immune.tsv")
    save(pd.DataFrame({"sample": tumours, "purity": purity}), "purity.tsv")


def write_pat_files():
    Path("healthy").mkdir()
    pat_files.write_uxm_atlas(Path("Atlas.U250.l4.hg19.tsv"))
    for seed, name in enumerate(["A", "B", *(f"healthy/{n}" for n in range(6))]):
        pat_files.write_pat(Path(f"{name}.pat.gz"), (0.7, 0.2, 0.1) if seed < 2 else (0.9, 0.1, 0), seed, per_marker=20)


def runnable(page):
    """The benchmarks take minutes and need the public data, so they are only parsed."""
    return [b for b in blocks(page, "bash", "python") if not b.not_run and not b.code.startswith("python ")]


def follow(page, demo):
    """From an empty working directory. A page that runs the demo itself finds it there, up to date."""
    shutil.copytree(demo, "demo", symlinks=True)
    if not any(block.code.startswith("cytosift demo demo") for block in runnable(page)):
        os.chdir("demo")
        for write in (write_tables, write_call_files, write_arrays, write_pat_files):
            write()
    names = {}
    for block in runnable(page):
        if block.language == "python":
            exec(compile(block.code, page, "exec"), names)
        else:
            for command in commands(block.code):
                type_in(command)


def type_in(command):
    if not command.startswith(("cytosift ", "cd ")):
        subprocess.run(["bash", "-c", command], check=True)
        return
    expanded = subprocess.run(["bash", "-c", f"printf '%s\\0' {command}"], check=True, capture_output=True, text=True)
    program, *arguments = expanded.stdout.split("\0")[:-1]
    if program == "cd":
        os.chdir(*arguments)
    elif arguments[0] in ("run", "demo"):
        cytosift(".", *arguments)
    else:
        # A report takes longer than all the rest, so it is made only where the command says what goes in it.
        brief = arguments[0] == "deconvolve" and "--sheet" not in arguments
        assert main([*arguments, *["--no-report"] * brief]) == 0, command
