"""Figures of the whole cohort: composition, fit, and agreement between methods."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter

from workflow_lib.io.names import is_unknown
from workflow_lib.report.canvas import FAINT, INK, Hover, Plot, dots, panels, percent_axis, single
from workflow_lib.report.cohort import HUES, Cohort
from workflow_lib.report.detections import SEEN
from workflow_lib.report.markers import fitted_levels, marker_names
from workflow_lib.report.wording import percent, short
from workflow_lib.stats.comparisons import contrasts
from workflow_lib.stats.study import GENOMES_PER_NG

NAMED_SAMPLES, FEW_SAMPLES, FIT_PANELS, FIT_MARKERS, AGREEMENT_POINTS = 50, 3, 4, 2000, 4000
OTHER, FAILED = "all other types", "failed: no usable estimate"
_MARKS = {"warn": "(!)", "fail": "(failed)"}


def composition_plots(cohort: Cohort) -> Iterator[Plot]:
    yield _composition(cohort)
    if 0 < len(cohort.trusted) <= FEW_SAMPLES:
        yield _estimates(cohort)
    elif len(cohort.trusted) and len(_stacked(cohort)) < cohort.shares.shape[1]:
        yield _every_type(cohort)
    study = cohort.findings.study
    if study.columns.concentration:
        genomes = study.table[study.columns.concentration].reindex(cohort.shares.index) * GENOMES_PER_NG
        usable = genomes[cohort.trusted.index].dropna()
        grouped = study.columns.group and study.table[study.columns.group].reindex(usable.index).notna().any()
        if usable.any() and not grouped:  # or they are drawn by group
            yield _composition(cohort, genomes.to_numpy())


def quality_plots(cohort: Cohort) -> Iterator[Plot]:
    yield _fit(cohort)
    if len(cohort.methods) > 1 and len(cohort.trusted):
        yield _agreement(cohort)


def _stacked(cohort: Cohort) -> list[str]:
    """As many types as have colours that can be told apart."""
    known = [name for name in cohort.shares if not is_unknown(name)]
    hidden = known[len(HUES) :] if len(known) > len(HUES) + 1 else []
    return [name for name in cohort.shares if name not in hidden]


def _composition(cohort: Cohort, genomes: np.ndarray | None = None) -> Plot:
    """As shares, or in genome equivalents if each sample's `genomes` per mL are given."""
    shares = cohort.trusted.reindex(cohort.shares.index)
    shown = shares[_stacked(cohort)].fillna(0)
    names, colours, parts = list(shown), [cohort.colours[name] for name in shown], shown.to_numpy()
    if len(names) < shares.shape[1]:
        names, colours = [*names, OTHER], [*colours, "#E3E3E3"]
        parts = np.column_stack([parts, shares.drop(columns=shown.columns).sum(axis=1)])
    failed = (cohort.qc["verdict"] == "fail").to_numpy()
    if genomes is not None:
        parts = parts * np.nan_to_num(genomes)[:, None]
    full = max(parts.sum(axis=1).max(), 1)
    ends, edges = parts.cumsum(axis=1), np.arange(len(parts) + 1) - 0.5
    beside = _height(cohort) >= 0.19 * len(names) + 0.6  # is there room for the legend?
    figure, axes = single(_height(cohort) + (0 if beside else 0.5 + 0.05 * len(names)))
    handles: list[Patch] = []
    for part, end, colour in zip(parts.T, ends.T, colours, strict=True):
        handles.append(axes.stairs(end, edges, baseline=end - part, orientation="horizontal", fill=True, color=colour))
    if failed.any():
        look: dict[str, Any] = {"facecolor": "white", "edgecolor": "#999999", "hatch": "////", "linewidth": 0}
        axes.stairs(failed * full, edges, orientation="horizontal", fill=True, **look)
        handles.append(Patch(**look))
    if len(parts) <= NAMED_SAMPLES:
        axes.hlines(edges, 0, full, color="white", lw=2.5)
    _sample_axis(axes, cohort)
    axes.set(xlim=(0, full), xlabel="Share of the DNA" if genomes is None else "Genome equivalents per mL")
    percent_axis(axes.xaxis, 5)
    if genomes is not None:
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    labels = [*map(cohort.label, names), FAILED][: len(handles)]
    place: Any = "outside right upper" if beside else "outside lower center"
    figure.legend(handles, labels, loc=place, ncols=1 if beside else 4, handlelength=1.1, labelspacing=0.35)
    samples, rows = shares.index.to_numpy(object), np.arange(len(parts))
    values = {"Sample": samples[:, None], "Cell type": np.array(names, object)}
    values["Share%" if genomes is None else "Genomes per mL"] = parts
    hovers = [
        Hover(axes, full / 2, rows[failed], {"Sample": samples[failed], "Verdict": FAILED}, (full, 1)),
        Hover(axes, ends - parts / 2, rows[:, None], values, (parts, 1)),
    ]
    caption = f"Each bar is a sample, as estimated by {cohort.headline}."
    if genomes is not None:
        caption += " Its shares are multiplied by its concentration of DNA."
        caption += " A sample without a concentration has no bar." * bool(np.isnan(genomes).any())
    elif (cohort.trusted.sum(axis=1) < 0.99).any():
        caption += " A bar stops short of 100% by the share that is not given to any type, such as the tumour's."
    if (cohort.qc["verdict"] == "warn").any() and len(parts) <= NAMED_SAMPLES:
        caption += " (!) marks a warning."
    if genomes is not None:
        return Plot("genome_equivalents", "Genome equivalents in each sample", caption, figure, hovers)
    return Plot("composition", "Composition of each sample", caption, figure, hovers)


def _every_type(cohort: Cohort) -> Plot:
    shares = cohort.trusted.reindex(cohort.shares.index)
    names, parts = shares.columns.to_numpy(object), shares.to_numpy()
    figure, axes = single(_height(cohort) + 0.06 * max(len(cohort.label(name)) for name in names))
    image = axes.imshow(parts.clip(0), "Blues", PowerNorm(0.5, 0), aspect="auto", interpolation="none")
    axes.set_xticks(range(len(names)), map(cohort.label, names), rotation=90, fontsize=min(9, 480 / len(names)))
    _sample_axis(axes, cohort)
    axes.set_facecolor(FAINT)
    ticks = [tick for tick in (0, 0.01, 0.05, 0.1, 0.25, 0.5, 1) if tick <= np.nanmax(parts)]
    figure.colorbar(image, ticks=ticks, format="{x:.0%}", label="Share of the DNA", shrink=0.6, pad=0.02)
    values = {"Sample": shares.index.to_numpy(object)[:, None], "Cell type": names, "Share%": parts}
    hover = Hover(axes, np.arange(len(names)), np.arange(len(parts))[:, None], values, (1, 1))
    caption = "The colour scale is stretched so that small shares show."
    caption += " Failed samples are grey." if len(cohort.trusted) < len(shares) else ""
    return Plot("proportions", "Every cell type in every sample", caption, figure, [hover])


def _estimates(cohort: Cohort) -> Plot:
    names = np.array([*cohort.shares, *cohort.sums], object)
    shares = cohort.estimates[cohort.headline].loc[cohort.trusted.index]
    tables = (shares, cohort.headline_column("lower"), cohort.headline_column("upper"), cohort.detection_limits)
    figure, grid = panels(len(shares), 0.21 * len(names) + 0.6, most_columns=len(shares))
    rows, hovers = np.arange(len(names)), []
    for axes, sample in zip(grid, shares.index, strict=True):
        share, lower, upper, limit = (table.loc[sample].reindex(names).to_numpy(float) for table in tables)
        axes.barh(rows, share, 0.7, color=[cohort.colours[name] for name in names])
        axes.hlines(rows, lower, upper, color="white", lw=2.4)
        axes.hlines(rows, lower, upper, color=INK, lw=1.2)
        axes.plot(limit, rows, "|", color="#D55E00", markersize=9, markeredgewidth=1.5)
        calls = cohort.detections[cohort.detections["sample"] == sample].set_index("cell_type")["call"]
        calls = calls.reindex(names, fill_value="").to_numpy(object)
        for row in rows[np.isin(calls, SEEN)]:
            axes.text(1.01, row, "detected", transform=axes.get_yaxis_transform(), va="center", size=8, weight="bold")
        axes.set_yticks(rows, map(cohort.label, names) if axes is grid[0] else [])
        axes.set(title=_marked(cohort, sample, 22, "\n"), ylim=(len(names) - 0.4, -0.6), xlabel="Share of the DNA")
        percent_axis(axes.xaxis)
        values = {"Sample": sample, "Cell type": names, "Share%": share}
        values |= {"From%": lower, "To%": upper, "Detection limit%": limit, "Detection": calls}
        hovers.append(Hover(axes, np.mean(axes.get_xlim()), rows, values, (np.ptp(axes.get_xlim()), 1)))
    caption = "Where the method gives them, black lines are 95% intervals and orange ticks are detection limits."
    return Plot("estimates", "Every cell type", caption, figure, hovers)


def _fit(cohort: Cohort) -> Plot:
    table = cohort.results.samples
    rows = np.unique(np.linspace(0, len(table.markers) - 1, FIT_MARKERS).astype(np.intp))
    shares = cohort.shares
    observed = table.take_markers(rows).take_names(list(shares.index)).levels
    fitted = fitted_levels(cohort, rows)
    misfit = np.sqrt((pd.DataFrame(observed - fitted) ** 2).mean(axis=1)).sort_values()
    chosen = misfit.index[np.unique(np.linspace(0, len(misfit) - 1, FIT_PANELS).round().astype(int))]
    figure, grid = panels(len(chosen), 2.6)
    names, hovers = marker_names(table.markers.iloc[rows]), []
    for axes, row in zip(grid, chosen, strict=True):
        sample = shares.index[row]
        axes.axline((0, 0), (1, 1), color=FAINT, zorder=0)
        dots(axes, fitted[row], observed[row], "#4477AA", len(grid))
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), title=_marked(cohort, sample, 22, "\n"))
        if np.isfinite(misfit[row]):
            axes.text(0, 1, f"typical miss {percent(misfit[row])}", va="top", fontsize=8)
        percent_axis(axes.xaxis, 3)
        percent_axis(axes.yaxis, 3)
        values = {"Sample": sample, "Marker": names, "Observed%": observed[row], "Fitted%": fitted[row]}
        hovers.append(Hover(axes, fitted[row], observed[row], values))
    figure.supxlabel("Methylation that the estimated mixture predicts")
    grid[0].set_ylabel("Methylation observed")
    caption = "Each dot is a marker. Far from the diagonal, the atlas does not explain the sample or reads are few."
    if len(chosen) < len(shares):
        caption += " The samples shown run from the cohort's closest fit to its worst."
    return Plot("fit", "Observed against fitted methylation", caption, figure, hovers)


def _agreement(cohort: Cohort) -> Plot:
    figure, grid = panels(len(cohort.methods) - 1, 2.8)
    hovers = []
    for axes, method in zip(grid, cohort.methods[1:], strict=True):
        both = pd.concat([cohort.trusted.stack(), cohort.estimates[method].stack()], axis=1, join="inner").dropna()
        both = both.sample(min(len(both), AGREEMENT_POINTS), random_state=0)
        samples, names = (both.index.get_level_values(level).to_numpy(object) for level in (0, 1))
        x, y = both.to_numpy().T
        axes.axline((0, 0), (0.01, 0.01), color=FAINT, zorder=0)
        dots(axes, x, y, [cohort.colours[name] for name in names] or INK, len(grid))
        top = both.to_numpy().max(initial=0.01)
        axes.set(xlabel=cohort.headline, ylabel=method, xlim=(-0.03 * top, 1.05 * top), ylim=(-0.03 * top, 1.05 * top))
        percent_axis(axes.xaxis)
        percent_axis(axes.yaxis)
        hovers.append(
            Hover(axes, x, y, {"Sample": samples, "Cell type": names, f"{cohort.headline}%": x, f"{method}%": y})
        )
    caption = "Each dot is a cell type in a sample, in the type's colour. Methods that agree lie on the diagonal."
    if cohort.trusted.size > AGREEMENT_POINTS:
        caption += f" A random {AGREEMENT_POINTS:,} are drawn."
    return Plot("agreement", "Agreement between methods", caption, figure, hovers)


def _height(cohort: Cohort) -> float:
    return 0.8 + min(0.22 * len(cohort.shares), 7.5)


def _marked(cohort: Cohort, sample: str, length: int = 28, gap: str = " ") -> str:
    return gap.join(filter(None, [cohort.label(sample, length), _MARKS.get(cohort.qc["verdict"][sample])]))


def _sample_axis(axes: Axes, cohort: Cohort) -> None:
    """Samples from top to bottom: by name if there is room, and by group."""
    n = len(cohort.shares)
    named = cohort.shares.index if n <= NAMED_SAMPLES else []
    axes.set_yticks(range(len(named)), [_marked(cohort, sample) for sample in named])
    axes.set_ylim(n - 0.5, -0.5)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    if cohort.groups is None:
        axes.set_ylabel("" if len(named) else f"{n:,} samples")
        return
    sizes = cohort.groups.groupby(cohort.groups, sort=False).size()
    ends = sizes.cumsum().to_numpy() - 0.5
    line = axes.get_yaxis_transform()
    axes.hlines(ends[:-1], 0, 1, color=INK, lw=1.2, transform=line)
    place, side = (1.01, "left") if len(named) else (-0.01, "right")
    study, labelled = cohort.findings.study, -np.inf
    if any(contrast.needs_column for contrast in contrasts(study) if contrast.column == study.columns.group):
        axes.text(place, 1, f"{short(str(study.columns.group), 22)}:", transform=axes.transAxes, ha=side, va="bottom")
    for (name, size), middle in zip(sizes.items(), ends - sizes.to_numpy() / 2, strict=True):
        if middle - labelled >= n / 55:  # or the labels would overlap
            axes.text(
                place, middle, f"{cohort.label(name, 22)} ({size})", transform=line, ha=side, va="center", weight="bold"
            )
            labelled = middle
