"""Zhang et al. 2021."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.harness import DATA
from benchmarks.papers.common import Rows, correlation, rmse
from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.estimators.emeth import fit_emeth
from workflow_lib.estimators.regression import fit_regression
from workflow_lib.tables import Atlas, Floats

COMPARED = ("svr", "rls", "qp", "ls")
VARIANCES = (0.0005, 0.001, 0.00221, 0.004, 0.007, 0.01)  # the paper's text names the third and the fourth


def estimates(levels: Floats, reference: Floats, purity: Floats) -> dict[str, Floats]:
    return {
        "emeth": fit_emeth(levels, reference, purity=purity).proportions,
        "emeth, Laplace": fit_emeth(levels, reference, purity=purity, errors="laplace").proportions,
    } | {name: fit_regression(name, levels, None, reference).proportions * (1 - purity[:, None]) for name in COMPARED}


def table_1(rng: np.random.Generator, replicates: int) -> Rows:
    """EMeth, Table 1: noise of consistent CpGs by the ratio of variances. 100 tumours, 946 probes.

    The authors' simulation code also gives a tenth of the probes random levels that the reference does not know.
    The paper's text leaves that out, so two settings are run both ways.
    """
    probes = read_marker_table(DATA / "emeth/reference.tsv").levels
    settings = [*product(VARIANCES, (2, 10, 100), [0.0]), (0.00221, 2, 0.1), (0.00221, 100, 0.1)]
    for (variance, ratio, wrong), _ in product(settings, range(max(1, replicates // 10))):
        reference = rng.choice(probes, 946, replace=False, axis=1)
        levels = np.vstack([np.where(rng.random(946) < wrong, rng.random((7, 946)), reference), rng.random(946)])
        purity = rng.uniform(0, 0.1, 100)
        truth = rng.dirichlet(np.full(7, 6.0), 100) * (1 - purity[:, None])
        shares = np.column_stack([truth, purity])
        aberrant = rng.random((100, 946)) < rng.uniform(0.05, 0.15, (100, 1))
        spread = np.sqrt(variance * np.where(aberrant, ratio, 1) * (shares @ (levels * (1 - levels))))
        for method, proportions in estimates(rng.normal(shares @ levels, spread), reference, purity).items():
            measure = "RMSE, a tenth of probes wrong" if wrong else "RMSE"
            yield measure, f"{variance} x {ratio}", method, rmse(proportions, truth)


def donor_mixtures(rng: np.random.Generator, replicates: int) -> Rows:
    """EMeth, Figure 2: monocytes, neutrophils and CD4 T cells of donors who are not in the reference."""
    donors = read_marker_table(DATA / "donors/donors.tsv.gz")
    donors = donors.take_markers(np.flatnonzero((donors.depth > 0).all(axis=0)))
    by_type = {kind: [n for n in donors.names if n.startswith(kind)] for kind in ("monocyte", "neutrophil", "cd4tcell")}
    for _ in range(replicates):
        mixed = [str(rng.choice(names)) for names in by_type.values()]
        kept = {name: kind for kind, names in by_type.items() for name in names if name not in mixed}
        reference = Atlas(donors.take_names(list(kept)), tuple(kept.values())).pooled.levels
        truth = rng.dirichlet(np.full(3, 2.0), 68)
        levels = expit(rng.normal(logit(np.clip(truth @ donors.take_names(mixed).levels, 0.001, 0.999)), 0.5))
        for method, proportions in estimates(levels, reference, np.zeros(68)).items():
            for kind, found, true in zip(by_type, proportions.T, truth.T, strict=True):
                yield "r", kind, method, correlation(found, true)
                yield "RMSE", kind, method, rmse(found, true)


def emeth_example(_: np.random.Generator, __: int) -> Rows:
    """EMeth: the R package's example, against the package's stored output."""
    tables = {path.stem: pd.read_csv(path, sep="\t", index_col=0).to_numpy() for path in (DATA / "emeth").glob("*.tsv")}
    truth = tables["true_proportions"]
    runs = {"normal_cv": {}, "laplace_cv": {"errors": "laplace"}, "normal_no_penalty": {"penalty": 0}}
    for name, options in runs.items():
        result = fit_emeth(tables["samples"].T, tables["reference"].T, purity=tables["purity"][:, 0], **options)
        yield "RMSE", name, "ours", rmse(result.proportions, truth)
        yield "RMSE", name, "R", rmse(tables[f"r_{name}"], truth)
        yield "mean difference from R", name, "ours", np.abs(result.proportions - tables[f"r_{name}"]).mean()
        yield "r of tumour levels", name, "ours", correlation(result.tumour_levels, tables["true_tumour_levels"])


EXPERIMENTS = (table_1, donor_mixtures, emeth_example)
