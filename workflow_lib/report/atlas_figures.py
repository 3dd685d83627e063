"""Figures of the atlas: its markers, and where the learned unknowns fall among its types."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.analysis.unknowns import cluster, profiles
from workflow_lib.io.names import is_unknown
from workflow_lib.report.canvas import FAINT, Hover, Plot, percent_axis, single
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.markers import marker_names

HEAT_MAP_MARKERS = 600


def marker_plot(cohort: Cohort, markers: Mapping[str, NDArray[np.intp]]) -> Plot:
    atlas = cohort.results.atlas
    most = max(HEAT_MAP_MARKERS // len(markers), 1)
    rows = pd.unique(np.concatenate([own[:most] for own in markers.values()]))
    levels, names = atlas.pooled.levels[:, rows], np.array(atlas.cell_types, object)
    figure, axes = single(0.9 + min(0.2 * len(names), 14))
    image = axes.imshow(levels, "cividis_r", vmin=0, vmax=1, aspect="auto", interpolation="none")
    axes.set_yticks(range(len(names)), map(cohort.label, names), fontsize=min(9, 800 / len(names)))
    axes.set(xticks=[], xlabel=f"{len(rows):,} of the atlas's {len(atlas.pooled.markers):,} markers", facecolor="white")
    percent_axis(figure.colorbar(image, label="Methylation", aspect=min(3 + len(names), 30), pad=0.02).ax.yaxis, 2)
    values = {"Cell type": names[:, None], "Marker": marker_names(atlas.pooled.markers.iloc[rows])}
    hover = Hover(axes, np.arange(len(rows)), np.arange(len(names))[:, None], values | {"Methylation%": levels}, (1, 1))
    caption = (
        "The markers that best set each type apart, type after type. A type that can be measured well has a block of "
        "its own on the diagonal. White is missing."
    )
    return Plot("markers", "The atlas at its markers", caption, figure, [hover])


def unknown_plots(cohort: Cohort) -> Iterator[Plot]:
    for method in cohort.methods:
        if (levels := profiles(cohort.results, method)) is None:
            continue
        from scipy.cluster.hierarchy import dendrogram  # slow to load, and few reports need it

        tree = dendrogram(cluster(levels), no_plot=True)
        names = levels.columns[tree["leaves"]].to_numpy(object)
        figure, axes = single(0.8 + min(0.19 * len(names), 20), width=7)
        # SciPy puts the leaves at 5, 15, 25 and so on.
        axes.plot(np.transpose(tree["dcoord"]), (np.transpose(tree["icoord"]) - 5) / 10, color="#555555", lw=1)
        axes.set_yticks(range(len(names)), map(cohort.label, names))
        axes.set(xlim=(0, None), ylim=(len(names) - 0.4, -0.6), xlabel="Distance (1 - correlation)")
        axes.spines["left"].set_visible(False)
        values, correlations = {"Cell type": names}, levels.corr()
        for row, name in enumerate(names):
            if is_unknown(name):
                axes.axhspan(row - 0.5, row + 0.5, color=FAINT, zorder=0, lw=0)
                axes.get_yticklabels()[row].set_fontweight("bold")
                values[f"Correlation with {name}"] = correlations[name][names].to_numpy()
        hover = Hover(axes, axes.get_xlim()[1] / 2, np.arange(len(names)), values, (axes.get_xlim()[1], 1))
        caption = "Hierarchical clustering of methylation at the markers. Types that join further left are more alike."
        yield Plot(f"unknowns_{method}", f"What {method}'s unknowns resemble", caption, figure, [hover])
