"""Figures of the study: groups, numeric variables and survival."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from workflow_lib.report.canvas import INK, Hover, Plot, dots, panels, percent_axis
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.wording import count, p_value, percent, short
from workflow_lib.stats.comparisons import contrasts
from workflow_lib.stats.findings import SIGNIFICANT, by_sample
from workflow_lib.stats.survival import follow_up, kaplan_meier

GROUP_PANELS, OTHER_PANELS, PLOTTED_VARIABLES = 48, 8, 6
GROUP_ROWS = 100  # groups x rows of panels: a figure about 25 inches tall


def group_plots(cohort: Cohort) -> Iterator[Plot]:
    findings, study = cohort.findings, cohort.findings.study
    shares = findings.outcomes[cohort.headline].dropna(how="all").dropna(how="all", axis=1)
    names: list[str] = []
    for column in study.tested[: 1 + PLOTTED_VARIABLES]:
        x = study.table[column].reindex(shares.index).dropna()
        if x.empty:
            continue
        is_group = column == study.columns.group
        name = "proportions_by_" + ("group" if is_group else re.sub(r"[^a-z0-9]+", "_", column)[:40])
        name += f"_{len(names)}" if name in names else ""
        names.append(name)
        tests = _tests(cohort, findings.group_tests, column)
        if x.dtype != "category":
            yield _trend(cohort, shares.loc[x.index], x, tests, name)
            continue
        yield _by_group(cohort, shares.loc[x.index], x, tests, name, GROUP_PANELS if is_group else OTHER_PANELS)
        if is_group and len(findings.genome_equivalents):
            genomes = by_sample(findings.genome_equivalents, "genomes_per_ml")[cohort.headline]
            if len(x := x[x.index.isin(genomes.index)]):
                tests = _tests(cohort, findings.genome_equivalent_tests, column)
                genomes = genomes.loc[x.index, shares.columns]
                yield _by_group(cohort, genomes, x, tests, "genome_equivalents", OTHER_PANELS)


def survival_plots(cohort: Cohort) -> Iterator[Plot]:
    tests = cohort.findings.survival_tests
    if tests.empty or (tests := tests[tests["method"] == cohort.headline]).empty:
        return
    shown = tests.sort_values(["logrank_p", "p"]).head(OTHER_PANELS)
    figure, grid = panels(len(shown), 2.5)
    hovers, study = [], cohort.findings.study
    for axes, test in zip(grid, shown.itertuples(), strict=True):
        followed = follow_up(study).assign(share=cohort.findings.outcomes[cohort.headline, test.cell_type]).dropna()
        high = followed["share"] > test.median
        for side, half, colour, line in (
            ("above", followed[high], cohort.colours[test.cell_type], "-"),
            ("at or below", followed[~high], "#555555", "--"),
        ):
            time, event = half["time"].to_numpy(), half["event"].to_numpy()
            times, surviving = kaplan_meier(time, event)
            steps = np.r_[times, time.max()], np.r_[surviving, surviving[-1]]
            axes.step(
                *steps, line, where="post", color=colour, lw=1.6, label=f"{side} {percent(test.median)} ({len(half)})"
            )
            then = surviving[np.searchsorted(times, time, side="right") - 1]
            axes.plot(time[event == 0], then[event == 0], "|", color=colour, markersize=5)
            values = {"Sample": half.index.to_numpy(object), "Time": time, "Surviving%": then}
            values |= {
                "At risk": len(time) - np.searchsorted(np.sort(time), time),
                "Half": f"{side} {percent(test.median)}",
            }
            hovers.append(Hover(axes, time, then, values))
        title = f"{_title(cohort, test.cell_type)}\np = {p_value(test.logrank_p)}, q = {p_value(test.logrank_q)}"
        axes.set_title(title, weight="bold" if test.logrank_q < SIGNIFICANT else "normal")
        axes.set(xlim=(0, None), ylim=(0, 1.03))
        axes.legend(fontsize=7.5, loc="upper right" if surviving[-1] < 0.5 else "lower left", borderaxespad=0)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        percent_axis(axes.yaxis)
    figure.supxlabel(short(str(study.columns.time)))
    figure.supylabel("Without an event")
    caption = "Subjects are split at each type's median share, for a log-rank test. Ticks are censored times."
    yield Plot("survival", "Kaplan-Meier curves", caption + _selection(len(shown), len(tests)), figure, hovers)


def _tests(cohort: Cohort, tests: pd.DataFrame, column: str) -> pd.DataFrame:
    """The headline's tests of one column of the sheet, with the group that each concerns."""
    levels = {
        contrast.name: contrast.level for contrast in contrasts(cohort.findings.study) if contrast.column == column
    }
    if tests.empty:
        tests = cohort.findings.group_tests.head(0)
    tests = tests[(tests["method"] == cohort.headline) & tests["contrast"].isin(levels)]
    return tests.assign(level=tests["contrast"].map(levels))


def _leading(values: pd.DataFrame, tests: pd.DataFrame, most: int) -> list[str]:
    """The smallest p first, or without tests the largest type. A type that no sample has is not drawn."""
    by_size = values.mean().sort_values(ascending=False).index
    order = list(dict.fromkeys([*tests.sort_values("p", kind="stable")["cell_type"], *by_size]))
    return [name for name in order if values[name].any()][:most] or order[:1]


def _title(cohort: Cohort, cell_type: str) -> str:
    return textwrap.fill(cohort.label(cell_type, 40), 20)


def _selection(shown: int, total: int) -> str:
    return f" The {shown} leading types of {total} are drawn." if shown < total else ""


def _by_group(
    cohort: Cohort, values: pd.DataFrame, groups: pd.Series, tests: pd.DataFrame, name: str, most: int
) -> Plot:
    absolute = name == "genome_equivalents"
    groups = groups.cat.remove_unused_categories()
    levels, row = list(groups.cat.categories), groups.cat.codes.to_numpy()
    shown = _leading(values, tests, min(most, 4 * max(GROUP_ROWS // len(levels), 1)))
    figure, grid = panels(len(shown), 0.6 + 0.27 * len(levels))
    y = row + np.random.default_rng(0).uniform(-0.25, 0.25, len(row))
    labels = [f"{cohort.label(level, 22)} ({size})" for level, size in groups.value_counts(sort=False).items()]
    low, median, high = (values.groupby(row).quantile(share) for share in (0.25, 0.5, 0.75))
    places, hovers = np.arange(len(levels)), []
    for axes, cell_type in zip(grid, shown, strict=True):
        x, q = values[cell_type].to_numpy(), tests[tests["cell_type"] == cell_type].set_index("level")["q"]
        axes.hlines(places, low[cell_type], high[cell_type], color="#E9E9E9", lw=13, zorder=0)
        dots(axes, x, y, cohort.colours[cell_type], len(grid))
        axes.vlines(median[cell_type], places - 0.36, places + 0.36, color=INK, lw=1.5)
        for level, value in q.items():
            look: dict[str, Any] = {"weight": "bold"} if value < SIGNIFICANT else {"color": "#777777"}
            look |= {"transform": axes.get_yaxis_transform(), "va": "center", "size": 7.5}
            axes.text(1.02, levels.index(level), f"q={p_value(value)}", **look)
        place = axes.get_subplotspec()
        named = labels if place and place.is_first_col() else []
        axes.set_yticks(range(len(named)), named)
        axes.tick_params("y", length=0)
        axes.set_ylim(len(levels) - 0.5, -0.5)
        _value_axis(axes, "x", x, absolute)
        axes.set_title(_title(cohort, cell_type), loc="left", weight="bold" if (q < SIGNIFICANT).any() else "normal")
        label = "Genomes per mL" if absolute else "Share%"
        hovers.append(Hover(axes, x, y, {"Sample": values.index.to_numpy(object), "Cell type": cell_type, label: x}))
    figure.supxlabel("Genome equivalents per mL" if absolute else "Share of the DNA")
    if any(contrast.needs_column for contrast in contrasts(cohort.findings.study) if contrast.column == groups.name):
        figure.supylabel(short(str(groups.name)))
    caption = "Each dot is a sample; the line is the median and the band the middle half. Panels differ in scale."
    if len(tests):
        caption += f" q compares each group with the top one ({levels[0]}), and is bold below {SIGNIFICANT}."
    title = f"{'Genome equivalents' if absolute else 'Proportions'} by {groups.name}"
    return Plot(name, title, caption + _selection(len(shown), values.shape[1]), figure, hovers)


def _trend(cohort: Cohort, values: pd.DataFrame, variable: pd.Series, tests: pd.DataFrame, name: str) -> Plot:
    shown = _leading(values, tests, OTHER_PANELS)
    figure, grid = panels(len(shown), 2.1)
    x, hovers, by_type = variable.to_numpy(), [], tests.set_index("cell_type")
    for axes, cell_type in zip(grid, shown, strict=True):
        y, title, weight = values[cell_type].to_numpy(), _title(cohort, cell_type), "normal"
        dots(axes, x, y, cohort.colours[cell_type], len(grid))
        if cell_type in by_type.index:
            test, ends = by_type.loc[cell_type], np.array([x.min(), x.max()])
            axes.plot(ends, np.nanmean(y) + test["effect"] * (ends - x.mean()), color=INK, lw=1.2)
            title, weight = f"{title}\nq = {p_value(test['q'])}", "bold" if test["q"] < SIGNIFICANT else "normal"
        axes.set_title(title, weight=weight)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        _value_axis(axes, "y", y, absolute=False)
        labelled = {"Sample": values.index.to_numpy(object), "Cell type": cell_type, "Share%": y}
        hovers.append(Hover(axes, x, y, labelled | {f"{variable.name} ": x}))
    figure.supxlabel(short(str(variable.name), 60))
    figure.supylabel("Share of the DNA")
    caption = f"Each dot is one of {count(len(x), 'sample')}, and the line has the slope that was tested."
    return Plot(
        name, f"Proportions by {variable.name}", caption + _selection(len(shown), values.shape[1]), figure, hovers
    )


def _value_axis(axes: Axes, which: str, values: np.ndarray, absolute: bool) -> None:
    top = np.nanmax(values, initial=1 if absolute else 0.001)
    axes.set(**{f"{which}lim": (np.nanmin(values, initial=0) - 0.05 * top, 1.06 * top)})
    axis = getattr(axes, f"{which}axis")
    percent_axis(axis, 3)
    if absolute:
        axis.set_major_formatter(EngFormatter(sep=""))
