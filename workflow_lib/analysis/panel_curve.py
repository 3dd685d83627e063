"""How accurate panels of several sizes would be, on mixtures of donors that took no part in their design."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.analysis.panel import PanelGoal, Rows
from workflow_lib.analysis.validate import TOLERANCE, atlas_donors, donor_folds
from workflow_lib.atlas.redundancy import redundancy
from workflow_lib.estimators.adaptive import fit_adaptive
from workflow_lib.estimators.adaptive_donors import Donors, learn_donors
from workflow_lib.tables import Floats

SIZES = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)  # times the budget
FOLDS, MIXTURES = 3, 60  # the mixtures are shared out among the folds


@dataclass(frozen=True, eq=False)
class Accuracy:
    """Root mean square errors of the default method's proportions. NaN where a panel has too few markers."""

    designed: Floats  # (n_sizes, n_types)
    top: Floats  # likewise, for each type's top markers
    held_out: NDArray[np.bool_]  # (n_types,); the other types have one donor, and further ones were simulated


def curve_sizes(budget: int, whole: int) -> list[int]:
    """Around the budget, up to the size of the whole atlas."""
    return sorted({min(round(budget * factor), whole) for factor in SIZES})


def panel_accuracy(goal: PanelGoal, panels: Mapping[int, Rows], seed: int = 0) -> Accuracy:
    """`panels` are by size. They come from all donors, so they are used only where none can be held out."""
    levels, depth, type_index = atlas_donors(goal.atlas)
    counts, rng = np.bincount(type_index), np.random.default_rng(seed)
    folds = list(islice(donor_folds(type_index, counts), FOLDS)) or [np.empty(0, np.intp)]
    squares = np.full((len(folds), 2, len(panels), len(counts)), np.nan)
    for fold, held in zip(squares, folds, strict=True):
        kept = np.setdiff1d(np.arange(len(levels)), held)
        # A marker that only the held-out donors cover now tells no type from another.
        bare = ~(depth[kept] > 0).any(axis=0)
        known, reads = np.where(bare, 0.5, levels[kept]), np.where(bare, 1e-3, depth[kept])
        donors = learn_donors(known, reads, type_index[kept], unknown=False)
        truth = goal.mixtures(MIXTURES // len(folds), rng)
        mixed = np.array(list(_mixed(truth, donors, levels[held], type_index[held], rng)))
        noise, seen = _counting_errors(mixed, goal.reads, rng)
        for errors, (size, panel) in zip(fold.swapaxes(0, 1), panels.items(), strict=True):
            rivals = goal.choose(donors, size, seed) if len(held) else panel, goal.top_markers(donors, size)
            for error, rows in zip(errors, rivals, strict=True):
                if len(rows) > len(counts) and len(set(type_index[kept][reads[:, rows].any(axis=1)])) == len(counts):
                    shared = redundancy(goal.atlas.replicates.markers.iloc[rows])
                    # Markers that overlap share their reads, so their errors do not average out.
                    found = (mixed[:, rows] + noise[:, rows] * np.sqrt(shared)).clip(0, 1)
                    counted = None if np.isinf(depth).any() else reads[:, rows]
                    fit = fit_adaptive(
                        found,
                        seen[:, rows],
                        known[:, rows],
                        counted,
                        type_index[kept],
                        redundancy=shared,
                        tolerance=TOLERANCE,
                    )
                    error[:] = np.nanmean((fit.proportions[:, : len(counts)] - truth) ** 2, axis=0)
    designed, top = np.sqrt(squares.mean(axis=0))
    return Accuracy(designed, top, counts > 1)


def _mixed(truth: Floats, donors: Donors, held: Floats, held_types: Rows, rng: np.random.Generator) -> Iterator[Floats]:
    """Each mixture's levels. A type with no held-out donor gets a new one each time, as `adaptive` models them."""
    owned = donors.owners == np.arange(donors.n_types)[:, None]
    for shares in truth:
        levels = donors.levels + rng.normal(0, np.sqrt(donors.variance + np.minimum(donors.sampling, donors.variance)))
        levels = (levels + owned * rng.normal(size=owned.shape[1]) @ donors.directions).clip(0, 1)
        levels[held_types] = held
        yield shares @ levels


def _counting_errors(levels: Floats, reads: Floats, rng: np.random.Generator) -> tuple[Floats, NDArray[np.integer]]:
    """And the depth. All panels get the same reads, so that chance does not decide between them."""
    depth = rng.poisson(reads, levels.shape) * np.isfinite(levels)
    return rng.binomial(depth, np.nan_to_num(levels).clip(0, 1)) / np.where(depth, depth, np.nan) - levels, depth


def curve_table(goal: PanelGoal, panels: Mapping[int, Rows], accuracy: Accuracy) -> pd.DataFrame:
    """A row per size, with the error over the types that matter."""
    sizes = [(budget, goal.footprint.bases_of(rows), len(rows)) for budget, rows in panels.items()]
    table = pd.DataFrame(sizes, columns=["budget", "bases", "markers"])
    for name, errors in ("error", accuracy.designed), ("error_of_top_markers", accuracy.top):
        table[name] = np.sqrt((errors[:, goal.matters] ** 2).mean(axis=1)).round(6)
    return table
