"""UXM (Loyfer et al. 2023): non-negative least squares on the share of unmethylated fragments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workflow_lib.atlas.uxm_atlas import UxmAtlas
from workflow_lib.calls.fragments import Fragments
from workflow_lib.errors import InputError
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.tables import REGION, Floats


@dataclass(frozen=True, eq=False)
class UxmFit:
    proportions: Floats  # (n_types,); sums to 1
    n_markers: int  # that had a fragment to classify


def classify(fragments: Fragments, n_markers: int, min_cpgs: int) -> tuple[Floats, Floats, Floats]:
    """Each marker's unmethylated fragments, its methylated ones, and all that have `min_cpgs` calls or more."""
    # One stray CpG in `min_cpgs` is allowed. The published thresholds have three decimals, so 2 of 3 is mixed.
    level = fragments.methylated / fragments.called
    low, high = level < round(1 / min_cpgs, 3) + 0.001, level >= round(1 - 1 / min_cpgs, 3)
    count = fragments.count * (fragments.called >= min_cpgs)
    unmethylated, methylated, total = (np.bincount(fragments.marker, count * x, n_markers) for x in (low, high, 1.0))
    return unmethylated.astype(float), methylated.astype(float), total.astype(float)


def count_classes(sample: Fragments, atlas: UxmAtlas) -> tuple[Floats, Floats]:
    """Fragments in each marker's direction, and all that were classified. Both are 0 at incomplete markers."""
    unmethylated, methylated, total = classify(sample, len(atlas.markers), atlas.min_cpgs)
    if not total[atlas.complete].any():
        raise InputError(
            f"No fragment has {atlas.min_cpgs} CpGs called inside a marker. The sample needs more reads, or markers "
            "that are denser in CpGs; or use a method that sums counts."
        )
    hits = np.where(atlas.markers["direction"] == "U", unmethylated, methylated)
    return hits * atlas.complete, total * atlas.complete


def build_uxm_atlas(
    markers: pd.DataFrame, references: Sequence[Fragments], labels: Sequence[str], *, min_cpgs: int = 4
) -> UxmAtlas:
    """Pool the references' fragments by label. Each marker takes the direction that is rare in most cell types."""
    cell_types = tuple(dict.fromkeys(labels))
    counts = np.zeros((len(cell_types), 3, len(markers)))
    for reference, label in zip(references, labels, strict=True):
        counts[cell_types.index(label)] += classify(reference, len(markers), min_cpgs)
    if not counts[:, 2].all(axis=0).any():
        raise InputError(
            f"No marker has a fragment with {min_cpgs} CpGs in every cell type; "
            f"'{cell_types[(counts[:, 2] > 0).sum(axis=1).argmin()]}' has the fewest. "
            "Use deeper references, or markers that are denser in CpGs."
        )
    with np.errstate(invalid="ignore"):
        unmethylated, methylated = counts[:, 0] / counts[:, 2], counts[:, 1] / counts[:, 2]
    upward = np.median(methylated, axis=0) < np.median(unmethylated, axis=0)
    described = markers[REGION].reset_index(drop=True).assign(direction=np.where(upward, "M", "U"))
    return UxmAtlas(described, cell_types, np.where(upward, methylated, unmethylated), min_cpgs)


def fit_uxm(sample: Fragments, atlas: UxmAtlas) -> UxmFit:
    """Fit one sample, whose fragments were cut to `atlas.markers`."""
    hits, total = count_classes(sample, atlas)
    shares = np.nan_to_num(atlas.shares)
    if not (shares @ hits).any():
        raise InputError(f"None of {total.sum():,.0f} fragments has any cell type's pattern. More reads are needed.")
    # As published, both sides are multiplied by the number of fragments, so squared errors weigh by its square.
    design = shares * total
    fitted = solve_quadratic(design @ design.T, (design @ hits)[None], total=None)[0]
    return UxmFit(fitted / fitted.sum(), int(np.count_nonzero(total)))
