"""CelFiE over a cohort: the safe fit or the published one, and what to beware of in the result."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from workflow_lib.analysis.unknowns import BLEND_EXPLAINS, best_blend
from workflow_lib.errors import InputError
from workflow_lib.estimators import inputs
from workflow_lib.estimators.celfie import CelfieFit, fit_celfie
from workflow_lib.estimators.celfie_auto import donor_dispersion, fit_celfie_auto
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas, Floats, MarkerTable

log = logging.getLogger(__name__)

ARRAY_DEPTH = 100.0
RELEARNED = 0.1  # a root mean square change of level, beyond the atlas's counting error
MANY_GAPS = 0.1  # of a type's markers


def fit_cohort(
    samples: MarkerTable,
    atlas: Atlas,
    trusted: NDArray[np.bool_],
    unknowns: int | Literal["auto"],
    seed: int,
    options: Mapping[str, Any],
) -> tuple[Floats, CelfieFit, list[str]]:
    """Every sample's proportions, the joint fit of those that are `trusted`, and warnings about it."""
    # Array levels are all equally precise, so each stands for the same number of reads.
    depth = ARRAY_DEPTH * np.isfinite(samples.levels) if samples.depth is None else samples.depth
    meth = np.nan_to_num(samples.levels).clip(0, 1) * depth
    arrays = meth[trusted], depth[trusted], atlas.pooled.levels, atlas.pooled.depth
    if unknowns == "auto":
        limits = dict(options)
        inputs.require_at_least(1, restarts=limits.pop("restarts", 1))  # this fit has no random start
        dispersion = donor_dispersion(atlas.replicates.levels, atlas.replicates.depth, atlas.type_index)
        # Arrays' errors are mostly shared by the samples, and would pass for a cell type.
        fit = fit_celfie_auto(*arrays, dispersion=dispersion, learn=samples.depth is not None, **limits)
    elif trusted.sum() <= unknowns < len(trusted):
        raise InputError(
            f"CelFiE cannot learn {unknowns} unknown cell type(s) from the {trusted.sum()} sample(s) that did not "
            f"fail. Set unknowns to auto, or to {trusted.sum() - 1} or fewer."
        )
    else:
        fit = fit_celfie(*arrays, unknowns=unknowns, seed=seed, **options)
    n_unknowns = len(fit.levels) - len(atlas.cell_types)
    log.info("celfie learned %d unknown cell type(s) from %d sample(s).", n_unknowns, trusted.sum())

    proportions = np.empty((len(trusted), len(fit.levels)))
    proportions[trusted] = fit.proportions
    if not trusted.all():
        levels, usable = inputs.fill_reference(fit.levels)
        # A sample that failed may have nothing but markers with a gap, which is no reason to lose the others' results.
        kept = usable | ~(depth[~trusted] * usable).any(axis=1, keepdims=True)
        alone = fit_celfie_auto(meth[~trusted], depth[~trusted] * kept, levels, None, learn=False)
        proportions[~trusted] = alone.proportions

    warnings = []
    if not fit.converged:
        warnings.append(f"celfie did not converge in {fit.n_iter:,} iterations, so its result depends on that limit.")
    if unknowns != "auto":
        warnings += _changes_to_the_atlas(fit, atlas, depth[trusted].sum(axis=0) > 0)
        if warnings:
            warnings.append("With unknowns set to auto, celfie guards against this.")
    if warnings:
        log.warning("%s", " ".join(warnings))
    return proportions, fit, warnings


def _changes_to_the_atlas(fit: CelfieFit, atlas: Atlas, covered: NDArray[np.bool_]) -> Iterator[str]:
    names, levels = np.array(atlas.cell_types), atlas.pooled.levels[:, covered]
    learned, unknowns = np.split(fit.levels[:, covered], [len(names)])
    if atlas.pooled.depth is not None:
        gaps = np.isnan(levels) & np.isfinite(levels).any(axis=0)
        counting = learned * (1 - learned) / np.maximum(atlas.pooled.depth[:, covered], 1)
        moved = np.nansum((learned - levels) ** 2 - counting, axis=1) / np.maximum((~gaps).sum(axis=1), 1)
        if (relearned := moved > RELEARNED**2).any():
            yield (
                f"celfie relearned {listing(names[relearned])} from the cohort, with levels far from the atlas's. "
                "Such a share may be another cell type's DNA."
            )
        if (sparse := gaps.mean(axis=1) > MANY_GAPS).any():
            yield (
                f"The atlas has many gaps for {listing(names[sparse])}, which celfie learned from the cohort. "
                "Such a type's share may go to a relative."
            )
    reference, usable = inputs.fill_reference(levels)
    for number, unknown in enumerate(unknowns, 1):
        weights, explained = best_blend(reference[:, usable], unknown[usable])
        if explained >= BLEND_EXPLAINS:
            yield (
                f"celfie's unknown{number} is mostly a blend of known types, led by '{names[weights.argmax()]}'. "
                "Such an unknown takes signal from them, so they may be too low."
            )
