"""The markers behind each estimate, and the levels that the estimates predict there."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.analysis.results import Results
from workflow_lib.report.cohort import Cohort
from workflow_lib.tables import EVIDENCE, Floats

MOST_PER_TYPE, LEAST_PER_TYPE = 30, 3
CELLS = 500_000  # samples x markers that the page holds, at 8 bytes each
LEAST_SCATTER = 0.01  # of controls that happen to agree


def telling_markers(results: Results) -> dict[str, NDArray[np.intp]]:
    """For each type, the markers where it lies furthest above or below every other type."""
    atlas = results.atlas
    levels, covered = atlas.pooled.levels, np.isfinite(results.samples.levels).any(axis=0)
    margin = np.zeros_like(levels)
    if len(levels) > 1:
        margin = np.fmax(_lead(levels), _lead(-levels))
    score = np.where(np.isfinite(margin), margin, -2) - 2 * ~covered
    return _best(results, score)


def markers_behind_calls(results: Results, healthy: pd.DataFrame) -> dict[str, NDArray[np.intp]]:
    """For each type, the markers where it lies furthest from the controls, given their scatter. Calls rest on these.

    `healthy` is markers x controls. No patient has a say in the choice, so it cannot flatter a call.
    """
    mean, scatter = healthy.mean(axis=1).to_numpy(), np.hypot(healthy.std(axis=1).to_numpy(), LEAST_SCATTER)
    return _best(results, np.nan_to_num(abs(results.atlas.pooled.levels - mean) / scatter))


def marker_names(markers: pd.DataFrame) -> NDArray[np.object_]:
    if "probe" in markers:
        return markers["probe"].to_numpy(object)
    return np.array([f"{row.chrom}:{row.start}-{row.end}" for row in markers.itertuples()], object)


def model_levels(cohort: Cohort, rows: NDArray[np.intp]) -> pd.DataFrame:
    """Types x markers: the levels that the headline method learned, or else the atlas's."""
    atlas = cohort.results.atlas
    levels = pd.DataFrame(atlas.pooled.levels[:, rows], list(atlas.cell_types))
    learned = cohort.results.details.get(cohort.headline, {}).get("levels")
    # Learned levels may be those of single CpGs, where the samples are counted by fragments.
    if learned is not None and (EVIDENCE in learned) == (EVIDENCE in atlas.pooled.markers):
        names = [name for name in cohort.shares if name in learned]
        levels = learned[names].iloc[rows].reset_index(drop=True).T.combine_first(levels)
    return levels.reindex(cohort.shares.columns)


def fitted_levels(cohort: Cohort, rows: NDArray[np.intp]) -> Floats:
    """Samples x markers. A share without levels, such as an unexplained one, is taken to look like the rest."""
    weights, levels = cohort.shares.fillna(0).to_numpy(), model_levels(cohort, rows).to_numpy()
    tumour = cohort.results.details.get(cohort.headline, {}).get("tumour_levels")
    if tumour is not None:
        weights = np.column_stack([weights, 1 - weights.sum(axis=1)])
        levels = np.vstack([levels, tumour["tumour"].iloc[rows]])
    total = weights @ np.isfinite(levels)
    return np.divide(weights @ np.nan_to_num(levels), total, out=np.full_like(total, np.nan), where=total > 0)


def _best(results: Results, score: np.ndarray) -> dict[str, NDArray[np.intp]]:
    """`score` is types x markers."""
    most = np.clip(CELLS // (len(results.samples.names) * len(score)), LEAST_PER_TYPE, MOST_PER_TYPE)
    best = np.argsort(-score, axis=1, kind="stable")[:, :most]
    chosen = {}
    for name, rows, scores in zip(results.atlas.cell_types, best, score, strict=True):
        # A small atlas runs out of a type's own markers, and the next best hardly differ.
        chosen[name] = rows[: max(int((scores[rows] > scores[rows[0]] / 4).sum()), LEAST_PER_TYPE)]
    return chosen


def _lead(levels: Floats) -> Floats:
    """How far each type lies above the highest of the others."""
    second, first = np.sort(np.nan_to_num(levels, nan=-np.inf), axis=0)[-2:]
    return levels - np.where(levels == first, second, first)
