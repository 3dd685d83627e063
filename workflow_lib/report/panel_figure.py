"""A targeted panel's error against its size."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from workflow_lib.report.canvas import INK, percent_axis


def draw_curve(axes: Axes, curve: pd.DataFrame, bases: int) -> None:
    """`curve` is a panel's table, and `bases` the size that was chosen."""
    chosen = curve[curve["bases"] == bases].head(1)
    size = curve["bases"].where(curve["bases"] > 0) / 1000
    axes.plot(size, curve["error"], "o-", color="#0072B2", label="Designed panels", zorder=3)
    axes.plot(size, curve["error_of_top_markers"], "s--", color="#888888", ms=4, label="Each type's top markers")
    axes.plot(bases / 1000, chosen["error"], "o", ms=13, mfc="none", color=INK, label="This panel")
    axes.set(xscale="log", xlabel="Size of the panel (kb)", ylabel="Typical error of a proportion")
    axes.set_xticks(size.dropna(), [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in size.dropna()])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    percent_axis(axes.yaxis, 5)
    axes.legend(loc="lower left")
