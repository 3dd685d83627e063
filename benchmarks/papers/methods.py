"""All the published methods together."""

import numpy as np
import pandas as pd

from benchmarks.harness import DATA
from benchmarks.papers.common import Rows, correlation, fit
from workflow_lib import api
from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.atlas.matching import match_markers
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.estimators import regression
from workflow_lib.estimators.emeth import fit_emeth

FITS = {"auto": "auto", "published": 1}
TUMOURS = ["BRCA", "COAD", "READ", "OV", "CESC", "CEAD"]


def blood_arrays(_: np.random.Generator, __: int) -> Rows:
    """Fifty whole-blood arrays: each method's estimates, and their distance from the median of the methods."""
    samples, atlas = match_markers(
        read_marker_table(DATA / "arrays/EpiDISH_LiuDataSub.tsv.gz"),
        read_atlas(DATA / "arrays/EpiDISH_centDHSbloodDMC.tsv.gz"),
    )
    reference = atlas.pooled.levels
    results = {
        # With fixed levels and no unknown, CelFiE does not depend on a depth that is the same everywhere.
        "celfie": fit("celfie", (samples.levels, np.ones_like(samples.levels)), reference),
        "emeth": fit_emeth(samples.levels, reference),
    } | {method: regression.fit_regression(method, samples.levels, None, reference) for method in regression.METHODS}
    middle = np.median([result.proportions for result in results.values()], axis=0)
    for method, result in results.items():
        for cell_type, mean in zip(atlas.cell_types, result.proportions.mean(axis=0), strict=True):
            yield "mean proportion", cell_type, method, mean
        yield "distance from the median", "mean", method, np.abs(result.proportions - middle).mean()
        yield "distance from the median", "largest", method, np.abs(result.proportions - middle).max()


def celfie_fits(_: np.random.Generator, __: int) -> Rows:
    """CelFiE under `auto` and as published with one unknown, on real plasma and on dilutions of real tumours."""
    for series, unknowns in FITS.items():
        settings = {"methods": "celfie", "unknowns": unknowns}
        placenta = _wide(api.deconvolve(DATA / "celfie/pregnancy.txt", **settings))["placenta"]
        pregnant = placenta.index.str.startswith("preg")
        yield "placenta", "not pregnant", series, placenta[~pregnant].mean()
        yield "placenta", "pregnant, least", series, placenta[pregnant].min()

        found = _with_donors("plasma/samples.tsv.gz", "plasma/donors.tsv.gz", settings)
        for group in ("Control", "Breast"):
            yield "all tumours", group, series, found.loc[found.index.str.startswith(group), TUMOURS].sum(axis=1).mean()

        for name, tumour in {"Br62": "BRCA", "Colo": "COAD+READ", "Ov79": "OV"}.items():
            found = _with_donors(f"donors/dilution_{name}.tsv.gz", "donors/donors.tsv.gz", settings)
            own = found[tumour.split("+")].sum(axis=1)
            added = [float(sample.split("Tu")[1]) / 100 for sample in found.index]
            yield "r with the dilution", tumour, series, correlation(added, own)
            yield "slope on the dilution", tumour, series, np.polyfit(added, own, 1)[0]


def _with_donors(samples: str, donors: str, settings: dict) -> pd.DataFrame:
    labels = {name: name.rsplit("-", 1)[0] for name in read_marker_table(DATA / donors).names}
    return _wide(api.deconvolve(DATA / samples, DATA / donors, cell_types=labels, **settings))


def _wide(results: api.Results) -> pd.DataFrame:
    return results.proportions.pivot(index="sample", columns="cell_type", values="proportion")


EXPERIMENTS = (blood_arrays, celfie_fits)
