"""Small projects on disk, and the workflow run on them as a user would."""

import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

ROOT = Path(__file__).parents[2]
CYTOSIFT = Path(sysconfig.get_path("scripts"), "cytosift")
BISMARK = ("fastqc", "trim_galore", "bismark", "bowtie2", "samtools", "MethylDackel", "multiqc")


def cytosift(folder, *arguments, succeeds=True, **options):
    done = subprocess.run([CYTOSIFT, *arguments], cwd=folder, text=True, stdout=-1, stderr=subprocess.STDOUT, **options)
    assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
    assert "Traceback" not in done.stdout, done.stdout[-6000:]
    return done.stdout


def planned(folder, *arguments):
    """How many jobs of each rule a run would start."""
    output = cytosift(folder, "run", "--dry-run", "--quiet", "rules", *arguments)
    return {rule: int(n) for rule, n in re.findall(r"^(\w+) +(\d+)$", output, re.M) if rule not in ("all", "total")}


def write_project(folder, samples, references=None, **config):
    (folder / "config").mkdir(parents=True, exist_ok=True)
    for name, rows in {"samples": samples, "references": references}.items():
        if rows is not None:
            pd.DataFrame(rows).to_csv(folder / f"config/{name}.tsv", sep="\t", index=False)
            config[name] = f"config/{name}.tsv"
    (folder / "config/config.yaml").write_text(yaml.safe_dump(config))
    return config


def table(path):
    return pd.read_csv(path, sep="\t", dtype={"sample": str}, keep_default_na=False, na_values=[""])


def largest_error(folder):
    """By method, against the demo's truth."""
    both = table(folder / "results/proportions.tsv").merge(table(folder / "truth.tsv"), on=["sample", "cell_type"])
    return (both["proportion_x"] - both["proportion_y"]).abs().groupby(both["method"]).max()


def write_calls_cohort(folder, liver_shares, n_markers=40):
    """A genome, an atlas of liver and blood at single CpGs, and a Bismark cov file for each share, with no noise."""
    folder.mkdir(parents=True, exist_ok=True)
    pos = 100 + 1000 * np.arange(n_markers)
    liver = np.where(np.arange(n_markers) % 2, 0.9, 0.1)
    atlas = pd.DataFrame({"chrom": "chr1", "start": pos, "end": pos + 2, "liver": liver, "blood": 1 - liver})
    atlas.to_csv(folder / "atlas.tsv", sep="\t", index=False)
    (folder / "genome.fa").write_text(">chr1\n" + ("A" * 100 + "CG" + "T" * 398) * 2 * n_markers + "\n")
    for name, share in liver_shares.items():
        meth = np.rint(1000 * (share * liver + (1 - share) * (1 - liver))).astype(int)
        rows = (f"chr1\t{p + 1}\t{p + 1}\t{m / 10}\t{m}\t{1000 - m}\n" for p, m in zip(pos, meth, strict=True))
        (folder / name).write_text("".join(rows))
