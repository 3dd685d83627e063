"""Which cell type each marker stands for, and how many a type has lost."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from workflow_lib.tables import Atlas, Floats

log = logging.getLogger(__name__)

DISTINCT_LEVEL = 0.2
LARGE_LOSS = 0.25
SHARED_CLAIM = 0.8  # of the furthest type's departure from the median


def median_levels(levels: Floats) -> Floats:
    """As np.nanmedian over rows, which is many times slower and warns of empty columns."""
    ordered, known, columns = np.sort(levels, axis=0), np.isfinite(levels).sum(axis=0), np.arange(levels.shape[1])
    return (ordered[np.maximum(known - 1, 0) // 2, columns] + ordered[known // 2, columns]) / 2


def own_markers(levels: Floats) -> NDArray[np.bool_]:
    """For each type and marker, whether the type is the furthest from the median there, and distinctly so.

    Of two types, both are. Either then has only half of their difference.
    """
    departure = np.nan_to_num(abs(levels - median_levels(levels))) * (2 if len(levels) == 2 else 1)
    return (departure >= DISTINCT_LEVEL) & (departure >= departure.max(axis=0) - 1e-9)


def claimed_markers(levels: Floats) -> NDArray[np.bool_]:
    """For each type and marker, whether it could have been chosen for that type, however weak it is.

    Relatives often stand out together, and then the marker serves each of them. And a type with few strong markers
    has its best ones where another type stands out more.
    """
    departure = np.nan_to_num(abs(levels - median_levels(levels)))
    among_best = np.quantile(departure, 1 - 1 / len(levels), axis=1, keepdims=True)
    return (departure >= SHARED_CLAIM * departure.max(axis=0)) | (departure > np.maximum(among_best, DISTINCT_LEVEL))


def with_losses(atlas: Atlas, lost: Mapping[str, int], kept: Mapping[str, int], cause: str) -> Atlas:
    """Record, and log, how many of its own markers each type has lost."""
    shares = {name: count / (count + kept.get(name, 0)) for name, count in lost.items() if count}
    if shares:
        worst_first = sorted(shares, key=lambda name: -shares[name])
        losses = ", ".join(f"{name} {lost[name]} of {lost[name] + kept.get(name, 0)}" for name in worst_first)
        level = logging.WARNING if max(shares.values()) >= LARGE_LOSS else logging.INFO
        log.log(level, "Markers left out because %s: %s.", cause, losses)
    return replace(atlas, lost=Counter(atlas.lost) + Counter(lost))


def count_own(atlas: Atlas, rows: NDArray[np.intp] | slice = slice(None)) -> dict[str, int]:
    """Each type's own markers, among `rows`."""
    return dict(zip(atlas.cell_types, own_markers(atlas.pooled.levels[:, rows]).sum(axis=1).tolist(), strict=True))


def separating_markers(levels: Floats) -> NDArray[np.bool_]:
    """For each type, the markers that tell it from the type that is most like it."""
    majority = np.nan_to_num(median_levels(levels))
    filled = np.where(np.isnan(levels), majority, levels)
    products = filled @ filled.T
    nearest = (np.diag(products) - 2 * products + np.diag(np.full(len(levels), np.inf))).argmin(axis=1)
    return abs(levels - levels[nearest]) >= DISTINCT_LEVEL
