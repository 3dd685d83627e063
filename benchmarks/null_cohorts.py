"""How often the tests give p < 0.05 in simulated cohorts in which nothing differs."""

import argparse

import numpy as np
import pandas as pd

from workflow_lib.analysis.deconvolution import estimate
from workflow_lib.analysis.methods import Settings
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.stats.comparisons import compare
from workflow_lib.stats.study import StudySettings, read_study
from workflow_lib.stats.survival import survival_tests
from workflow_lib.tables import MarkerTable

# From a standard normal draw per sample to a proportion. Estimators cut noise off at zero.
KINDS = {
    "common": lambda z: 1 / (1 + np.exp(1 - 0.5 * z)),
    "skewed": lambda z: 1 / (1 + np.exp(5 - 1.5 * z)),
    "half zero": lambda z: np.maximum(0.005 * z, 0),
    "85% zero": lambda z: np.maximum(0.002 * (np.exp(z - 1.04) - 1), 0),
}
DESIGNS = ("two groups", "against 93 controls", "covariates", "numeric variable", "paired", "three visits each")
TYPES_PER_COHORT = 100  # drawn independently, so each is a trial of its own
PLASMA = (12, 8, 5, 3, 1, 1)  # Dirichlet weights of the types that a sequenced cohort has


def cohort(design, n, random):
    """A sheet, its settings and the outcomes."""
    size = {"against 93 controls": n + 93, "three visits each": 6 * n}.get(design, 2 * n)
    sheet = pd.DataFrame({"sample": [f"s{i}" for i in range(size)]})
    case = np.arange(size) < (3 * n if design == "three visits each" else n)
    z = random.normal(size=(size, TYPES_PER_COHORT))
    settings = StudySettings()
    if design == "numeric variable":
        sheet["crp"], settings = random.lognormal(size=size), StudySettings(variables=["crp"])
    elif design == "survival":
        sheet["time"], sheet["event"] = random.exponential(size=size), random.binomial(1, 0.7, size)
    else:
        sheet["group"] = np.where(case, "case", "control")
    if design == "covariates":  # cases are older, and age alone moves the proportions
        age = random.normal(0.8 * case)
        sheet["age"], sheet["sex"] = age, random.choice(["f", "m"], size)
        z, settings = 0.9 * z + 0.4 * (age - 0.4)[:, None], StudySettings(covariates=["age", "sex"])
    if design in ("paired", "three visits each"):
        sheet["subject"] = np.arange(size) % n if design == "paired" else np.arange(size) // 3
        z = 0.6 * z + 0.8 * random.normal(size=z.shape)[sheet["subject"]]
    columns = pd.MultiIndex.from_product([list(KINDS), range(TYPES_PER_COHORT)], names=["method", "cell_type"])
    outcomes = pd.DataFrame(np.hstack([kind(z) for kind in KINDS.values()]), sheet["sample"], columns)
    return outcomes, read_study(sheet.astype(str), settings)


def sequenced_cohort(atlas, fault, n, methods, random):
    """Two groups with one distribution of compositions, of which the first is sequenced worse."""
    levels = np.nan_to_num(atlas.pooled.levels, nan=0.5)
    present = random.choice(len(levels), len(PLASMA), replace=False)
    reads = random.poisson(30, (2 * n, levels.shape[1]))
    if fault == "depth":
        reads[:n] = random.poisson(10, reads[:n].shape)
    else:
        reads[:n] *= random.random(reads[:n].shape) < 1 / 3
    meth = random.binomial(reads, random.dirichlet(PLASMA, 2 * n) @ levels[present])
    sheet = pd.DataFrame({"sample": [f"s{i}" for i in range(2 * n)], "group": ["case"] * n + ["control"] * n})
    samples = MarkerTable.from_counts(atlas.replicates.markers, list(sheet["sample"]), meth, reads)
    found = {
        name: pd.DataFrame(estimate(name, samples, atlas, Settings()).values[0], samples.names) for name in methods
    }
    return pd.concat(found, axis=1, names=["method", "cell_type"]), read_study(sheet, StudySettings())


def sequencing(args):
    """A type that is never found has no p-value, and counts as a test that found nothing."""
    from harness import DATA

    atlas, random = read_atlas(DATA / "celfie/tim_matrix.txt"), np.random.default_rng(args.seed)
    print("| Groups differ in | Method | p < 0.05 | q < 0.05 |\n" + "|---" * 4 + "|")
    for fault in ("depth", "markers covered"):
        cohorts = (sequenced_cohort(atlas, fault, 20, args.methods, random) for _ in range(args.cohorts))
        for method, tests in pd.concat(compare(*each)[0] for each in cohorts).groupby("method"):
            print(f"| {fault} | {method} | {(tests['p'] < 0.05).mean():.1%} | {(tests['q'] < 0.05).mean():.1%} |")


def print_rates(label, n, tests, column):
    made = tests.dropna(subset=column)
    rates = (made[column] < 0.05).groupby(made["method"]).mean()
    print(f"| {label} | {n} | " + " | ".join(f"{rates[kind]:.1%}" if kind in rates else "-" for kind in KINDS) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=40, help=f"each gives {TYPES_PER_COHORT} trials a cell")
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 10, 50], help="subjects in a group")
    parser.add_argument("--designs", nargs="+", default=DESIGNS, choices=[*DESIGNS, "survival"])
    parser.add_argument("--methods", nargs="+", help="deconvolve reads by these, in groups that differ in sequencing")
    parser.add_argument("--seed", type=int, default=0, help="of those reads")
    args = parser.parse_args()
    if args.methods:
        sequencing(args)
        return
    print(f"| Design | Per group | {' | '.join(KINDS)} |\n" + "|---" * (2 + len(KINDS)) + "|")
    for design in args.designs:
        for n in args.sizes:
            random, test = np.random.default_rng(n), survival_tests if design == "survival" else compare
            tests = pd.concat([test(*cohort(design, n, random))[0] for _ in range(args.cohorts)], ignore_index=True)
            if design == "survival":
                print_rates("log-rank", n, tests, "logrank_p")
            print_rates("Cox" if design == "survival" else design, n, tests, "p")


if __name__ == "__main__":
    main()
