"""Figures of each subject's time course, as a share and in genome equivalents."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from workflow_lib.report.canvas import INK, WIDTH, Hover, Plot
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.courses import Courses
from workflow_lib.report.excess import COLOURS, LOWERED, RAISED
from workflow_lib.report.wording import number, percent
from workflow_lib.stats.study import IN_GENOMES

MOST_PANELS = 12
BAND, UNUSABLE = "#D5E3F0", "#7B8189"
ARROWS = {"risen": "▲ ", "fallen": "▼ "}
FILLS = {RAISED: COLOURS[RAISED], LOWERED: COLOURS[LOWERED]}


def course_plots(cohort: Cohort) -> Iterator[Plot]:
    if (courses := cohort.courses) is None:
        return
    yield _plot(cohort, courses, courses.rows, in_genomes=False)
    measured = courses.rows.dropna(subset="genomes")
    if (measured["genomes"] > 0).any():
        yield _plot(cohort, courses, measured, in_genomes=True)


def _plot(cohort: Cohort, courses: Courses, rows: pd.DataFrame, in_genomes: bool) -> Plot:
    # Every subject's leading type has a panel before any second type does.
    keys = rows[["rank", "place"]].drop_duplicates().sort_values(["rank", "place"]).head(MOST_PANELS)
    shown = [own for _, own in rows.merge(keys).groupby(["place", "rank"])]
    columns = 1 if len(shown) == 1 else 2 if len(shown) <= 6 else 3
    lines = -(-len(shown) // columns)
    figure = Figure((8 if columns == 1 else WIDTH, lines * (4.0, 3.2, 2.6)[columns - 1] + 0.4), layout="constrained")
    hovers = []
    for place, own in enumerate(shown):
        axes = figure.add_subplot(lines, columns, place + 1)
        limits = [np.nan, np.nan]
        if cohort.excess and courses.is_excess:
            limits = list(cohort.excess.ranges.loc[own["cell_type"].iloc[0], ["lower", "upper"]])
        hovers.append(_panel(axes, own, limits, in_genomes, courses.measure, labels=(16, 10, 6)[columns - 1]))
        subject, cell_type = (cohort.label(own[column].iloc[0], 20) for column in ("subject", "cell_type"))
        axes.set_title(subject + (": " if len(subject + cell_type) < 28 else ":\n") + cell_type, weight="bold")
        if place + columns >= len(shown):
            axes.set_xlabel(courses.axis)
    what = "Excess over the controls" if courses.is_excess else "Share of the DNA"
    in_units = f"{'Excess genome' if courses.is_excess else 'Genome'} equivalents per mL"
    figure.supylabel(in_units if in_genomes else what)
    _legend(figure, pd.concat(shown), courses.is_excess, in_genomes)
    caption = "Bars are 95% intervals. The scale is even near zero and logarithmic beyond, so that small values show."
    if in_genomes:
        caption += " These are the shares times each draw's concentration; the calls are those of the shares."
    if (subjects := keys["place"].nunique()) < len(courses.summaries):
        caption += (
            f" {subjects} subjects of {len(courses.summaries):,} are drawn, the largest changes first. "
            "Every subject's course is in the view of each of their samples."
        )
    name, title = ("time_course_genomes", " in genome equivalents") if in_genomes else ("time_course", "")
    return Plot(name, f"Time course{title}", caption, figure, hovers)


def _panel(axes: Axes, own: pd.DataFrame, limits: list[float], in_genomes: bool, measure: str, labels: int) -> Hover:
    x, usable = own["x"].to_numpy(float), own["usable"].to_numpy(bool)
    values = own[list(IN_GENOMES if in_genomes else ("value", "lower", "upper"))].to_numpy(float).T
    whole = own["genomes"].to_numpy(float) if in_genomes else np.ones(len(own))
    even = own["even"].iloc[0] * (np.median(whole) or 1)
    (y, low, high), band = np.arcsinh(values / even), np.arcsinh(np.outer(limits, whole) / even)
    margin = 0.07 * (np.ptp(x) or 7)
    ends = x[0] - margin, x[-1] + margin
    axes.fill_between([ends[0], *x, ends[1]], *np.pad(band, ((0, 0), (1, 1)), "edge"), color=BAND, lw=0)
    axes.axhline(0, color="#999999", lw=0.6)
    # Only a change that was called gets a firm line, so that noise does not look like a trend.
    points, firm = np.column_stack([x, y])[usable], own["step"][usable].isin(ARROWS).to_numpy()[1:]
    steps = np.stack([points[:-1], points[1:]], axis=1)
    axes.add_collection(LineCollection(list(steps[firm]), color=INK, lw=1.7))
    axes.add_collection(LineCollection(list(steps[~firm]), color=UNUSABLE, lw=1, linestyle=":"))
    axes.vlines(x[usable], low[usable], high[usable], color="#666666", lw=1)
    fills = [FILLS.get(state, "white") for state in own["state"][usable]]
    axes.scatter(x[usable], y[usable], 42 if len(x) <= 30 else 12, fills, edgecolor=INK, lw=0.9, zorder=3)
    drawn = np.vstack([y, low, high])[:, usable].ravel()
    bottom, top = np.nanmin([*drawn, *band[0], 0]) - 0.6, np.nanmax([*drawn, *band[1], 2.4]) + 0.3
    top += 0.1 * (top - bottom)
    # A draw that cannot be judged has no value to trust, and keeps only its place in time.
    y = np.where(usable, y, bottom + 0.3)
    axes.plot(x[~usable], y[~usable], "x", color=UNUSABLE, markeredgewidth=1.5)
    for at, height, value, step, judged in zip(x, np.fmax(y, high), values[0], own["step"], usable, strict=True):
        arrow = "" if in_genomes else ARROWS.get(step, "")  # the amount may fall while the share rises
        text = arrow + (number if in_genomes else percent)(value) * (len(x) <= labels)
        if text and judged:
            look: dict[str, Any] = {"ha": "center", "size": 8, "weight": "bold" if arrow else "normal"}
            axes.annotate(text, (at, height), (0, 5), textcoords="offset points", in_layout=False, **look)
    ticks = _ticks(
        even, bottom, top if in_genomes else min(top, np.arcsinh(1.01 / even)), (top - bottom) / (14 + labels)
    )
    names = [f"{tick:,.10g}" if in_genomes else f"{100 * tick:.6g}%" for tick in ticks]
    axes.set_yticks(np.arcsinh(np.array(ticks) / even), names, size=8)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color="#00000014", lw=0.6)
    axes.set(xlim=ends, ylim=(bottom, top))
    unit = "" if in_genomes else "%"
    told = {"Sample": own["sample"], "Day": own["day"]}
    told |= {"Genomes per mL" if in_genomes else f"{measure}%": values[0]}
    told |= {f"From{unit}": values[1], f"To{unit}": values[2]}
    told |= {"Call": own["words"], "Against the first": own["first"], "Against the previous": own["previous"]}
    return Hover(axes, x, y, {label: np.asarray(column) for label, column in told.items()})


def _ticks(even: float, bottom: float, top: float, gap: float) -> list[float]:
    """Zero, powers of ten and three times them, as far as they fit `gap` apart."""
    powers = 10.0 ** (np.ceil(np.log10(even / 2.5)) + np.arange(7))
    ticks = [0.0]
    for tick in (*powers, *-powers, *3 * powers[1:], *-3 * powers[1:]):
        place = np.arcsinh(tick / even)
        if bottom <= place <= top and abs(np.arcsinh(np.array(ticks) / even) - place).min() >= gap:
            ticks.append(tick)
    return sorted(ticks)


def _legend(figure: Figure, rows: pd.DataFrame, is_excess: bool, in_genomes: bool) -> None:
    def mark(shape: str, fill: str, edge: str = INK) -> Line2D:
        return Line2D([], [], linestyle="", marker=shape, markerfacecolor=fill, markeredgecolor=edge)

    entries: dict[str, Any] = {}
    if is_excess:
        entries = {"controls' range (95%)": Patch(color=BAND), "not raised": mark("o", "white")}
        entries |= {state: mark("o", fill) for state, fill in FILLS.items() if (rows["state"] == state).any()}
    entries[f"{'' if in_genomes else '▲▼ '}share changed since the previous draw"] = Line2D([], [], color=INK, lw=1.7)
    entries["share unchanged"] = Line2D([], [], color=UNUSABLE, lw=1, linestyle=":")
    if not rows["usable"].all():
        entries["cannot be judged"] = mark("x", UNUSABLE, UNUSABLE)
    look: dict[str, Any] = {"ncols": len(entries), "columnspacing": 1, "handletextpad": 0.3, "fontsize": 8}
    figure.legend(entries.values(), entries, loc="outside upper center", handlelength=1.3, **look)
