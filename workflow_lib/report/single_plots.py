"""One plot at a time on the user's own axes, in the report's colours and order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workflow_lib.errors import InputError, suggest
from workflow_lib.report.canvas import FAINT, INK, dots, percent_axis
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.markers import fitted_levels

MARKS = {"ok": "", "warn": " (!)", "fail": " (failed)"}
CALL_COLOURS = {"raised": "#B2182B", "lowered": "#2166AC", "normal": INK, "uncertain": "#AAAAAA"}
MOST_TYPES, MOST_NAMES = 10, 60
SHARE = "Share of the DNA"


def composition(axes: Axes, cohort: Cohort) -> None:
    shares = cohort.trusted.reindex(cohort.shares.index).fillna(0).clip(lower=0)
    parts = {name: (shares[name], cohort.colours[name]) for name in shares.columns[:MOST_TYPES]}
    if shares.shape[1] > MOST_TYPES:
        parts["all other types"] = shares.iloc[:, MOST_TYPES:].sum(axis=1), FAINT
    rows, left, bars = np.arange(len(shares)), np.zeros(len(shares)), []
    for part, colour in parts.values():
        bars.append(axes.barh(rows, part, left=left, color=colour))
        left = left + part.to_numpy()
    _name_rows(axes, [_marked(cohort, sample) for sample in shares.index])
    axes.set(xlim=(0, max(1, left.max())), xlabel=SHARE)
    percent_axis(axes.xaxis, 5)
    axes.legend(bars, map(_plain, parts), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def estimates(axes: Axes, cohort: Cohort, sample: str | None) -> None:
    sample, names = _one(sample, list(cohort.qc.index), "sample"), cohort.types
    tables = (cohort.estimates[cohort.headline], *map(cohort.headline_column, ("lower", "upper")))
    share, lower, upper = (table.loc[sample].reindex(names).to_numpy(float) for table in tables)
    rows = np.arange(len(names))
    axes.barh(rows, share, 0.7, color=[cohort.colours[name] for name in names])
    axes.hlines(rows, lower, upper, color=INK)
    _name_rows(axes, [_plain(name) for name in names])
    axes.set(title=_marked(cohort, sample), xlabel=SHARE)
    percent_axis(axes.xaxis)


def excess(axes: Axes, cohort: Cohort, sample: str | None) -> None:
    if (table := cohort.results.excess) is None:
        raise InputError("These results have no controls. Give `controls`, or call compare_with_controls first.")
    sample = _one(sample, list(cohort.qc.index), "sample")
    own = table[table["sample"] == sample].reset_index(drop=True)
    axes.axvline(0, color=FAINT, zorder=0)
    for call, rows in own.groupby("call"):
        axes.hlines(rows.index, rows["lower"], rows["upper"], color=CALL_COLOURS[call])
        axes.plot(rows["excess"], rows.index, "o", color=CALL_COLOURS[call], label=call)
    _name_rows(axes, [_plain(name) for name in own["cell_type"]])
    axes.set(title=_marked(cohort, sample), xlabel=f"{SHARE}, beyond the controls'")
    percent_axis(axes.xaxis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def groups(axes: Axes, cohort: Cohort, cell_type: str) -> None:
    study = cohort.findings.study
    if not study.columns.group:
        raise InputError("These results have no groups. Give a `sheet` with a column 'group'.")
    cell_type = _one(cell_type, cohort.types, "cell type")
    shares = cohort.findings.outcomes[cohort.headline, cell_type]  # of the samples that did not fail
    table = pd.DataFrame({"share": shares, "group": study.table[study.columns.group]}).dropna()
    by_group = table.groupby("group", observed=False)["share"]
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(table))
    dots(axes, table["group"].cat.codes + jitter, table["share"], cohort.colours[cell_type])
    places = np.arange(len(sizes := by_group.size()))
    axes.hlines(by_group.median(), places - 0.3, places + 0.3, color=INK)
    axes.set_xticks(places, [_plain(f"{name} ({size})") for name, size in sizes.items()])
    axes.set(title=_plain(cell_type), ylabel=SHARE)
    percent_axis(axes.yaxis)


def fit(axes: Axes, cohort: Cohort, sample: str | None) -> None:
    sample, table = _one(sample, list(cohort.qc.index), "sample"), cohort.results.samples
    fitted = fitted_levels(cohort, np.arange(len(table.markers)))[cohort.shares.index.get_loc(sample)]
    axes.axline((0, 0), (1, 1), color=FAINT, zorder=0)
    dots(axes, fitted, table.levels[table.names.index(sample)], "#4477AA")
    axes.set(title=_marked(cohort, sample), xlabel="Methylation that the mixture predicts")
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), ylabel="Methylation observed")
    percent_axis(axes.xaxis)
    percent_axis(axes.yaxis)


def _one(name: str | None, names: Sequence[str], noun: str) -> str:
    if name is None and len(names) == 1:
        return names[0]
    if str(name) not in names:
        problem = f"Name the {noun} to plot." if name is None else f"There is no {noun} '{name}'."
        raise InputError(f"{problem} {suggest(str(name), names[:100])}")
    return str(name)


def _plain(text: str) -> str:
    """Matplotlib reads what stands between dollar signs as a formula."""
    return text.replace("$", r"\$")


def _marked(cohort: Cohort, sample: str) -> str:
    return _plain(sample) + MARKS[cohort.qc["verdict"][sample]]


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    shown = names if len(names) <= MOST_NAMES else []
    axes.set_yticks(range(len(shown)), shown)
    axes.set_ylim(len(names) - 0.5, -0.5)
