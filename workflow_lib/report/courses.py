"""Each subject's time course as the report shows it: the types worth following, and the changes in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.analysis.results import Results
from workflow_lib.estimators.controls_terms import COMPARED, FAILED
from workflow_lib.io.names import is_unknown
from workflow_lib.report.excess import LOWERED, NORMAL, RAISED, WORDS, Excess
from workflow_lib.report.wording import count, number, percent, points, several, when
from workflow_lib.stats.study import GENOMES_PER_NG, Study

MOST_TYPES = 3  # of one subject
CHANGED = ("risen", "fallen")
VERBS = {"risen": "has risen", "fallen": "has fallen", "unchanged": "is unchanged"}
# Scales are even up to about this share and logarithmic beyond, so that 30%, 0.1% and 0 can all be read. Where the
# controls' range is wide, they are even over this part of it instead, or healthy variation would fill the plot.
EVEN_UP_TO, EVEN_PART = 0.002, 1 / 8


@dataclass(frozen=True, eq=False)
class Courses:
    """Of the subjects with several draws, those with a change first."""

    # time_course.tsv's rows for the followed types, by subject, then type (`rank` 0 leads), then day. Added are the
    # draw's `state` and `words`, whether it is `usable`, all its `genomes` per mL, its `x` on an axis of days, the
    # calls `overall` and `step` against the first and the previous draw, and those in words, `first` and `previous`.
    # The type's scale is `even` up to about that share.
    rows: pd.DataFrame
    summaries: dict[str, str]  # by subject
    changed: int  # subjects
    is_excess: bool
    dated: bool  # `x` counts from the first draw, and is not the sheet's day

    @property
    def measure(self) -> str:
        return "Excess" if self.is_excess else "Share"

    @property
    def latest(self) -> dict[str, str]:
        """Each subject's latest sample."""
        return dict(self.rows[["subject", "sample"]].to_numpy())

    @property
    def axis(self) -> str:
        return "Days from the first draw" if self.dated else "Day"


def arrange_courses(results: Results, study: Study, excess: Excess | None) -> Courses | None:
    if results.time_course is None or results.monitoring is None or results.monitoring.empty:
        return None
    rows = results.time_course[results.time_course["subject"].isin(results.monitoring["subject"])]
    rows, changes, keys = rows.reset_index(drop=True), results.monitoring, ["sample", "cell_type"]
    failed = rows["sample"].map(results.qc.set_index("sample")["verdict"]) == "fail"
    rows.loc[failed, [name for name in rows if name.startswith(("value", "lower", "upper", "genomes"))]] = np.nan
    is_excess = excess is not None and excess.made
    if excess is not None and is_excess:
        rows = rows.merge(excess.rows[[*keys, "state", "words", "detection_limit"]], how="left", on=keys)
        rows["usable"] = rows["sample"].map(excess.people["status"]) == COMPARED
    else:
        rows = rows.assign(
            state=np.where(failed, FAILED, ""), words=np.where(failed, WORDS[FAILED], ""), usable=~failed
        )
    concentration = study.columns.concentration
    rows["genomes"] = rows["sample"].map(study.table[concentration]) * GENOMES_PER_NG if concentration else np.nan
    days = pd.to_numeric(rows["day"], errors="coerce")
    dated = not np.allclose(days - days.groupby(rows["subject"]).transform("min"), rows["elapsed"])
    rows["x"] = rows["elapsed"] if dated else days

    reach = rows["cell_type"].map(excess.ranges["upper"]).fillna(0) if excess else 0
    rows["even"] = np.maximum(EVEN_UP_TO, EVEN_PART * reach)

    types = _ranked_types(rows, changes)
    followed = types[(types["rank"] == 0) | (types["notable"] & (types["rank"] < MOST_TYPES))]
    rows = followed[["subject", "cell_type", "rank"]].merge(rows, on=["subject", "cell_type"])
    order = {subject: place for place, subject in enumerate(followed["subject"].unique())}
    rows = rows.assign(place=rows["subject"].map(order)).sort_values(["place", "rank", "elapsed", "sample"])
    day_of, series = dict(rows[["sample", "day"]].to_numpy()), rows.groupby(["place", "rank"])["sample"]
    for against, call, usual in (("first", "overall", series.transform("first")), ("previous", "step", series.shift())):
        own = rows[keys].merge(changes[changes["against"] == against], how="left", on=keys)
        passed_over = own["earlier"].map(day_of).where(own["earlier"].to_numpy(object) != usual.to_numpy(object))
        rows[against] = [_change(row, day) for row, day in zip(own.itertuples(), passed_over, strict=True)]
        rows[call] = own["call"].fillna("").to_numpy()

    others = types[types["notable"] & (types["rank"] > 0)].groupby("subject")["cell_type"].agg(list)
    told: dict[str, list[Any]] = {subject: [] for subject in order}
    for row in rows[rows["rank"] == 0].itertuples():
        told[row.subject].append(row)
    changed = set(changes["subject"][changes["call"].isin(CHANGED)])
    summaries = {
        subject: " ".join(_summary(draws, subject in changed, others.get(subject, [])))
        for subject, draws in told.items()
    }
    return Courses(rows.reset_index(drop=True), summaries, len(changed), is_excess, dated)


def _ranked_types(rows: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """Each subject's types: those that were raised or changed come first, and then the nearest to it."""
    keys = ["subject", "cell_type"]
    size = (rows["value"] / rows.get("detection_limit", 1)).where(rows["usable"])
    by_type = rows.assign(raised=rows["state"] == RAISED, lowered=rows["state"] == LOWERED, size=size).groupby(keys)
    types = by_type[["raised", "lowered", "size"]].max()
    moved = changes["change"].abs().where(changes["call"].isin(CHANGED))
    types["moved"] = changes.assign(moved=moved).groupby(keys)["moved"].max()
    types = types.reset_index().assign(changed=lambda table: table["moved"].notna())
    types["notable"] = types["raised"] | types["lowered"] | types["changed"]
    types["known"] = ~types["cell_type"].map(is_unknown).astype(bool)
    types = types.sort_values(["changed", "raised", "notable", "moved", "known", "size"], ascending=False)
    return types.assign(rank=types.groupby("subject").cumcount())


def _change(row: Any, other_day: Any) -> str:
    """`other_day` is that of the draw compared with, if the usual one could not be used."""
    if pd.isna(row.call):
        return ""
    if row.call not in VERBS:
        return "cannot be told"
    words = row.call
    if row.call in CHANGED:
        words += f" by {points(abs(row.change))} points"
        if pd.notna(genomes := getattr(row, "genomes_per_ml", np.nan)):
            words += f" ({'+' * (genomes > 0)}{number(genomes)} genomes/mL)"
    return words if pd.isna(other_day) else f"{words} since {when(other_day)}"


def _summary(draws: list[Any], changed: bool, others: list[str]) -> Iterator[str]:
    """The leading type's first and latest values, and its extreme between them."""
    usable = [draw for draw in draws if draw.usable and pd.notna(draw.value)]
    if len(usable) < 2 or all(draw.step not in VERBS for draw in draws):
        yield f"Whether the {len(draws):,} draws differ cannot be told."
        return
    first, last = usable[0], usable[-1]
    if not changed:
        yield f"No change is called over {count(len(usable), 'draw')}."
    called = any(draw.state in (RAISED, LOWERED) for draw in usable)
    if changed or called:
        # Beside a real excess, the differences between normal draws are noise.
        levels = [0 if called and draw.state == NORMAL else draw.value for draw in usable]
        turns = {0, len(usable) - 1}
        if last.overall == "unchanged" or {call for draw in usable for call in (draw.step, draw.overall)} >= {*CHANGED}:
            extremes = (int(turn) for turn in (np.argmin(levels), np.argmax(levels)) if levels[turn] != levels[-1])
            turns |= {turn for turn in extremes if usable[turn].overall in CHANGED}
        way = [
            f"{NORMAL if called and draw.state == NORMAL else percent(draw.value)} ({when(draw.day)})"
            for draw in (usable[turn] for turn in sorted(turns))
        ]
        yield f"The {first.measure} of {first.cell_type} went from {' to '.join(way)}."
    if changed and last.step in VERBS and last.overall in VERBS:
        since = f"{VERBS[last.step]} since the previous draw, and {VERBS[last.overall]} since the first"
        yield f"On {when(last.day)} it {since}."
    if not draws[-1].usable:
        yield f"The draw of {when(draws[-1].day)} cannot be judged, and is passed over."
    if others:
        yield f"Also called at some draw: {several(others)}."
