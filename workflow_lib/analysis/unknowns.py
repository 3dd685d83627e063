"""What each learned unknown resembles, as in Figure 6 of Caggiano et al. 2021."""

import numpy as np
import pandas as pd

from workflow_lib.analysis.results import Results
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.io.names import is_unknown
from workflow_lib.tables import Floats

BLEND_EXPLAINS = 0.75  # of the variance across markers
COLUMNS = ["method", "unknown", "cell_type", "correlation", "blend_weight", "blend_explains", "is_blend"]


def profiles(results: Results, method: str) -> pd.DataFrame | None:
    """Markers x (the atlas's types, then the method's learned unknowns), or None if it learned none."""
    learned = results.details.get(method, {}).get("levels", pd.DataFrame())
    names = [name for name in learned if is_unknown(name) and name not in results.atlas.cell_types]
    if not names:
        return None
    known = pd.DataFrame(results.atlas.pooled.levels.T, columns=list(results.atlas.cell_types))
    # Where no sample has reads, an unknown keeps its random start.
    covered = np.isfinite(results.samples.levels).any(axis=0)
    table = known.assign(**{name: learned[name].to_numpy() for name in names})[covered].dropna()
    return table if len(table) > known.shape[1] and table.std().gt(0).all() else None


def resemblance(results: Results) -> pd.DataFrame:
    """A row per unknown and known type, the most similar first."""
    known, tables = list(results.atlas.cell_types), []
    for method in results.details:
        if (levels := profiles(results, method)) is None:
            continue
        reference = levels[known].to_numpy().T
        for name in levels.columns[len(known) :]:
            unknown = levels[name].to_numpy()
            weights, explained = best_blend(reference, unknown)
            table = {"method": method, "unknown": name, "cell_type": known}
            table |= {"correlation": np.corrcoef(unknown, reference)[0, 1:], "blend_weight": weights}
            table |= {"blend_explains": explained, "is_blend": explained >= BLEND_EXPLAINS}
            tables.append(pd.DataFrame(table).sort_values("correlation", ascending=False))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def best_blend(reference: Floats, unknown: Floats) -> tuple[Floats, float]:
    """The mixture of the known types nearest to an unknown, and the share of its variance that this explains."""
    weights = solve_quadratic(reference @ reference.T, (reference @ unknown)[None])[0]
    # An even blend can be nearly flat, so it is measured against the spread between types if that is larger.
    variance = max(unknown.var(), reference.var(axis=0).mean(), 1e-12)
    return weights, max(1 - np.mean((unknown - weights @ reference) ** 2) / variance, 0)


def cluster(levels: pd.DataFrame) -> Floats:
    """SciPy's linkage of the columns: average linkage on 1 - Pearson's r."""
    from scipy.cluster.hierarchy import linkage

    return linkage(levels.to_numpy().T, method="average", metric="correlation")
