"""The parts of adaptive.py that score it on real samples of known composition, and on mixtures of held-out donors."""

import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from donors import TUMOURS, donor_atlas, hold_out, rows_of, take_donors
from harness import DATA, run
from scipy.optimize import nnls

from workflow_lib.estimators import adaptive_absent, adaptive_donors, adaptive_fit
from workflow_lib.estimators.adaptive import fit_adaptive
from workflow_lib.tables import Atlas, MarkerTable

LOYFER_TYPES = "(CD4|CD8|NK|Monocytes|Granulocytes|Blood.B)"
ARRAY_READS = 1000  # for code that takes only counts
MIXTURES = 3  # of each kind in a draw. They share their donors, so more draws tell more than more mixtures do
WITHOUT = {
    "heavy tails": (adaptive_fit, "TAIL_FREEDOM", 1e6),
    "discount": (adaptive_fit, "INDEPENDENT_MARKERS", 1e9),
    "assay": (adaptive_fit, "ASSAY", 0),
    "donors' components": (adaptive_donors, "_components", lambda deviations, _: deviations[:0]),
    "weak markers": (adaptive_donors, "WEAK_MARKERS", 0),
    "middle levels": (adaptive_donors, "MIDDLE_LEVELS", 0),
    "alike markers": (adaptive_donors, "ALIKE_MARKERS", 0),
    "unowned markers": (adaptive_donors, "_unowned_markers", lambda _, background: 0 * background),
    "zeroing": (adaptive_absent, "PULL", 0),
}


class Case(NamedTuple):
    """The first five are the arguments of `fit_adaptive`."""

    levels: np.ndarray
    depth: np.ndarray | None
    ref_levels: np.ndarray
    ref_depth: np.ndarray | None
    type_index: np.ndarray
    truth: np.ndarray


def read(name):
    return pd.read_csv(DATA / f"{name}.tsv.gz", sep="\t", index_col=0)


def laboratory_case():
    samples, reference = read("mixtures/samples").T, read("mixtures/reference").T
    truth = read("mixtures/truth").loc[samples.index, reference.index]
    return Case(samples.to_numpy(), None, reference.to_numpy(), None, np.arange(len(reference)), truth.to_numpy())


def purified_donors():
    donors = read("purified/donors").T
    return donors, donors.index.to_series().str.rsplit("-", n=1).str[0]


def purified_case():
    samples, (donors, types) = read("purified/samples").T, purified_donors()
    truth = read("purified/truth").loc[samples.index]
    return Case(samples.to_numpy(), None, donors.to_numpy(), None, truth.columns.get_indexer(types), truth.to_numpy())


def donor_panels():
    def as_atlas(levels, types, depth):
        levels = levels.loc[types.index]
        markers, reads = pd.DataFrame({"probe": levels.columns}), depth * levels.notna().to_numpy(float)
        return Atlas(MarkerTable(markers, tuple(types.index), levels.to_numpy(), reads), tuple(types))

    both, (arrays, tissues) = donor_atlas("donors"), purified_donors()
    loyfer = pd.read_csv(DATA / "reads/unfit_blood_atlas.csv").iloc[:, 5:].T
    return {
        "blood and tumours": both,
        "blood": take_donors(both, rows_of(both, set(both.cell_types) - set(TUMOURS))),
        "294 regions": donor_atlas("plasma"),
        "Loyfer's blood": as_atlas(loyfer, loyfer.index.to_series().str.extract(LOYFER_TYPES)[0].dropna(), 150),
        "purified, mixed": as_atlas(arrays, tissues[tissues.duplicated(keep=False)], ARRAY_READS),
    }


def compositions(n_types, rng):
    """Some of no particular shape, and some like plasma, in which each type has about half of the one before."""
    halving = rng.permutation(0.1 + 12 / 2 ** np.arange(n_types))
    return np.vstack([rng.dirichlet(weights, MIXTURES) for weights in (np.full(n_types, 0.7), halving)])


def drawn_cases(panel, most, draws, rng):
    """Mixtures of one donor of each type, against an atlas of at `most` so many others, which may lack a type."""
    coverage = panel.replicates.depth.mean(axis=0)
    for depth, lacking, _ in itertools.product((20, 200), (0, 1), range(draws)):
        people, rest = hold_out(panel, panel.cell_types, rng)
        truth = pd.DataFrame(compositions(len(people), rng), columns=panel.cell_types)
        reads = rng.poisson(depth * coverage / coverage.mean(), (len(truth), len(coverage)))
        meth = rng.binomial(reads, (truth.to_numpy() @ people).clip(0, 1))
        samples = MarkerTable.from_counts(panel.replicates.markers, truth.index, meth, reads)
        kinds = rng.permutation(panel.cell_types)[lacking:]
        atlas = take_donors(rest, np.concatenate([rng.permutation(rows_of(rest, [kind]))[:most] for kind in kinds]))
        table, known = atlas.replicates, truth[list(atlas.cell_types)].to_numpy()
        yield Case(samples.levels, samples.depth, table.levels, table.depth, atlas.type_index, known)


def counts(levels, depth):
    depth = ARRAY_READS * np.isfinite(levels) if depth is None else depth
    return np.nan_to_num(levels) * depth, depth


def plain_nnls(case):
    """SciPy's, on the pooled atlas, so that the baseline owes nothing to the code that is scored."""
    member = np.eye(case.truth.shape[1])[:, case.type_index]
    meth, depth = (member @ part for part in counts(case.ref_levels, case.ref_depth))
    design = ((meth + 0.5) / (depth + 1)).T
    amounts = np.array([nnls(design[np.isfinite(row)], row[np.isfinite(row)])[0] for row in case.levels])
    return amounts / amounts.sum(axis=1, keepdims=True)


def score(cases):
    rows = []
    for case in cases:
        fit, plain, truth = fit_adaptive(*case[:5]), plain_nnls(case), case.truth
        found, lower, upper = (values[:, :-1] for values in (fit.proportions, fit.lower, fit.upper))
        near_limit = (fit.detection_limits < truth) & (truth < 1.5 * fit.detection_limits)
        rows.append(
            {"error": np.sqrt(np.mean((found - truth) ** 2)), "nnls": np.sqrt(np.mean((plain - truth) ** 2))}
            | {"coverage": np.mean((lower - 1e-4 <= truth) & (truth <= upper + 1e-4))}
            | {"width": np.mean(upper - lower), "limit": np.median(fit.detection_limits)}
            | {"near_limit": near_limit.sum(), "detected": (lower[near_limit] > 0).sum()}
        )
    mean = pd.DataFrame(rows).mean()
    mean["x_nnls"], mean["width"] = mean["error"] / mean["nnls"], mean["width"] / mean["error"]
    mean["detected"] /= mean["near_limit"] or np.nan
    return mean[["error", "x_nnls", "coverage", "width", "limit", "detected"]]


def panels(args):
    rng = np.random.default_rng(args.seed)
    rows = {
        (name, most): score(drawn_cases(panel, most, args.draws, rng))
        for (name, panel), most in itertools.product(donor_panels().items(), (30, 1))
    }
    print(pd.DataFrame(rows).T.rename_axis(["panel", "most donors"]).round(3).to_string())


def purified(args):
    print(score([purified_case()]).round(4).to_string())


def laboratory(args):
    case = laboratory_case()
    print(score([case]).round(4).to_string())
    for options in ([], ["--sum1"]) if args.metdecode else ():
        error = np.sqrt(np.mean((metdecode(case, args.metdecode, options) - case.truth) ** 2))
        print(f"MetDecode {' '.join(options)}: error {error:.4f}")


def metdecode(case, command, options):
    """It takes counts in regions, so each probe becomes a region with the same number of reads."""
    starts = 1000 * np.arange(case.levels.shape[1])
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("atlas.tsv", "samples.tsv", "out.csv")]
        for path, levels in zip(paths, (case.ref_levels, case.levels), strict=False):
            columns = {"CHROM": "chr1", "START": starts, "END": starts + 500}
            for n, (meth, depth) in enumerate(zip(*counts(levels, None), strict=True)):
                columns |= {f"s{n}_METH": meth.round().astype(int), f"s{n}_DEPTH": depth}
            pd.DataFrame(columns).to_csv(path, sep="\t", index=False)
        run([*command, *paths, *options])
        return pd.read_csv(paths[2], index_col=0).to_numpy() / 100


def ablation(args):
    """The error over NNLS's, without each term in turn."""
    rng, sources = np.random.default_rng(args.seed), donor_panels()
    cases = {name: list(drawn_cases(panel, 8, args.draws, rng)) for name, panel in sources.items()}
    cases |= {"purified": [purified_case()], "laboratory": [laboratory_case()]}

    def ratios():
        return {name: score(each)["x_nnls"] for name, each in cases.items()}

    rows = {"nothing": ratios()}
    for term, change in WITHOUT.items():
        with patch.object(*change):
            rows[term] = ratios()
    table = pd.DataFrame(rows).T
    print(table.assign(geometric_mean=np.exp(np.log(table).mean(axis=1))).round(3).to_string())
