"""From a cohort's table and an atlas, on the same markers, to the results."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.analysis.detection import detection_calls
from workflow_lib.analysis.groups import group_members
from workflow_lib.analysis.methods import (
    FRAGMENT_METHODS,
    JOINT_METHODS,
    METHODS,
    PAIR_METHODS,
    Estimate,
    IntervalPlan,
    Settings,
    type_names,
)
from workflow_lib.analysis.results import Results
from workflow_lib.analysis.verdict import judge
from workflow_lib.atlas.evidence import describe_evidence
from workflow_lib.atlas.redundancy import redundancy
from workflow_lib.errors import InputError, suggest
from workflow_lib.estimators.inputs import TooFewTumours
from workflow_lib.io.names import is_unknown
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas, Floats, MarkerTable

log = logging.getLogger(__name__)

MAX_CELL_TYPES = 500
DECIMALS = 6


def deconvolve(
    samples: MarkerTable,
    atlas: Atlas,
    methods: Sequence[str],
    settings: Settings,
    notes: Mapping[str, Mapping[str, Any]] | None = None,
) -> Results:
    """`notes` are each sample's library metrics."""
    if not methods:
        raise InputError(f"No method is given. Choose from: {', '.join(METHODS)}.")
    for method in methods:
        if method not in METHODS:
            raise InputError(f"There is no method '{method}'. {suggest(method, METHODS)}")
    if "purity" in settings.emeth and "emeth" not in methods:
        raise InputError("Only the method emeth uses purity. Choose it, or leave the purity out.")
    estimates = {method: estimate(method, samples, atlas, settings, notes) for method in methods}
    return collect(samples, atlas, estimates, settings, notes)


def estimate(
    method: str,
    samples: MarkerTable,
    atlas: Atlas,
    settings: Settings,
    notes: Mapping[str, Mapping[str, Any]] | None = None,
) -> Estimate:
    """`notes` are the samples' library metrics, as for `collect`: a sample can fail on those alone."""
    if method not in PAIR_METHODS:
        samples, atlas = samples.on_cpgs, atlas.on_cpgs
    if not 2 <= len(atlas.cell_types) <= MAX_CELL_TYPES:
        raise InputError(
            f"The atlas has {len(atlas.cell_types)} cell type(s), but needs from 2 to {MAX_CELL_TYPES}. "
            "If its columns are replicates, give each one's cell type."
        )
    if taken := list(filter(is_unknown, atlas.cell_types)):
        raise InputError(f"The atlas has a cell type {listing(taken)}, as the results name what it lacks. Rename it.")
    covered = (np.isfinite(samples.levels) & np.isfinite(atlas.pooled.levels).any(axis=0)).any(axis=1)
    if not covered.all():
        raise InputError(
            f"Sample {listing(np.array(samples.names)[~covered])} has no value at any of the atlas's markers. "
            "Check that both are on the same build, or leave the sample out."
        )
    plan = IntervalPlan(group_members(atlas, settings.cell_groups), redundancy(samples.markers))
    if method not in JOINT_METHODS or len(samples.names) == 1:
        return METHODS[method](samples, atlas, plan, settings)

    def without_failures(tumour: tuple[Floats, Floats] | None) -> Estimate:
        qc = judge(samples, atlas, notes or {}, tumour=tumour)
        failed = list(qc["sample"][qc["verdict"] == "fail"])
        return METHODS[method](samples, atlas, plan, replace(settings, failed=failed))

    try:
        return without_failures(None)
    except TooFewTumours:
        # Samples of high purity fail because the atlas lacks their tumour, which is what EMeth is there to learn.
        tumour = _tumour(METHODS[method](samples, atlas, plan, settings))
        log.warning(
            "Too few samples pass for emeth to learn the tumour. It also uses those that fit, given the tumour."
        )
        return without_failures(tumour)


def _tumour(emeth: Estimate | None) -> tuple[Floats, Floats] | None:
    """Each sample's purity, and the tumour's levels."""
    if emeth is None or "tumour_levels" not in emeth.details:
        return None
    return 1 - emeth.values[0].sum(axis=1), emeth.details["tumour_levels"]["tumour"].to_numpy(float)


def _credible(tumour: tuple[Floats, Floats] | None, samples: MarkerTable, atlas: Atlas) -> tuple[Floats, Floats] | None:
    """A learned tumour can make up for a wrong atlas at one purity, but then not in the least pure samples too."""
    if tumour is None:
        return None
    purity, levels = tumour
    rows = np.flatnonzero(purity <= np.quantile(purity, 0.25))
    qc = judge(samples.take_names([samples.names[row] for row in rows]), atlas, tumour=(purity[rows], levels))
    return tumour if (qc["verdict"] != "fail").mean() >= 0.5 else None


def collect(
    samples: MarkerTable,
    atlas: Atlas,
    estimates: Mapping[str, Estimate],
    settings: Settings,
    notes: Mapping[str, Mapping[str, Any]] | None = None,
) -> Results:
    """One set of tables from the methods' estimates, the headline's first. Verdicts go by single CpGs."""
    _, lower, upper = next(iter(estimates.values())).values[..., : len(atlas.cell_types)]
    cpgs = samples.on_cpgs, atlas.on_cpgs
    tumour = _credible(_tumour(estimates.get("emeth")), *cpgs)
    qc = judge(*cpgs, notes or {}, widths=upper - lower, tumour=tumour)
    evidence = describe_evidence(samples if estimates.keys() & set(PAIR_METHODS) else samples.on_cpgs)
    evidence = "fragments" if estimates.keys() & set(FRAGMENT_METHODS) else evidence
    qc.insert(list(qc).index("fit") + 1, "evidence", evidence)
    for name, reasons in qc.loc[qc["verdict"] == "fail", ["sample", "reasons"]].to_numpy():
        log.warning("Do not use the proportions of sample '%s': %s.", name, reasons)

    def rows(method: str, names: Sequence[str], values: Floats) -> pd.DataFrame:
        keys = pd.MultiIndex.from_product([samples.names, [method], names], names=["sample", "method", "cell_type"])
        # Adding zero turns -0.0 into 0.0.
        table = pd.DataFrame(values.reshape(3, -1).T.round(DECIMALS) + 0.0, keys, ["proportion", "lower", "upper"])
        return table.assign(verdict=qc["verdict"].to_numpy().repeat(len(names))).reset_index()

    proportions, grouped, limits = [], [], None
    for method, found in estimates.items():
        proportions.append(rows(method, type_names(atlas, found.values.shape[2]), found.values))
        grouped.append(rows(method, list(settings.cell_groups), found.grouped))
        if found.detection_limits is not None:
            keys = pd.MultiIndex.from_product([samples.names, atlas.cell_types], names=["sample", "cell_type"])
            limits = pd.DataFrame({"detection_limit": found.detection_limits.ravel().round(DECIMALS)}, keys)
            limits = limits.assign(verdict=qc["verdict"].to_numpy().repeat(len(atlas.cell_types))).reset_index()
            limits = limits.merge(proportions[-1].drop(columns="method"))
            limits["call"] = detection_calls(limits)
    return Results(
        samples,
        atlas,
        pd.concat(proportions, ignore_index=True),
        qc,
        pd.concat(grouped, ignore_index=True) if settings.cell_groups else None,
        limits,
        {method: found.details for method, found in estimates.items() if found.details},
    )
