"""Which cell types each sample shows, in words."""

import pandas as pd

from workflow_lib.analysis.detection import DETECTED, NO_CALL, UNCERTAIN, detection_calls
from workflow_lib.analysis.results import Results
from workflow_lib.analysis.unknowns import is_unknown
from workflow_lib.report.excess import RAISED, Excess
from workflow_lib.report.wording import percent, several

BY_CONTROLS = "detected against the controls"
SEEN = [DETECTED, BY_CONTROLS]
NOTHING = "No cell type is detected with confidence."


def arrange_detections(results: Results, excess: Excess | None) -> pd.DataFrame:
    """The estimates that have intervals, sums included, with their `call`, the largest first. There may be none."""
    rows = pd.concat([results.proportions, results.grouped], ignore_index=True).dropna(subset="lower")
    rows = rows.drop_duplicates(["sample", "cell_type"])
    rows = rows.assign(verdict=rows["sample"].map(results.qc.set_index("sample")["verdict"]))
    rows["call"] = detection_calls(rows)
    if excess is not None:
        # Controls take out the error that all samples share, so they reveal what a sample alone cannot.
        keys = ["sample", "cell_type"]
        raised = pd.MultiIndex.from_frame(excess.rows.loc[excess.rows["state"] == RAISED, keys])
        rows.loc[pd.MultiIndex.from_frame(rows[keys]).isin(raised) & (rows["call"] != DETECTED), "call"] = BY_CONTROLS
    return rows.sort_values("proportion", ascending=False, kind="stable")


def judged(detections: pd.DataFrame) -> pd.DataFrame:
    """Without failed samples, and without unknowns, which are no cell type."""
    return detections[(detections["call"] != NO_CALL) & ~detections["cell_type"].map(is_unknown).astype(bool)]


def by_method(detections: pd.DataFrame, headline: str) -> str:
    """Names the method, if the shares that are shown elsewhere are another's."""
    return "".join(f" by {method}" for method in detections["method"].unique()[:1] if method != headline)


def detection_sentences(detections: pd.DataFrame, headline: str) -> dict[str, str]:
    """By sample, for those that did not fail."""
    rows, by = judged(detections), by_method(detections, headline)
    found: dict[str, tuple[list[str], list[str]]] = {sample: ([], []) for sample in rows["sample"].unique()}
    for row in rows[rows["call"].isin([*SEEN, UNCERTAIN])].itertuples():
        found[row.sample][row.call == UNCERTAIN].append(f"{row.cell_type} {percent(row.proportion)}")
    return {
        sample: (f"Detected{by}: {several(seen, most=12)}." if seen else NOTHING)
        + (f" Uncertain, and may be absent: {several(doubted)}." if doubted else "")
        for sample, (seen, doubted) in found.items()
    }
