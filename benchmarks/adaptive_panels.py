"""The parts of adaptive.py that score it on real samples of known composition, and on mixtures of held-out donors."""

import importlib
import itertools
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from harness import DATA, run

from workflow_lib.estimators import adaptive_absent, adaptive_donors, adaptive_fit
from workflow_lib.estimators.adaptive import fit_adaptive

sys.path.append(str(DATA.parent / "bench"))
mixtures = importlib.import_module("donor_mixtures")

LOYFER_TYPES = "(CD4|CD8|NK|Monocytes|Granulocytes|Blood.B)"
ARRAY_READS = 1000  # for code that takes only counts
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
    """Each panel's donors and their types."""

    def as_counts(levels, depth):
        return mixtures.Counts(levels.fillna(0) * depth, levels.notna() * depth)

    _, donors, types = mixtures.read_donors(DATA / "donors/donors.tsv.gz")
    loyfer = pd.read_csv(DATA / "reads/unfit_blood_atlas.csv").iloc[:, 5:].T
    arrays, tissues = purified_donors()
    return {
        "blood and tumours": (donors, types),
        "blood": (donors, types[types.isin(mixtures.BLOOD)]),
        "294 regions": (mixtures.read_donors(DATA / "plasma/donors.tsv.gz")[1], types),
        "Loyfer's blood": (as_counts(loyfer, 150), loyfer.index.to_series().str.extract(LOYFER_TYPES)[0].dropna()),
        "purified, mixed": (as_counts(arrays, ARRAY_READS), tissues[tissues.duplicated(keep=False)]),
    }


def drawn_cases(donors, types, most, draws, rng):
    """The atlas keeps at `most` so many donors of a type. A draw's mixtures share their donors, so a few suffice."""
    for depth, drop_type, _ in itertools.product((20, 200), (False, True), range(draws)):
        samples, kept, truth = mixtures.draw(donors, types, depth, drop_type, rng)
        kept = kept.sample(frac=1, random_state=rng).groupby(kept).head(most)
        meth, reads = samples.meth.to_numpy(float)[::4], samples.depth.to_numpy(float)[::4]
        ref_meth, ref_reads = (part.loc[kept.index].to_numpy(float) for part in (donors.meth, donors.depth))
        with np.errstate(invalid="ignore"):
            levels, ref_levels = meth / reads, ref_meth / ref_reads
        yield Case(levels, reads, ref_levels, ref_reads, truth.columns.get_indexer(kept), truth.to_numpy()[::4])


def counts(levels, depth):
    depth = ARRAY_READS * np.isfinite(levels) if depth is None else depth
    return np.nan_to_num(levels) * depth, depth


def score(cases):
    rows = []
    for case in cases:
        fit, truth = fit_adaptive(*case[:5]), case.truth
        member = np.eye(truth.shape[1])[:, case.type_index]
        plain = mixtures.fit_nnls(*counts(*case[:2]), *(member @ part for part in counts(*case[2:4])))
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
        (name, most): score(drawn_cases(*panel, most, args.draws, rng))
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
    cases = {name: list(drawn_cases(*panel, 8, args.draws, rng)) for name, panel in sources.items()}
    cases |= {"purified": [purified_case()], "laboratory": [laboratory_case()]}

    def ratios():
        return {name: score(each)["x_nnls"] for name, each in cases.items()}

    rows = {"nothing": ratios()}
    for term, change in WITHOUT.items():
        with patch.object(*change):
            rows[term] = ratios()
    table = pd.DataFrame(rows).T
    print(table.assign(geometric_mean=np.exp(np.log(table).mean(axis=1))).round(3).to_string())
