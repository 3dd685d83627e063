"""Each method by name: from marker tables to its estimator's arrays, and back.

Estimators are imported when they are asked for, since some take longer to import than to run.
"""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas, Floats, MarkerTable

if TYPE_CHECKING:
    from workflow_lib.calls.fragments import Fragments

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Settings:
    unknowns: int | Literal["auto"] = "auto"
    seed: int = 0
    cell_groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    celfie: Mapping[str, Any] = field(default_factory=dict)  # keywords of fit_celfie
    emeth: Mapping[str, Any] = field(default_factory=dict)  # keywords of fit_emeth, `purity` among them
    fragments: "Sequence[Fragments] | None" = None  # each sample's, cut to the atlas's markers row for row
    failed: Collection[str] = ()  # samples that must not shape what a method learns from the cohort


@dataclass(frozen=True, eq=False)
class IntervalPlan:
    """What a method needs for groups' sums and for intervals, beyond the tables."""

    groups: Floats  # (n_groups, n_types), 0 or 1
    redundancy: Floats  # (n_markers,): how many markers share each one's reads, itself included


@dataclass(frozen=True, eq=False)
class Estimate:
    values: Floats  # (3, n_samples, n_types + unknowns): the proportions, and their 95% limits or NaN
    grouped: Floats  # (3, n_samples, n_groups)
    detection_limits: Floats | None = None  # (n_samples, n_types)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)


def type_names(atlas: Atlas, count: int) -> list[str]:
    """The atlas's cell types, then as many unknowns as make `count`."""
    return [*atlas.cell_types, *(f"unknown{n + 1}" for n in range(count - len(atlas.cell_types)))]


def _by_marker(table: MarkerTable, names: Sequence[str], values: Floats) -> pd.DataFrame:
    return pd.concat([table.markers, pd.DataFrame(values.T, columns=list(names))], axis=1)


def _without_limits(proportions: Floats, plan: IntervalPlan, details: dict[str, pd.DataFrame]) -> Estimate:
    """A method that does not model how donors differ from the atlas cannot say how far off it may be."""
    sums = proportions[:, : plan.groups.shape[1]] @ plan.groups.T
    values, grouped = (np.stack([shares, shares * np.nan, shares * np.nan]) for shares in (proportions, sums))
    return Estimate(values, grouped, details=details)


def _trusted(samples: MarkerTable, settings: Settings) -> NDArray[np.bool_]:
    """Where every sample failed, there is none to protect."""
    passed = ~np.isin(samples.names, list(settings.failed))
    return passed if passed.any() else ~passed


def _adaptive(samples: MarkerTable, atlas: Atlas, plan: IntervalPlan, settings: Settings) -> Estimate:
    from workflow_lib.estimators.adaptive import fit_adaptive

    reference = atlas.replicates.levels, atlas.replicates.depth, atlas.type_index
    unknown = settings.unknowns != 0
    fit = fit_adaptive(samples.levels, samples.depth, *reference, donors=atlas.donors, unknown=unknown, **vars(plan))
    if not fit.converged.all():
        log.warning("adaptive did not converge for sample %s.", listing(np.array(samples.names)[~fit.converged]))
    grouped = np.stack([fit.group_proportions, fit.group_lower, fit.group_upper])
    return Estimate(np.stack([fit.proportions, fit.lower, fit.upper]), grouped, fit.detection_limits)


def _celfie(samples: MarkerTable, atlas: Atlas, plan: IntervalPlan, settings: Settings) -> Estimate:
    from workflow_lib.analysis.celfie_method import fit_cohort

    trusted = _trusted(samples, settings)
    proportions, fit, warnings = fit_cohort(samples, atlas, trusted, settings.unknowns, settings.seed, settings.celfie)
    summary = {"unknowns": len(fit.levels) - len(atlas.cell_types), **_progress(fit)}
    summary |= {"algorithm": "auto" if settings.unknowns == "auto" else "published", "warnings": " ".join(warnings)}
    levels = _by_marker(samples, type_names(atlas, len(fit.levels)), fit.levels)
    return _without_limits(proportions, plan, {"fit": pd.DataFrame([summary]), "levels": levels})


def _emeth(samples: MarkerTable, atlas: Atlas, plan: IntervalPlan, settings: Settings) -> Estimate:
    from workflow_lib.estimators.emeth import fit_emeth

    options = {"depth": samples.depth, "seed": settings.seed, "trusted": _trusted(samples, settings), **settings.emeth}
    fit = fit_emeth(samples.levels, atlas.pooled.levels, **options)
    variances = dict(zip(("consistent_variance", "aberrant_variance"), fit.variances, strict=True))
    details = {
        "fit": pd.DataFrame([{"penalty": fit.penalty, **variances, **_progress(fit)}]),
        "aberrant": _by_marker(samples, samples.names, fit.aberrant.round(4)),
    }
    if fit.tumour_levels is not None:
        details["tumour_levels"] = _by_marker(samples, ["tumour"], fit.tumour_levels[None])
    return _without_limits(fit.proportions, plan, details)


def _progress(fit: Any) -> dict[str, Any]:
    return {"log_likelihood": fit.log_likelihood, "iterations": fit.n_iter, "converged": fit.converged}


def _regression(method: str, samples: MarkerTable, atlas: Atlas, plan: IntervalPlan, settings: Settings) -> Estimate:
    from workflow_lib.estimators.regression import fit_regression

    arrays = samples.levels, samples.depth, atlas.pooled.levels
    fit = fit_regression(method, *arrays, seed=settings.seed, trusted=_trusted(samples, settings))
    return _without_limits(fit.proportions, plan, {})


def _on_fragments(method: str, samples: MarkerTable, atlas: Atlas, plan: IntervalPlan, settings: Settings) -> Estimate:
    from workflow_lib.analysis.fragment_methods import fit_cohort

    return _without_limits(fit_cohort(method, samples, atlas, settings.fragments), plan, {})


JOINT_METHODS = ("celfie", "emeth", "svr")  # these learn from the cohort
FRAGMENT_METHODS = ("uxm", "fragment")
PAIR_METHODS = ("adaptive",)  # these take pairs of CpGs where they can; the published ones take CpGs, as published
METHODS: dict[str, Callable[[MarkerTable, Atlas, IntervalPlan, Settings], Estimate]] = {
    "adaptive": _adaptive,
    "celfie": _celfie,
    "emeth": _emeth,
    **{name: partial(_regression, name) for name in ("nnls", "ls", "projection", "rls", "svr", "qp")},
    **{name: partial(_on_fragments, name) for name in FRAGMENT_METHODS},
}
