"""The comparison with controls as the report shows it: samples by types, with each call in words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from workflow_lib.analysis.results import Results
from workflow_lib.atlas.evidence import PAIRS_ENDING, has_pairs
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
from workflow_lib.report.wording import NUDGE, percent, several

RAISED, LOWERED, NORMAL = "raised", "lowered", "normal"
# What a reader is told for each call, or for the cause of an uncertain one.
WORDS = {
    RAISED: "raised",
    LOWERED: "lowered",
    RELATIVE: "cannot be told from a called type",
    CONVERSION: "raised, or poorly converted",
    NORMAL: "normal",
    INSENSITIVE: "cannot tell",
    TOO_FEW_READS: "too few reads to tell",
    UNLIKE: "no call: unlike the controls",
    FAILED: "no call: failed",
    TOO_FEW_CONTROLS: "no call: too few controls",
}
# Orange against blue, and dark against light, so that every kind of colour blindness tells them apart.
COLOURS = {RAISED: "#B84400", LOWERED: "#56B4E9", RELATIVE: "#F5CF87", NORMAL: "#F1F3F5"}
UNSEEN = [TOO_FEW_READS, INSENSITIVE]  # even a large rise could be missed
PATIENT, CONTROL, SUSPECT, FAILED_CONTROL = "patient", "control", "suspect control", "failed control"


@dataclass(frozen=True, eq=False)
class Excess:
    rows: pd.DataFrame  # excess.tsv, with `state` (a key of WORDS), `words`, and the `other` type of a relative
    people: pd.DataFrame  # comparison.tsv by sample, with the `finding` in a line and its `tone`
    ranges: pd.DataFrame  # control_range.tsv by type
    samples: pd.Index

    @property
    def made(self) -> bool:
        """False if there were too few controls."""
        return bool(self.ranges["upper"].notna().any())

    @property
    def patients(self) -> pd.Index:
        return self.people.index[self.people["role"] == PATIENT]

    @property
    def controls(self) -> pd.Index:
        """Those that samples were compared with."""
        return self.people.index[self.people["role"] == CONTROL]

    @property
    def raised(self) -> pd.DataFrame:
        """The patients' raised types, the largest first."""
        rows = self.rows[(self.rows["state"] == RAISED) & self.rows["sample"].isin(self.patients)]
        return rows.sort_values("excess", ascending=False, kind="stable")

    def wide(self, column: str) -> pd.DataFrame:
        table = self.rows.pivot(index="sample", columns="cell_type", values=column)
        return table.reindex(index=self.samples, columns=self.ranges.index)


def arrange_excess(results: Results, samples: pd.Index) -> Excess | None:
    if results.excess is None:
        return None
    assert results.comparison is not None and results.uncertain is not None and results.control_range is not None
    keys = ["sample", "cell_type"]
    doubts = results.uncertain.set_index(keys).reindex(pd.MultiIndex.from_frame(results.excess[keys]))
    rows = results.excess.assign(state=doubts["cause"].to_numpy(object), other=doubts["other"].to_numpy(object))
    rows["state"] = rows["state"].where(rows["state"].notna(), rows["call"])
    rows.loc[rows["state"] == FAILED, ["excess", "lower", "upper", "detection_limit"]] = np.nan
    rows["words"] = rows["state"].map(WORDS)
    relatives = rows[rows["state"] == RELATIVE]
    rows.loc[relatives.index, "words"] = [f"cannot be told from {other}" for other in relatives["other"]]
    rivals = relatives.groupby(["sample", "other"])["cell_type"].agg(list).to_dict()
    rows["rivals"] = [several(rivals[key], "or") if key in rivals else "" for key in rows[keys].itertuples(False, None)]

    people = results.comparison.set_index("sample").fillna({"reasons": ""})
    noted: dict[str, dict[str, list[str]]] = {name: {} for name in people.index}
    called = rows[rows["state"].isin([RAISED, LOWERED, CONVERSION, *UNSEEN])]
    for row in called.sort_values("excess", key=abs, ascending=False, kind="stable").itertuples():
        amount = f" {signed(row.excess)}" if row.state not in UNSEEN else ""
        rival = f" (or {row.rivals})" if row.rivals else ""
        noted[row.sample].setdefault(row.state, []).append(f"{row.cell_type}{rival}{amount}")
    n_types = len(results.control_range)
    findings = [_finding(status, noted[name], n_types) for name, status in people["status"].items()]
    people["finding"], people["tone"] = zip(*findings, strict=True)
    return Excess(rows, people, results.control_range.set_index("cell_type"), samples)


def signed(fraction: float) -> str:
    return f"{'+' * bool(fraction * NUDGE >= 0.00005)}{percent(fraction)}"


def control_levels(results: Results, names: pd.Index) -> pd.DataFrame:
    """The samples' markers x these controls; NaN where one has no value."""
    assert results.controls is not None
    markers = results.samples.markers
    table = markers.merge(results.controls, how="left", on=list(markers))
    if results.samples.depth is None:
        return table[list(names)]
    columns = names + PAIRS_ENDING * has_pairs(markers)
    meth, depth = (table[columns + kind].set_axis(names, axis=1) for kind in ("_meth", "_depth"))
    return meth / depth.where(depth > 0)


def _finding(status: str, noted: dict[str, list[str]], n_types: int) -> tuple[str, str]:
    if status != COMPARED:
        return f"{WORDS[status].capitalize()}.", "doubtful"
    unread, unclear, doubted = (noted.get(state, []) for state in (TOO_FEW_READS, INSENSITIVE, CONVERSION))
    if len(unread) == n_types:
        return "Too few reads to tell.", "doubtful"
    parts = [f"{state.capitalize()}: {several(noted[state])}." for state in (RAISED, LOWERED) if state in noted]
    if doubted:
        parts.append(f"Raised, or poorly converted: {several(doubted)}.")
    elif RAISED not in noted and len(unread + unclear) < n_types:
        parts.insert(0, "Nothing is seen to be raised." if unread or unclear else "Nothing is raised.")
    if unread:
        parts.append(f"Too few reads to tell for {several(unread)}.")
    if unclear:
        parts.append(f"Cannot tell for {several(unclear)}.")
    # A type that swings widely in healthy blood is unclear in everyone, which is no mark against this sample.
    doubtful = unread or doubted or 2 * len(unclear) > n_types
    return " ".join(parts), RAISED if RAISED in noted else "doubtful" if doubtful else NORMAL
