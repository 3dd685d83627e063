"""What an atlas can and cannot see, known before anything is sequenced."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.analysis.groups import group_members
from workflow_lib.errors import InputError, suggest
from workflow_lib.estimators.adaptive import fit_adaptive
from workflow_lib.estimators.adaptive_replicates import pool_donors
from workflow_lib.tables import Atlas, Floats, ShownAsTable

DISTINCT_LEVEL, FEW_MARKERS = 0.2, 10
CONFUSED = 0.1  # the share of a held-out replicate that is given to one other type
MAX_TYPES, MAX_FOLDS = 100, 5
MIXTURES_PER_FOLD, TYPES_PER_MIXTURE = 60, 12
MAX_PURE_FITS = 150  # a large atlas gets fewer folds
TOLERANCE = 0.002  # in a proportion, which is ample for errors of a few percent
TARGETS = {"depth_for_1_percent": 0.01, "depth_for_0.1_percent": 0.001}
MAX_DEPTH = 1e7  # a need beyond this is given as infinite
Z_DETECTION = 3.29  # standard errors, for 5% false alarms and 5% misses


@dataclass(frozen=True, eq=False, repr=False)
class Validation(ShownAsTable):
    """A value that needs donors which the atlas lacks is NaN."""

    types: pd.DataFrame  # cell_type (then each group) replicates recovered error coverage false_signal, and TARGETS
    confusion: pd.DataFrame  # cell_type estimated_as proportion, for the types that have replicates
    confusable: pd.DataFrame  # as from `confusable_types`, and the pairs whose held-out replicates are confused
    planning: pd.DataFrame | None = None  # with controls: cell_type depth detection_limit

    def to_frame(self) -> pd.DataFrame:
        return self.types


def validate_atlas(
    atlas: Atlas,
    cell_groups: Mapping[str, Sequence[str]] | None = None,
    background: Sequence[str] = (),
    seed: int = 0,
) -> Validation:
    """Deconvolve replicates that are held out of the atlas, alone and mixed, and work out the depth for rare types.

    `background` names the types that make up most of a sample, for the depths; by default all do, equally.
    """
    names, n_types = [*atlas.cell_types, *(cell_groups or {})], len(atlas.cell_types)
    if not 2 <= n_types <= MAX_TYPES:
        raise InputError(
            f"The atlas has {n_types} cell type(s), but validating needs from 2 to {MAX_TYPES}. "
            "If its columns are replicates, give each one's cell type."
        )
    for name in background:
        if name not in names:
            raise InputError(f"The background holds '{name}', which the atlas lacks. {suggest(name, names)}")
    sums = np.vstack([np.eye(n_types), group_members(atlas, cell_groups or {})])
    bulk = sums[np.isin(names, list(background))].max(axis=0) if background else np.ones(n_types)
    donors = atlas_donors(atlas)
    counts = np.bincount(donors[2], minlength=n_types)
    scores, confusion = _held_out(*donors, counts, sums, np.random.default_rng(seed))
    depths = _depths_needed(atlas, sums, bulk)
    replicates = np.bincount(atlas.type_index[np.isfinite(atlas.replicates.levels).any(axis=1)], minlength=n_types)
    types = pd.DataFrame({"cell_type": names, "replicates": (sums @ replicates).astype(int), **scores, **depths})

    keys = pd.MultiIndex.from_product([atlas.cell_types, [*atlas.cell_types, "unknown1"]])
    table = pd.Series(confusion.ravel(), keys, name="proportion").dropna().rename_axis(["cell_type", "estimated_as"])
    return Validation(types, table.reset_index(), confusable_types(atlas, confusion))


def confusable_types(atlas: Atlas, confusion: Floats | None = None) -> pd.DataFrame:
    """The pairs of types that the atlas hardly tells apart, worst first; no rows if there is none.

    Columns: cell_type, other, distinct_markers, reason (in words). `confusion[i, j]`, if given, is the share of
    type i's held-out replicates that was estimated as type j.
    """
    names, levels, rows = atlas.cell_types, atlas.pooled.levels, []
    for first, name in enumerate(names):
        counts = (abs(levels[first + 1 :] - levels[first]) >= DISTINCT_LEVEL).sum(axis=1)
        for second, distinct in enumerate(counts, first + 1):
            reasons = [
                f"held-out {names[i]} is estimated as {confusion[i, j]:.0%} {names[j]}"
                for i, j in ((first, second), (second, first))
                if confusion is not None and confusion[i, j] >= CONFUSED
            ]
            if distinct < FEW_MARKERS:
                reasons.append(f"they differ by {DISTINCT_LEVEL} or more at only {distinct} markers")
            if reasons:
                rows.append((name, names[second], distinct, "; ".join(reasons)))
    pairs = pd.DataFrame(rows, columns=["cell_type", "other", "distinct_markers", "reason"])
    return pairs.sort_values("distinct_markers", kind="stable", ignore_index=True)


def atlas_donors(atlas: Atlas) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Levels, depth and type of each donor. A replicate is too easy to fit beside another of its donor."""
    table = atlas.replicates
    depth = np.where(np.isnan(table.levels), 0, np.inf if table.depth is None else table.depth)
    rows, names = depth.any(axis=1), None if atlas.donors is None else np.array(atlas.donors)
    return pool_donors(table.levels[rows], depth[rows], atlas.type_index[rows], None if names is None else names[rows])


def donor_folds(type_index: NDArray[np.intp], counts: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """The donors to hold out together: one of each type that has another to stand for it."""
    rows = [np.flatnonzero(type_index == k) for k in np.flatnonzero(counts > 1)]
    for fold in range(min(counts.max(), MAX_FOLDS, MAX_PURE_FITS // len(rows)) if rows else 0):
        yield np.array([own[fold % len(own)] for own in rows])


def _held_out(
    levels: Floats,
    depth: Floats,
    type_index: NDArray[np.intp],
    counts: NDArray[np.intp],
    sums: Floats,
    rng: np.random.Generator,
) -> tuple[dict[str, Floats], Floats]:
    """The scores of each row of `sums`, and the confusion (n_types, n_types + 1)."""
    n_types, tested = len(counts), counts > 1
    confusion = np.full((n_types, n_types + 1), np.nan)
    scores = {name: np.full(len(sums), np.nan) for name in ("recovered", "error", "coverage", "false_signal")}
    pure, found, truths = [], [], []
    for held in donor_folds(type_index, counts):
        kept = np.setdiff1d(np.arange(len(levels)), held)
        present = np.arange(len(held)) < min((len(held) + 1) // 2, TYPES_PER_MIXTURE)
        # Half of the types or more are left out of each mixture, to see what is reported of a type that is not there.
        shares = rng.exponential(size=(MIXTURES_PER_FOLD, len(held)))
        shares *= rng.permuted(np.tile(present, (MIXTURES_PER_FOLD, 1)), axis=1)
        shares = np.vstack([np.eye(len(held)), shares / shares.sum(axis=1, keepdims=True)])
        mixed = shares @ np.nan_to_num(levels[held])
        mixed[shares @ np.isnan(levels[held]) > 0] = np.nan
        reference = levels[kept], None if np.isinf(depth).any() else depth[kept], type_index[kept]
        fit = fit_adaptive(mixed, None, *reference, groups=sums, tolerance=TOLERANCE)
        pure.append(fit.proportions[: len(held)])
        found.append(np.stack([fit.group_proportions, fit.group_lower, fit.group_upper])[:, len(held) :])
        truths.append(shares[len(held) :] @ sums[:, tested].T)
    if not pure:
        return scores, confusion

    # A type with fewer donors than there are folds repeats them, which must not count twice.
    confusion[tested] = [np.mean([fold[i] for fold in pure[:n]], axis=0) for i, n in enumerate(counts[tested])]
    (estimate, lower, upper), truth = np.hstack(found), np.vstack(truths)
    fitted = np.isfinite(estimate[:, 0])
    for row, members in enumerate(sums > 0):
        if (absent := fitted & (truth[:, row] == 0)).any():
            scores["false_signal"][row] = np.quantile(estimate[absent, row], 0.95)
        if (members & tested).any():
            scores["recovered"][row] = confusion[members & tested, :n_types][:, members].sum(axis=1).mean()
        if (members & tested).any() and fitted.any():
            inside = (lower[:, row] - 1e-4 <= truth[:, row]) & (truth[:, row] <= upper[:, row] + 1e-4)
            scores["error"][row] = np.sqrt(np.mean((estimate - truth)[fitted, row] ** 2))
            scores["coverage"][row] = inside[fitted].mean()
    return scores, confusion


def _depths_needed(atlas: Atlas, sums: Floats, bulk: Floats) -> dict[str, Floats]:
    """Reads at each marker at which counting error alone allows detection, from the binomial's Fisher information."""
    levels = atlas.pooled.levels[:, np.isfinite(atlas.pooled.levels).any(axis=0)]
    # A gap is filled with what the other types have, so that it cannot pass for a marker.
    levels = np.where(np.isnan(levels), np.nanmedian(levels, axis=0), levels)
    variances = np.full(len(sums), np.nan)
    for row, members in enumerate(sums):
        others = next((share for share in (bulk * (1 - members), 1 - members) if share.any()), None)
        if others is not None:
            # Conversion and sequencing errors keep any level from being exactly 0 or 1.
            expected = np.clip(others @ levels / others.sum(), 0.005, 0.995)
            scaled = levels / np.sqrt(expected * (1 - expected))
            information = scaled @ scaled.T + 1e-8 * np.eye(len(levels))
            towards, ones = np.linalg.solve(information, np.column_stack([members, np.ones(len(levels))])).T
            # The variance of the sum, given that all proportions add up to one.
            variances[row] = members @ towards - towards.sum() ** 2 / ones.sum()
    depths = {name: np.ceil(variances * (Z_DETECTION / share) ** 2) for name, share in TARGETS.items()}
    return {name: np.where(depth > MAX_DEPTH, np.inf, depth) for name, depth in depths.items()}
