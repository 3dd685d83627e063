"""Which cell types each sample shows, in words."""

from collections.abc import Iterator

import pandas as pd

from workflow_lib.analysis.detection import BY_CONTROLS, DETECTED, NO_CALL, UNCERTAIN, detection_calls
from workflow_lib.analysis.results import Results
from workflow_lib.io.names import is_unknown
from workflow_lib.report.wording import percent, several

SEEN = [DETECTED, BY_CONTROLS]
NOTHING = "No cell type is detected with confidence."
DOUBTED = "Uncertain, and may be absent"


def arrange_detections(results: Results) -> pd.DataFrame:
    """The estimates that have intervals, sums included, with their `call`, the largest first. There may be none."""
    rows = pd.concat([results.proportions, results.grouped], ignore_index=True).dropna(subset="lower")
    rows = rows.drop_duplicates(["sample", "cell_type"])
    rows = rows.assign(verdict=rows["sample"].map(results.qc.set_index("sample")["verdict"]))
    rows["call"] = detection_calls(rows, results.excess)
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
    found: dict[str, dict[str, list[str]]] = {sample: {} for sample in rows["sample"].unique()}
    for row in rows[rows["call"].isin([*SEEN, UNCERTAIN])].itertuples():
        found[row.sample].setdefault(row.call, []).append(f"{row.cell_type} {percent(row.proportion)}")
    openings = {DETECTED: f"Detected{by}", BY_CONTROLS: BY_CONTROLS.capitalize(), UNCERTAIN: DOUBTED}

    def sentences(named: dict[str, list[str]]) -> Iterator[str]:
        if named.keys().isdisjoint(SEEN):
            yield NOTHING
        for call, opening in openings.items():
            if call in named:
                yield f"{opening}: {several(named[call], most=12 if call in SEEN else 5)}."

    return {sample: " ".join(sentences(named)) for sample, named in found.items()}
