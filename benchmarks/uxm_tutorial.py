"""The seven .pat files of UXM's tutorial, by `cytosift deconvolve` and by the authors' `uxm deconv`.

    python benchmarks/uxm_tutorial.py [--uxm path/to/UXM_deconv/uxm]

Needs the authors' UXM_deconv, whose folder holds the files and the atlas, and on PATH what it runs: wgbstools, tabix
and bedtools. Each run starts with nothing remembered. Both use as many cores as they do by default.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
from harness import run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uxm", default=shutil.which("uxm"), help="the authors' command; by default from PATH")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if not args.uxm or not shutil.which("wgbstools"):
        parser.error("uxm and wgbstools are needed; see --help")
    uxm = Path(args.uxm).resolve()
    home = next(folder for folder in uxm.parents if (folder / "tutorial").is_dir())
    files = sorted(home.glob("tutorial/data/*.pat.gz"))
    atlas = home / "supplemental/Atlas.U25.l4.hg19.tsv"
    ours = [shutil.which("cytosift"), "deconvolve", "--samples", *files, "--reference", atlas]
    costs, gap = {}, 0
    for _ in range(args.repeats):
        with tempfile.TemporaryDirectory() as folder:
            commands = {
                "uxm deconv": [sys.executable, uxm, "deconv", *files, "-a", atlas, "-o", "theirs.csv", "-T", "memo"],
                "cytosift, uxm, tables only": [*ours, "--method", "uxm", "--no-report", "--out", "tables"],
                "cytosift, uxm, with the report": [*ours, "--method", "uxm", "--out", "uxm"],
                "cytosift, adaptive, with the report": [*ours, "--out", "adaptive"],
            }
            for name, command in commands.items():
                costs.setdefault(name, []).append(run(command, cwd=folder, stderr=subprocess.DEVNULL))
            theirs = pd.read_csv(Path(folder, "theirs.csv"), index_col=0)
            found = pd.read_csv(Path(folder, "uxm/proportions.tsv"), sep="\t")
            found = found.pivot(index="cell_type", columns="sample", values="proportion")
            gap = max(gap, abs(found - theirs).to_numpy().max())
    table = pd.DataFrame(
        {kind: {name: median(getattr(c, kind) for c in own) for name, own in costs.items()} for kind in ("wall", "cpu")}
    )
    print(table.add_suffix(" s").join((table / table.iloc[0]).add_suffix(", over theirs")).round(2).to_string())
    print(f"{theirs.size} proportions of {len(files)} samples differ from the authors' by at most {gap:.1e}.")


if __name__ == "__main__":
    main()
