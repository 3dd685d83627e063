"""The libraries: fragment sizes, M-bias, sex and the reads' quality, with a curve or a dot for each sample."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from workflow_lib.qc.molecules import LONG, MIN_FRAGMENTS
from workflow_lib.qc.review import WHITE_CELLS
from workflow_lib.qc.sex import FEMALE, MALE
from workflow_lib.report.canvas import FAINT, INK, MAX_VECTOR_POINTS, Hover, Plot, dots, panels, percent_axis, single
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.tables import Column, Table
from workflow_lib.report.wording import number, percent, several

BLUE, ORANGE, GREY = "#4477AA", "#D55E00", "#999999"
SIZE_STEP = 5
MIN_CALLS = 20  # at a position, for its level to be drawn
HOVER_POINTS = 4000
_ENDS = {"5p": "first", "3p": "last"}
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "cpg_methylation": ("CpG methylation", percent),
    "median_fragment_size": ("Median size", number),
    "long_fragments": (f"Over {LONG} bases", percent),
    "gain_if_doubled": ("Gain from twice the reads", percent),
    "q30_bases": ("Q30 bases", percent),
    "inferred_sex": ("Sex in the data", str),
    "sheet_sex": ("Sex in the sheet", str),
}


def library_table(cohort: Cohort) -> Table:
    qc = cohort.qc.replace("", np.nan)
    columns = [
        Column(heading, "text" if form is str else "number", ["" if pd.isna(v) else form(v) for v in qc[column]])
        for column, (heading, form) in _COLUMNS.items()
        if column in qc and qc[column].notna().any()
    ]
    for mate in (1, 2):
        masks = qc.reindex(columns=[f"masked_{end}_r{mate}" for end in _ENDS]).fillna(0).to_numpy()
        cells = [", ".join(f"{end} {n:.0f}" for end, n in zip(_ENDS.values(), row, strict=True) if n) for row in masks]
        columns += [Column(f"Masked in read {mate}", "text", cells)] * any(cells)
    return Table([Column("Sample", "sample", list(qc.index)), *columns] if columns else [])


def library_plots(cohort: Cohort) -> list[Plot]:
    plots = (draw(cohort) for draw in (_sizes, _mbias, _sex, _reads))
    return [plot for plot in plots if plot]


def _curves(axes: Axes, table: pd.DataFrame, x: str, y: str, colour: str, samples: int) -> None:
    """A line for each sample and read, which breaks where `y` is NaN."""
    lines = [rows[[x, y]].to_numpy(float) for _, rows in table.groupby([c for c in ("sample", "read") if c in table])]
    width, alpha = (1.2, 0.8) if samples <= 12 else (0.7, 0.5) if samples <= 100 else (0.4, 0.2)
    as_image = len(table) > MAX_VECTOR_POINTS
    axes.add_collection(LineCollection(lines, colors=colour, lw=width, alpha=alpha, rasterized=as_image))
    axes.autoscale_view()


def _hover(axes: Axes, table: pd.DataFrame, x: str, y: str, labels: dict[str, str]) -> Hover:
    table = table.dropna(subset=y)
    table = table.sample(min(len(table), HOVER_POINTS), random_state=0)
    values = {label: table[column].to_numpy() for label, column in labels.items()}
    return Hover(axes, table[x], table[y], {"Sample": table["sample"].to_numpy(object), **values})


def _legend(figure: Figure, colours: dict[str, str], marker: str = "") -> None:
    handles = [Line2D([], [], color=colour, marker=marker, lw=0 if marker else 1.5) for colour in colours.values()]
    figure.legend(handles, colours, loc="outside upper right", ncols=len(colours))


def _sizes(cohort: Cohort) -> Plot | None:
    if (table := cohort.results.fragment_sizes) is None or table.empty:
        return None
    steps = table["size"] // SIZE_STEP
    counts = table.groupby(["sample", steps])["fragments"].sum().unstack(fill_value=0)
    counts = counts[counts.sum(axis=1) >= MIN_FRAGMENTS].reindex(columns=range(steps.max() + 2), fill_value=0)
    if counts.empty:
        return None
    shares = counts.div(counts.sum(axis=1), axis=0)
    longest = max((shares.cumsum(axis=1) < 0.995).sum(axis=1).max() + 2, 400 // SIZE_STEP)
    table = shares.iloc[:, :longest].stack().rename("share").reset_index()
    table["size"] = table["size"] * SIZE_STEP + SIZE_STEP // 2
    flagged = cohort.qc.index[cohort.qc["reasons"].str.contains(WHITE_CELLS, regex=False)]
    figure, axes = single(3.2)
    axes.axvline(LONG, color=FAINT, zorder=0)
    spoiled = table["sample"].isin(flagged)
    _curves(axes, table[~spoiled], "size", "share", BLUE, len(counts))
    _curves(axes, table[spoiled], "size", "share", ORANGE, len(flagged))
    if len(flagged):
        _legend(figure, {f"White-cell DNA: {several(map(cohort.label, flagged), most=2)}": ORANGE, "Others": BLUE})
    axes.set(xlabel="Fragment size (bases)", ylabel=f"Fragments in each {SIZE_STEP} bases", xlim=0, ylim=0)
    percent_axis(axes.yaxis)
    caption = (
        "Each line is a sample. Cell-free DNA peaks near 167 bases, and little of it lies beyond the grey line. "
        "A peak with many long fragments suggests DNA from white cells. Sheared DNA has one broad hump."
    )
    hover = _hover(axes, table, "size", "share", {"Size": "size", "Fragments%": "share"})
    return Plot("fragment_sizes", "Fragment sizes", caption, figure, [hover])


def _mbias(cohort: Cohort) -> Plot | None:
    if (table := cohort.results.mbias) is None or not (table["depth"] >= MIN_CALLS).any():
        return None
    table = table.assign(level=(table["meth"] / table["depth"]).where(table["depth"] >= MIN_CALLS))
    figure, grid = panels(table["read"].nunique(), 2.8, most_columns=2)
    samples, hovers = table["sample"].nunique(), []
    for axes, (mate, rows) in zip(grid, table.groupby("read"), strict=True):
        masked = rows["masked"].astype(bool)
        # The orange line runs on to the first position that counts, or a mask of one position would not show.
        by_sample = masked.groupby(rows["sample"])
        near = masked | by_sample.shift(1, fill_value=False) | by_sample.shift(-1, fill_value=False)
        for shown, colour in ((~masked, BLUE), (near, ORANGE)):
            _curves(axes, rows.assign(level=rows["level"].where(shown)), "position", "level", colour, samples)
        axes.set(title=f"Read {mate}", xlabel="Position in the read", ylim=(0, 1.02))
        percent_axis(axes.yaxis, 6)
        labels = {"Position": "position", "Methylation%": "level", "Calls": "depth"}
        hovers.append(_hover(axes, rows, "position", "level", labels))
    grid[0].set_ylabel("CpG methylation")
    _legend(figure, {"Counted": BLUE, "Masked": ORANGE} if table["masked"].any() else {"Nothing was masked": BLUE})
    caption = (
        "Each line is a sample, before masking. Methylation should not depend on the position in the read. "
        "Where it does, as after end repair, those positions are masked and their calls are not counted."
    )
    return Plot("mbias", "M-bias", caption, figure, hovers)


def _sex(cohort: Cohort) -> Plot | None:
    qc = cohort.qc.reindex(columns=["chrx_coverage", "chry_coverage", "sheet_sex", "inferred_sex"])
    if (qc := qc.dropna(subset="chrx_coverage").fillna("")).empty:
        return None
    x, y = (qc[column].to_numpy(float) for column in ("chrx_coverage", "chry_coverage"))
    figure, axes = single(3.2, 5.5)
    colours = {FEMALE: ORANGE, MALE: BLUE}
    dots(axes, x, y, [colours.get(sex, GREY) for sex in qc["sheet_sex"]])
    for sex, colour in colours.items():
        wrong = (qc["sheet_sex"] == sex) & ~qc["inferred_sex"].isin([sex, ""])
        axes.scatter(x[wrong], y[wrong], 70, colour, edgecolors=INK, linewidths=1.5)
    _legend(figure, {f"The sheet says {sex}": colour for sex, colour in colours.items()} | {"Not stated": GREY}, "o")
    axes.set(xlim=(0, max(1.5, 1.05 * x.max())), ylim=(-0.03, max(0.7, 1.1 * y.max())))
    axes.set(xlabel="Coverage of X, relative to the other chromosomes", ylabel="Coverage of Y")
    caption = (
        "Each dot is a sample. Men have X near 0.5 and reads on Y; women have X near 1 and next to none on Y. "
        "A large dot differs from the sheet, and may be a swapped sample."
    )
    values = {"Sample": qc.index.to_numpy(object), "X": x, "Y": y, "In the data": qc["inferred_sex"].to_numpy(object)}
    return Plot("sex", "Sex chromosomes", caption, figure, [Hover(axes, x, y, values)])


def _reads(cohort: Cohort) -> Plot | None:
    if (table := cohort.results.read_quality) is None or table.empty:
        return None
    figure, grid = panels(3, 2.5, most_columns=3)
    titles = {"quality": "Mean base quality", "C": "Bases that are C", "adapter": "Reads that are in the adapter"}
    colours, hovers = {1: BLUE, 2: ORANGE}, []
    for axes, (column, title) in zip(grid, titles.items(), strict=True):
        for mate, rows in table.groupby("read"):
            _curves(axes, rows, "position", column, colours[mate], table["sample"].nunique())
        top = max(1.1 * table[column].max(), 42 if column == "quality" else 0.1)
        axes.set(title=title, xlabel="Position in the read", ylim=(-0.02 * top, top))
        if column != "quality":
            percent_axis(axes.yaxis)
        labels = {"Read": "read", "Position": "position", title + "%" * (column != "quality"): column}
        hovers.append(_hover(axes, table, "position", column, labels))
    _legend(figure, {f"Read {mate}": colours[mate] for mate in table["read"].unique()})
    caption = (
        "Each line is a sample's reads before trimming, from 5,000 spread through each lane. Conversion leaves few Cs "
        "in read 1 of a directional library. Adapters are expected where fragments are short, and are trimmed."
    )
    return Plot("read_quality", "The reads", caption, figure, hovers)
