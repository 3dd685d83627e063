"""Time the two EMs against their authors' programs, on one core, and measure how they scale.

python benchmarks/em_speed.py celfie --peer PATH/celfie          (their script needs the package bottleneck)
python benchmarks/em_speed.py emeth --errors normal --peer PATH/EMeth          (needs Rscript with quadprog)
python benchmarks/em_speed.py scaling
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from harness import DATA, run, stopwatch

from workflow_lib.atlas.marker_tables import read_joined
from workflow_lib.estimators.celfie import fit_celfie
from workflow_lib.estimators.emeth import fit_emeth

ONE_CORE = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
REPEATS = 5
LARGEST = {"samples": 1000, "markers": 10_000, "types": 25}
PENALTIES = np.array([0.01, 0.1, 1, 10])
R_DRIVER = """
arguments <- commandArgs(TRUE)
library(quadprog)
for (file in list.files(file.path(arguments[1], "R"), full.names = TRUE)) source(file)
table <- function(name) as.matrix(read.delim(file.path(arguments[2], name), row.names = 1))
levels <- table("samples.tsv"); reference <- table("reference.tsv"); purity <- table("purity.tsv")[, 1]
set.seed(1)
cost <- system.time(fit <- cv.emeth(levels, purity, reference, aber = TRUE, V = "c", family = arguments[3],
                                    nu = nrow(levels) * c(0.01, 0.1, 1, 10), folds = 5, maxiter = 50))
write(cost[["user.self"]] + cost[["sys.self"]], "seconds")
write.table(fit[[1]]$rho, "proportions", row.names = FALSE, col.names = FALSE)
"""


def typical_seconds(work: Callable[[], object]) -> float:
    """The median CPU time, after one run that fills caches."""
    work()
    seconds = []
    for _ in range(REPEATS):
        with stopwatch() as cost:
            work()
        seconds.append(cost.cpu)
    return median(seconds)


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", index_col=0)


def report_speed(what: str, ours: float, theirs: float) -> None:
    print(f"{what}: {ours:.2f} CPU s against {theirs:.1f}, {theirs / ours:.0f} times faster", flush=True)


def time_celfie(args: argparse.Namespace, folder: Path) -> None:
    table = DATA / "celfie/pregnancy.txt"
    samples, reference = read_joined(table)
    arrays = samples.meth, samples.depth, reference.levels, reference.depth
    script = [sys.executable, args.peer / "scripts/celfie.py"]
    start_up = run([*script, "--help"], env=ONE_CORE).cpu
    whole = run([*script, table, folder / "theirs", str(len(samples.names))], env=ONE_CORE).cpu
    report_speed("CelFiE, fit", typical_seconds(lambda: fit_celfie(*arrays)), whole - start_up)

    published = read(DATA / "celfie/pregnancy_published_proportions.txt")
    fits = {"their script": read(folder / "theirs/1_tissue_proportions.txt"), "ours": fit_celfie(*arrays).proportions}
    for name, proportions in fits.items():
        gap = (published - np.asarray(proportions)).abs()
        print(
            f"Difference from the published output, {name}: placenta at most {gap.pop('placenta').max():.4f}; "
            f"other types at most {gap.max(axis=None):.4f}, {gap.mean(axis=None):.4f} on average",
            flush=True,
        )

    command = ["cytosift", "deconvolve", "--samples", table, "--method", "celfie", "--unknowns", "1", "--no-report"]
    seconds = typical_seconds(lambda: run([*command, "--out", tempfile.mkdtemp(dir=folder)], env=ONE_CORE))
    report_speed("CelFiE, whole command", seconds, whole)


def time_emeth(args: argparse.Namespace, folder: Path) -> None:
    data = DATA / "emeth"
    levels, reference = (read(data / name).to_numpy().T for name in ("samples.tsv", "reference.tsv"))
    settings = {"purity": read(data / "purity.tsv")["purity"], "errors": args.errors}
    same = settings | {"penalty": PENALTIES * levels.shape[1], "max_iterations": 50}
    (folder / "driver.R").write_text(R_DRIVER)
    run(["Rscript", "driver.R", args.peer.resolve(), data, args.errors], cwd=folder, env=ONE_CORE)
    theirs = float((folder / "seconds").read_text())

    fits = {"R": np.loadtxt(folder / "proportions")}
    for name, options in {"R's settings": same, "our defaults": settings}.items():
        seconds = typical_seconds(lambda options=options: fit_emeth(levels, reference, **options))
        report_speed(f"EMeth, {args.errors} errors, {name}", seconds, theirs)
        fits[name] = fit_emeth(levels, reference, **options).proportions
    truth = read(data / "true_proportions.tsv").to_numpy()
    print("RMSE:", ", ".join(f"{name} {np.sqrt(np.mean((fit - truth) ** 2)):.4f}" for name, fit in fits.items()))


def time_one_size(args: argparse.Namespace, _: Path) -> None:
    """A fixed number of iterations, so that sizes can be compared. Memory does not depend on that number."""

    def problem(n_samples: int, n_markers: int, n_types: int) -> Callable[[], object]:
        rng = np.random.default_rng(0)
        reference = rng.random((n_types, n_markers))
        depth = 1.0 + rng.poisson(30, (n_samples, n_markers))
        meth = 1.0 * rng.binomial(depth.astype(int), rng.dirichlet(np.ones(n_types), n_samples) @ reference)
        if args.method == "celfie":
            ref_depth = np.full(reference.shape, 30.0)
            return lambda: fit_celfie(meth, depth, reference, ref_depth, restarts=2, max_iterations=100, tolerance=1e-5)
        levels, purity = meth / depth, rng.uniform(0, 0.2, n_samples)
        return lambda: fit_emeth(levels, reference, depth=depth, purity=purity, max_iterations=10, tolerance=0)

    problem(20, 100, 3)()
    fit = problem(*args.size)
    with stopwatch() as cost:
        fit()
    print(cost.cpu)


def time_scaling(_: argparse.Namespace, folder: Path) -> None:
    sizes = [LARGEST] + [LARGEST | {name: size // 2} for name, size in LARGEST.items()]
    for method in ("celfie", "emeth"):
        for size in sizes:
            with (folder / "seconds").open("w") as output:
                cost = run([sys.executable, __file__, "size", method, *map(str, size.values())], stdout=output)
            seconds = float((folder / "seconds").read_text())
            shape = " x ".join(f"{number} {name}" for name, number in size.items())
            print(f"{method}, {shape}: {seconds:.1f} CPU s, {cost.peak_mb:.0f} MB at most", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)

    def command(name: str, action: Callable[..., None], summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary)
        subparser.set_defaults(action=action)
        return subparser

    celfie = command("celfie", time_celfie, "the fit and the whole command, on the pregnancy data")
    emeth = command("emeth", time_emeth, "cross-validation and fit, on the package's example")
    for subparser in (celfie, emeth):
        subparser.add_argument("--peer", type=Path, required=True, help="a checkout of the authors' repository")
    emeth.add_argument("--errors", choices=["normal", "laplace"], default="normal")
    command("scaling", time_scaling, "time and memory at the largest size, and with each dimension halved")
    size = command("size", time_one_size, "CPU seconds at one size")
    size.add_argument("method", choices=["celfie", "emeth"])
    size.add_argument("size", type=int, nargs=3, help="samples, markers and types")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        args.action(args, Path(folder))


if __name__ == "__main__":
    main()
