"""Samples against healthy controls: from marker tables to the excess, its calls, and their reasons in words."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workflow_lib.analysis.groups import group_members
from workflow_lib.analysis.verdict import FAIL, judge
from workflow_lib.atlas.evidence import has_pairs
from workflow_lib.atlas.manifest import read_manifest
from workflow_lib.atlas.marker_tables import marker_frame, read_marker_table
from workflow_lib.atlas.matching import match_markers, refuse_other_evidence
from workflow_lib.atlas.redundancy import redundancy
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.errors import InputError
from workflow_lib.estimators.controls import Comparison, compare_samples
from workflow_lib.estimators.controls_baseline import MIN_SEEN
from workflow_lib.estimators.controls_null import TAIL
from workflow_lib.estimators.controls_panel import MIN_CONTROLS, Panel, gather, learn_panel
from workflow_lib.estimators.controls_terms import (
    COMPARED,
    CONVERSION,
    FAILED,
    INSENSITIVE,
    RELATIVE,
    TOO_FEW_CONTROLS,
    TOO_FEW_READS,
    UNLIKE,
)
from workflow_lib.files import StrPath
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import EVIDENCE, Atlas, Floats, MarkerTable

log = logging.getLogger(__name__)

MAX_CONTROLS = 2000
MIN_SHARED = 0.8  # of the samples' markers, that the controls' table must have too
DECIMALS = 6
CALLS = np.array(["normal", "raised", "lowered"], object)
UNCERTAIN = "uncertain"
FIGURES = ("excess", "lower", "upper", "p", "detection_limit")


@dataclass(frozen=True, eq=False)
class Controls:
    table: MarkerTable  # those that did not fail, by name, at the atlas's markers
    failed: Mapping[str, str]  # the others, and why
    columns: tuple[str, ...]  # the cell types, then the groups
    markers: pd.DataFrame  # those that enough controls cover
    panel: Panel | None  # None with too few controls

    @property
    def shortage(self) -> str:
        failed = f" ({listing(self.failed)} failed)" if self.failed else ""
        if len(self.table.names) >= MIN_CONTROLS:
            return f"too few markers are covered by at least {MIN_SEEN} controls, so deeper controls are needed"
        return (
            f"the comparison needs at least {MIN_CONTROLS} controls, and there are {len(self.table.names)}{failed}; "
            "20 or more are better"
        )

    def arrays(self, samples: MarkerTable) -> tuple[Floats, Floats | None]:
        """The samples' levels and depth at the panel's markers."""
        rows = _rows(samples.markers, self.markers)
        if np.array_equal(rows, np.arange(len(samples.markers))):
            return samples.levels, samples.depth
        levels = np.where(rows >= 0, samples.levels.take(rows, axis=1), np.nan)
        return levels, None if samples.depth is None else samples.depth.take(rows, axis=1)


def match_controls(
    controls: MarkerTable, samples: MarkerTable | None, atlas: Atlas, manifest: pd.DataFrame | None = None
) -> tuple[MarkerTable, Atlas]:
    """The controls and the whole atlas on the markers that both have. `samples` are already matched with that atlas."""
    if samples is not None and has_pairs(controls.markers) and EVIDENCE not in samples.markers:
        log.info("The controls are counted by single CpGs, as the samples are.")
        controls = controls.on_cpgs
    try:
        controls, atlas = match_markers(controls, atlas, manifest)
    except InputError as error:
        cause = str(error).replace("samples", "controls")
        raise InputError(f"The controls do not fit the atlas's markers. {cause}") from None
    if samples is None:
        return controls, atlas
    refuse_other_evidence(samples.markers, controls.markers)
    if (controls.depth is None) != (samples.depth is None):
        kinds = ("levels", "read counts") if controls.depth is None else ("read counts", "levels")
        raise InputError("The controls are {}, but the samples are {}. Use controls measured alike.".format(*kinds))
    if (shared := (_rows(controls.markers, samples.markers) >= 0).sum()) < MIN_SHARED * len(samples.markers):
        raise InputError(
            f"The controls were made at other markers: they have {shared:,} of the {len(samples.markers):,} that the "
            "samples share with the atlas. Use the atlas that they were made with, or sum them again over this one."
        )
    return controls, atlas


def read_controls(
    path: StrPath, samples: MarkerTable | None, atlas: StrPath, manifest: StrPath | None
) -> tuple[MarkerTable, Atlas]:
    probes = read_manifest(manifest) if manifest else None
    return match_controls(read_marker_table(path), samples, read_atlas(atlas), probes)


def learn_controls(
    controls: MarkerTable, atlas: Atlas, cell_groups: Mapping[str, Sequence[str]], qc: pd.DataFrame | None = None
) -> Controls:
    """`controls` and `atlas` are on the same markers. `qc` has verdicts that knew more than these tables do."""
    if len(controls.names) > MAX_CONTROLS:
        raise InputError(f"There are {len(controls.names):,} controls; the limit is {MAX_CONTROLS:,}. Use fewer.")
    failed = _failed(judge(controls.on_cpgs, atlas.on_cpgs)) if controls.names else {}
    failed |= {
        name: reason for name, reason in (_failed(qc) if qc is not None else {}).items() if name in controls.names
    }
    if failed:
        log.warning("%s failed, and cannot serve among the controls.", listing(failed))
    # In one order, and without the markers that only patients have, so that a copy of the table gives the same digits.
    controls = controls.take_names(sorted(set(controls.names).difference(failed)))
    covered = np.flatnonzero(np.isfinite(controls.levels).sum(axis=0) >= MIN_SEEN)
    table, reference, panel = controls.take_markers(covered), atlas.replicates.take_markers(covered), None
    if len(controls.names) >= MIN_CONTROLS and len(covered) > len(atlas.cell_types):
        arrays = table.levels, table.depth, reference.levels, reference.depth, atlas.type_index
        panel = learn_panel(*arrays, groups=group_members(atlas, cell_groups), redundancy=redundancy(table.markers))
        if panel.suspect.any():
            suspects = listing(np.array(table.names)[panel.suspect], len(table.names))
            log.warning("Suspect controls, set aside as unlike the rest: %s. See comparison.tsv.", suspects)
    return Controls(controls, failed, (*atlas.cell_types, *cell_groups), table.markers, panel)


def compare_with_controls(samples: MarkerTable, controls: Controls, qc: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tables of `Results` that the comparison fills, by name. `qc` has the samples' verdicts."""
    own, panel = controls.table, controls.panel
    # Controls that are not among the samples are judged too, for the sake of the suspect ones.
    absent = own.take_names([name for name in own.names if name not in set(samples.names)])
    names, failed = [*samples.names, *absent.names], _failed(qc) | dict(controls.failed)
    keys = pd.MultiIndex.from_product([names, controls.columns], names=["sample", "cell_type"])
    role = pd.Series("patient", [*names, *(name for name in failed if name not in names)], object)
    role[list(own.names)], role[list(controls.failed)] = "control", "failed control"
    summary = pd.DataFrame({"role": role, "status": COMPARED, "scatter": np.nan, "reasons": ""})
    rows = pd.DataFrame(np.nan, keys, FIGURES).assign(call=UNCERTAIN, cause="", other="")
    ranges = pd.DataFrame({"cell_type": controls.columns, "lower": np.nan, "upper": np.nan, "detection_limit": np.nan})

    if panel is None:
        log.warning("No sample is compared with the controls: %s.", controls.shortage)
        summary = summary.assign(status=TOO_FEW_CONTROLS, reasons=controls.shortage)
    else:
        _warn_of_differences(samples, own)
        parts = [
            compare_samples(panel, *controls.arrays(table), pd.Index(own.names).get_indexer(table.names))
            for table in (samples, absent)
            if table.names
        ]
        found = gather(parts, [np.arange(len(names))])
        suspects = {name for name, suspect in zip(own.names, panel.suspect, strict=True) if suspect}
        summary.loc[list(suspects), "role"] = "suspect control"
        summary.loc[names, "status"] = np.where(found.unlike, UNLIKE, COMPARED)
        summary.loc[names, "scatter"] = found.scatter.round(3)
        reasons = (_reasons(found, row, controls.columns, name in suspects) for row, name in enumerate(names))
        summary.loc[names, "reasons"] = ["; ".join(own_reasons) for own_reasons in reasons]
        rows, ranges = _by_type(found, controls.columns).set_axis(keys), _ranges(panel, controls.columns)
        if unlike := [name for name, flag in zip(samples.names, found.unlike, strict=False) if flag]:
            log.warning("Unlike the controls in a way that no cell type explains: %s.", listing(unlike))

    summary.loc[list(failed), "status"] = FAILED
    summary.loc[list(failed), "reasons"] = [f"the sample failed: {reason}" for reason in failed.values()]
    rows = rows.iloc[: len(samples.names) * len(controls.columns)].reset_index()
    status = rows["sample"].map(summary["status"])
    rows.loc[status != COMPARED, ["call", "other"]] = UNCERTAIN, ""
    rows["cause"] = rows["cause"].where(status == COMPARED, status)
    return {
        "excess": rows[["sample", "cell_type", "excess", "lower", "upper", "p", "call", "detection_limit"]],
        "comparison": summary.rename_axis("sample").reset_index(),
        "uncertain": rows.loc[rows["cause"] != "", ["sample", "cell_type", "cause", "other"]].reset_index(drop=True),
        "control_range": ranges,
        "controls": marker_frame(own),
    }


def rounded(values: Floats) -> Floats:
    return values.round(DECIMALS) + 0.0  # adding zero turns -0.0 into 0.0


def significant(p: Floats) -> Floats:
    """To four digits."""
    return np.array([float(f"{value:.4g}") for value in p.ravel()]).reshape(p.shape)


def _rows(markers: pd.DataFrame, wanted: pd.DataFrame) -> np.ndarray:
    """Each wanted marker's row, or -1."""
    if list(markers) != list(wanted):
        return np.full(len(wanted), -1)
    return pd.MultiIndex.from_frame(markers).get_indexer(pd.MultiIndex.from_frame(wanted))


def _failed(qc: pd.DataFrame) -> dict[str, str]:
    return dict(qc.loc[qc["verdict"] == FAIL, ["sample", "reasons"]].to_numpy())


def _warn_of_differences(samples: MarkerTable, controls: MarkerTable) -> None:
    both = sorted(set(samples.names).intersection(controls.names))
    rows = _rows(controls.markers, samples.markers)
    gaps = abs(samples.take_names(both).levels[:, rows >= 0] - controls.take_names(both).levels[:, rows[rows >= 0]])
    if differ := [name for name, gap in zip(both, gaps, strict=True) if (gap > 0.01).any()]:
        log.warning("%s has other values among the controls, but is taken for the same person.", listing(differ))


def _by_type(found: Comparison, columns: Sequence[str]) -> pd.DataFrame:
    doubts = [found.unconverted, found.instead_of >= 0, found.too_few_reads, found.insensitive]
    cause = np.select(doubts, [CONVERSION, RELATIVE, TOO_FEW_READS, INSENSITIVE], "")
    table = {name: rounded(getattr(found, name)) for name in FIGURES} | {
        "p": significant(found.p),
        "call": np.where(cause == "", CALLS[found.call], UNCERTAIN),
        "cause": cause,
        "other": np.array([*columns, ""], object)[found.instead_of],
    }
    return pd.DataFrame({name: values.ravel() for name, values in table.items()})


def _ranges(panel: Panel, columns: Sequence[str]) -> pd.DataFrame:
    """Where 95% of healthy people lie, if they are measured as the controls typically were."""
    null = panel.calibration.null(panel.held_out)
    values = {
        "lower": null.lowest(TAIL).clip(-1),
        "upper": null.highest(TAIL).clip(max=1),
        "detection_limit": null.detection_limit(panel.levels),
    }
    typical = {name: rounded(np.median(value, axis=0)[: len(columns)]) for name, value in values.items()}
    return pd.DataFrame({"cell_type": columns, **typical})


def _reasons(found: Comparison, row: int, columns: Sequence[str], suspect: bool) -> Iterator[str]:
    def named(rows: Collection[int]) -> str:
        return listing(columns[column] for column in rows)

    if suspect:
        called = np.flatnonzero(found.call[row])
        yield "set aside as unlike the other controls" + (f" in {named(called)}" if len(called) else "")
    advice = "which no cell type explains: check the kit, the batch and the tube"
    if found.scattered[row]:
        yield f"unlike the controls: its markers scatter {found.scatter[row]:.1f} times as much, {advice}"
    elif found.shifted[row]:
        yield f"unlike the controls: its levels are shifted throughout, {advice}"
    if found.unlike[row]:
        return
    if len(doubted := np.flatnonzero(found.unconverted[row])):
        yield f"the rise of {named(doubted)} cannot be told from poorer conversion than the controls'"
    rivals = found.instead_of[row]
    for kind in np.unique(rivals[rivals >= 0]):
        change = "rise" if found.call[row, kind] > 0 else "fall"
        yield f"the {change} of '{columns[kind]}' cannot be told from one of {named(np.flatnonzero(rivals == kind))}"
    if len(few := np.flatnonzero(found.too_few_reads[row])):
        yield f"too few reads to tell for {named(few)}"
