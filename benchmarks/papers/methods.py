"""All the published methods together."""

import numpy as np

from benchmarks.harness import DATA
from benchmarks.papers.common import Rows, fit
from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.atlas.matching import match_markers
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.estimators import regression
from workflow_lib.estimators.emeth import fit_emeth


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


EXPERIMENTS = (blood_arrays,)
