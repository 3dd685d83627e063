"""The adaptive estimator and the verdict, on held-out donors and on real samples."""

import argparse
import importlib
import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, run, stopwatch
from scipy.special import expit, logit
from scipy.stats import mannwhitneyu

from workflow_lib.analysis.deconvolution import deconvolve, estimate
from workflow_lib.analysis.methods import FRAGMENT_METHODS, METHODS, Settings
from workflow_lib.analysis.verdict import judge
from workflow_lib.atlas.marker_tables import read_joined, read_marker_table
from workflow_lib.atlas.matching import match_markers
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.atlas.sums import sum_calls
from workflow_lib.calls.cpgs import write_calls
from workflow_lib.calls.reader import read_call_file
from workflow_lib.estimators.adaptive import fit_adaptive
from workflow_lib.tables import Atlas, MarkerTable

sys.path.append(str(DATA.parent / "bench"))
mixtures = importlib.import_module("donor_mixtures")

TUMOURS = ["BRCA", "COAD", "OV", "CESC"]
DILUTIONS = {"Br62": "BRCA", "Colo": "COAD", "Ov79": "OV"}
READ_ATLASES = ("atlas.tsv", "unfit_blood_atlas.csv")
LOYFER_TYPES = "(CD4|CD8|NK|Monocytes|Granulocytes|Blood.B)"
# A hard test: one tissue stands in for a donor of its relative, at markers chosen to tell the two apart.
CELFIE_RELATIVES = (
    "monocyte|macrophage|dendritic neutrophil|eosinophil heart|skeletal adipose|mammary lung|small_intestine "
    "erythroblast|megakaryocyte"
)
MOSS_RELATIVES = "Mono|Neutro B-cells|NK CD4|CD8 Adipo|atrium acinar|duct Colon|GI Bladder|Prostate larynx|cervix"


def as_counts(levels, depth, names):
    depth = np.where(np.isfinite(levels), depth, 0)
    return mixtures.Counts(pd.DataFrame(np.nan_to_num(levels) * depth, names), pd.DataFrame(depth, names))


def relatives(names, patterns):
    return pd.Series({n: p for n in names for p in patterns.split() if any(word in n for word in p.split("|"))})


def simulated_donors(levels, depth, rng):
    """Two donors of each type: noise and shifts on the logit scale, and a few percent of other types."""
    levels, (n_types, n_markers) = np.nan_to_num(levels, nan=0.5).clip(0.01, 0.99), levels.shape
    base, depth = np.tile(levels, (2, 1)), np.tile(np.broadcast_to(depth, levels.shape), (2, 1)).astype(int)
    each = (2 * n_types, 1)
    noise = 0.35 * rng.lognormal(0, 0.4, n_markers) * rng.lognormal(0, 0.3, each) * rng.standard_t(5, base.shape)
    donors = expit(logit(base) * rng.lognormal(0, 0.1, each) + rng.normal(0, 0.15, each) + noise)
    impurity = rng.beta(1, 20, each)
    donors = (1 - impurity) * donors + impurity * rng.dirichlet(np.full(n_types, 0.3), 2 * n_types) @ levels
    counts = mixtures.Counts(pd.DataFrame(rng.binomial(depth, donors)), pd.DataFrame(depth))
    return counts, pd.Series(np.tile(np.arange(n_types), 2))


def donor_panels(moss, rng):
    """Name, donors, their types, and whether the reference keeps just one of each."""
    _, donors, types = mixtures.read_donors(DATA / "donors/donors.tsv.gz")
    _, small, _ = mixtures.read_donors(DATA / "plasma/donors.tsv.gz")
    loyfer = pd.read_csv(DATA / "reads/unfit_blood_atlas.csv").iloc[:, 5:].T
    loyfer_types = loyfer.index.to_series().str.extract(LOYFER_TYPES)[0].dropna()
    real = {
        "blood and tumours": (donors, types),
        "blood": (donors, types[types.isin(mixtures.BLOOD)]),
        "294 regions": (small, types),
        "Loyfer blood": (as_counts(loyfer.to_numpy(), 150, loyfer.index), loyfer_types),
    }
    for (name, panel), single in itertools.product(real.items(), (False, True)):
        yield name, *panel, single
    tim = read_marker_table(DATA / "celfie/tim_matrix.txt")
    tissues = [("CelFiE", tim.levels, tim.depth, tim.names, CELFIE_RELATIVES)]
    if moss:
        table = pd.read_csv(moss, index_col=0).drop_duplicates().dropna().iloc[::4].T
        tissues.append(("Moss", table.to_numpy(), 300, table.index, MOSS_RELATIVES))
    for name, levels, depth, names, patterns in tissues:
        yield f"{name}, simulated donors", *simulated_donors(levels, depth, rng), True
        yield f"{name}, relatives as donors", as_counts(levels, depth, names), relatives(names, patterns), True


def panels(args):
    rng, rows = np.random.default_rng(args.seed), []
    for name, donors, types, single in donor_panels(args.moss, rng):
        for depth, drop_type, _ in itertools.product((20, 200), (False, True), range(args.draws)):
            samples, kept, truth = mixtures.draw(donors, types, depth, drop_type, rng)
            kept = kept.groupby(kept).sample(1, random_state=rng) if single else kept
            meth, reads = samples.meth.to_numpy(float), samples.depth.to_numpy(float)
            ref_meth, ref_reads = (part.loc[kept.index].to_numpy(float) for part in (donors.meth, donors.depth))
            index, truth = truth.columns.get_indexer(kept), truth.to_numpy()
            member = np.eye(truth.shape[1])[:, index]
            with np.errstate(invalid="ignore"):
                fit = fit_adaptive(meth / reads, reads, ref_meth / ref_reads, ref_reads, index)
            pooled = meth, reads, member @ ref_meth, member @ ref_reads
            found = {"error": fit.proportions[:, :-1], "nnls": mixtures.fit_nnls(*pooled)}
            found["celfie"] = mixtures.fit_celfie(*pooled)
            lower, upper = fit.lower[:, :-1], fit.upper[:, :-1]
            near_limit = (fit.detection_limits < truth) & (truth < 1.5 * fit.detection_limits)
            rows.append(
                {"panel": name, "one_replicate": single}
                | {method: np.sqrt(np.mean((values - truth) ** 2)) for method, values in found.items()}
                | {"coverage": np.mean((lower - 1e-4 <= truth) & (truth <= upper + 1e-4))}
                | {"width": np.mean(upper - lower), "limit": np.median(fit.detection_limits)}
                | {"near_limit": near_limit.sum(), "detected": (lower[near_limit] > 0).sum()}
            )
    table = pd.DataFrame(rows).groupby(["panel", "one_replicate"], sort=False).mean()
    ratios = {"x_nnls": "error / nnls", "x_celfie": "error / celfie", "width": "width / error"}
    table = table.assign(**{name: table.eval(ratio) for name, ratio in ratios.items()})
    table["detected"] /= table["near_limit"]
    print(table[["error", "x_nnls", "x_celfie", "coverage", "width", "limit", "detected"]].round(3).to_string())


def donor_atlas(folder):
    path = DATA / folder / "donors.tsv.gz"
    return read_atlas(path, mixtures.read_donors(path)[2].to_dict())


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
    """Linearity and the lowest level told from 0.1% in each dilution series, and the AUC in plasma."""
    data, rows = cohorts(), {}

    def share(method, cohort, types):
        samples, atlas = data[cohort]
        values = estimate(method, samples, atlas, Settings()).values[0]
        return values[:, [atlas.cell_types.index(name) for name in types]].sum(axis=1), pd.Index(samples.names)

    for method in args.methods:
        found, names = share(method, "plasma", TUMOURS)
        cancer, control = found[~names.str.startswith("Control")], found[names.str.startswith("Control")]
        row = rows[method] = {"plasma_auc": mannwhitneyu(cancer, control).statistic / len(cancer) / len(control)}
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
        reference = rng.binomial(100, atlas[index]) / 100
        with stopwatch() as cost:
            fit_adaptive(levels, depth, reference, np.full(reference.shape, 100), index)
        ratio = f", {cost.cpu / published:.2f} of the script's" if published else ""
        print(f"1,000 samples x 3,000 markers x 25 types, {replicates} replicate(s) each: {cost.cpu:.1f} CPU s{ratio}")


def main():
    parts = {part.__name__: part for part in (panels, pregnancy, tumours, verdicts, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=3, help="of donors in each scenario, or of shuffled atlases")
    parser.add_argument("--moss", type=Path, help="meth_atlas's reference_atlas.csv, for two more panels")
    parser.add_argument("--methods", nargs="+", default=[name for name in METHODS if name not in FRAGMENT_METHODS])
    parser.add_argument("--celfie", type=Path, help="the authors' celfie.py, to time against")
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
