"""The adaptive estimator and the verdict, on held-out donors and on real samples."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from adaptive_panels import ablation, laboratory, panels, purified
from donors import DILUTIONS, TUMOURS, donor_atlas, healthy_plasma
from harness import DATA, run, stopwatch
from scipy.optimize import nnls
from scipy.special import expit, logit
from scipy.stats import mannwhitneyu

from workflow_lib.analysis.deconvolution import deconvolve, estimate
from workflow_lib.analysis.methods import FRAGMENT_METHODS, METHODS, Settings
from workflow_lib.analysis.validate import validate_atlas
from workflow_lib.analysis.verdict import judge
from workflow_lib.atlas.marker_tables import read_joined, read_marker_table
from workflow_lib.atlas.matching import match_markers
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.atlas.sums import sum_calls
from workflow_lib.calls.cpgs import write_calls
from workflow_lib.calls.reader import read_call_file
from workflow_lib.estimators.adaptive import fit_adaptive
from workflow_lib.tables import Atlas, MarkerTable

READ_ATLASES = ("atlas.tsv", "unfit_blood_atlas.csv")


def cohorts():
    women, tissues = read_joined(DATA / "celfie/pregnancy.txt")
    found = {"pregnancy": (women, Atlas(tissues, tissues.names))}
    found["plasma"] = read_marker_table(DATA / "plasma/samples.tsv.gz"), donor_atlas("plasma")
    donors = donor_atlas("donors")
    return found | {name: (read_marker_table(DATA / f"donors/dilution_{name}.tsv.gz"), donors) for name in DILUTIONS}


def pregnancy(args):
    women, _ = read_joined(DATA / "celfie/pregnancy.txt")
    atlas = read_atlas(DATA / "celfie/tim_matrix.txt")

    def placenta(names):
        found = deconvolve(*match_markers(women.take_names(names), atlas), ["adaptive"], Settings())
        return found.proportions.query("cell_type == 'placenta'").set_index("sample")

    table = placenta(women.names)[["proportion", "lower", "upper"]]
    groups = [[name for name in women.names if name.startswith(prefix)] for prefix in ("nonpreg", "preg")]
    for column, batches in ("by_group", groups), ("alone", [[name] for name in women.names]):
        table[column] = pd.concat(map(placenta, batches))["proportion"]
    print(table.round(3).to_string())


def tumours(args):
    """Linearity and the lowest level told from 0.1% in each dilution series."""
    data, rows = cohorts(), {}

    def share(method, cohort, types):
        samples, atlas = data[cohort]
        values = estimate(method, samples, atlas, Settings()).values[0]
        return values[:, [atlas.cell_types.index(name) for name in types]].sum(axis=1), pd.Index(samples.names)

    for method in args.methods:
        row = rows[method] = {}
        for series, tumour in DILUTIONS.items():
            found, names = share(method, series, [tumour])
            percent = names.str.split("Tu").str[1].astype(float)
            row[f"{series}_r"] = np.corrcoef(percent, found)[0, 1]
            # The lowest level from which every level is above 0.1%, by a one-sided test at 5%.
            for level in sorted(set(percent) - {0.1}, reverse=True):
                if (
                    not mannwhitneyu(found[percent == level], found[percent == 0.1], alternative="greater").pvalue
                    < 0.05
                ):
                    break
                row[f"{series}_lowest"] = level
    print(pd.DataFrame(rows).T.round(3).to_string())


def healthy(args):
    """What the 93 controls' plasma is said to hold of tumour types."""
    controls, atlas = healthy_plasma(), donor_atlas("plasma")
    values = estimate("adaptive", controls, atlas, Settings()).values
    found, lower, _ = values[..., [atlas.cell_types.index(name) for name in TUMOURS]]
    print(f"Mean total {found.sum(axis=1).mean():.3f}; lower is above 0 in {lower.any(axis=1).sum()} people")


def real_reads(atlas):
    sums, paths = [], sorted(DATA.glob("reads/*_expected.bedGraph.gz"))
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            write_calls(Path(folder, "calls.parquet"), read_call_file(path, genome=None, notes={}), {})
            sums.append(sum_calls(Path(folder, "calls.parquet"), atlas.replicates.markers))
    meth, depth = np.swapaxes(sums, 0, 1)
    return MarkerTable.from_counts(atlas.replicates.markers, [path.name for path in paths], meth, depth), atlas


def verdicts(args):
    rng, cases = np.random.default_rng(args.seed), cohorts()
    cases |= {f"reads, {name}": real_reads(read_atlas(DATA / "reads" / name)) for name in READ_ATLASES}
    for name, (samples, atlas) in cases.items():
        shuffles = [atlas.take_markers(rng.permutation(samples.levels.shape[1])) for _ in range(args.draws)]
        for label, atlases in ("as given", [atlas]), ("shuffled", shuffles):
            qc = pd.concat([judge(samples, each) for each in atlases])
            print(f"{name}, {label}: fit {qc.fit.min():.2f}-{qc.fit.max():.2f}", qc.verdict.value_counts().to_dict())


def new_donors(levels, rng):
    return expit(logit(levels) + rng.normal(0, 0.3, levels.shape))


def many_types(args):
    """Samples of six types at depth 30, in an atlas of 100 types with 25 markers each; then the time to validate it."""
    rng, own = np.random.default_rng(args.seed), np.tile(np.eye(100, dtype=bool), 25)
    types = np.where(own, rng.uniform(0.02, 0.3, own.shape), rng.uniform(0.8, 0.98, own.shape))
    truth = rng.permuted(np.pad(rng.dirichlet(np.ones(6), 40), ((0, 0), (0, 94))), axis=1)
    depth = 1 + rng.poisson(29, (len(truth), own.shape[1]))
    for name, atlas, people in ("exact", types, types), ("of other donors", *new_donors(np.array([types] * 2), rng)):
        levels = rng.binomial(depth, truth @ people) / depth
        fit = fit_adaptive(levels, depth, atlas, None, range(100))
        plain = np.array([nnls(atlas.T, row)[0] for row in levels])
        absent = [
            1 - each[truth > 0].sum() / len(truth) for each in (fit.proportions[:, :-1], plain / plain.sum(1)[:, None])
        ]
        inside = ((fit.lower[:, :-1] <= truth) & (truth <= fit.upper[:, :-1]))[truth > 0].mean()
        print(f"Atlas {name}: absent types take {absent[0]:.1%} (NNLS {absent[1]:.1%}); coverage {inside:.0%}")
    markers = pd.DataFrame({"probe": [f"cg{n:08}" for n in range(own.shape[1])]})
    for replicates in (3, 5):
        labels = tuple(f"type{k}" for k in range(100)) * replicates
        table = MarkerTable(
            markers, tuple(map(str, range(len(labels)))), new_donors(np.tile(types, (replicates, 1)), rng)
        )
        with stopwatch() as cost:
            validate_atlas(Atlas(table, labels))
        print(f"Validating {replicates} donors of each type: {cost.cpu:.1f} CPU s")


def speed(args):
    rng = np.random.default_rng(args.seed)
    atlas, depth = rng.beta(0.5, 0.5, (25, 3000)), rng.poisson(30, (1000, 3000))
    levels = rng.binomial(depth, rng.dirichlet(np.ones(25), 1000) @ atlas) / depth
    published = None
    if args.celfie:
        with tempfile.TemporaryDirectory() as folder:
            published = run([sys.executable, args.celfie, DATA / "celfie/pregnancy.txt", folder, "15"]).cpu
        print(f"The published CelFiE script, 15 samples: {published:.1f} CPU s")
    for replicates in (1, 3):
        index = np.tile(np.arange(25), replicates)
        reference = rng.binomial(100, new_donors(atlas[index], rng)) / 100
        with stopwatch() as cost:
            fit_adaptive(levels, depth, reference, np.full(reference.shape, 100), index)
        ratio = f", {cost.cpu / published:.2f} of the script's" if published else ""
        print(f"1,000 samples x 3,000 markers x 25 types, {replicates} replicate(s) each: {cost.cpu:.1f} CPU s{ratio}")


def main():
    parts = {
        part.__name__: part
        for part in (panels, laboratory, purified, ablation, many_types, pregnancy, healthy, tumours, verdicts, speed)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=3, help="of donors in each scenario, or of shuffled atlases")
    parser.add_argument("--metdecode", nargs=2, type=Path, metavar=("PYTHON", "RUN_PY"), help="to run beside ours")
    parser.add_argument("--methods", nargs="+", default=[name for name in METHODS if name not in FRAGMENT_METHODS])
    parser.add_argument("--celfie", type=Path, help="the authors' celfie.py, to time against")
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
