"""The API's plots. Matplotlib is loaded when the first is drawn."""

from typing import TYPE_CHECKING

from workflow_lib.project.arguments import Named
from workflow_lib.project.origin import Results, findings_of, with_sheet

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_composition(results: Results, *, ax: "Axes | None" = None, method: str | None = None) -> "Axes":
    """A stacked bar for each sample. Like every plot, it is drawn on `ax`, or else on a new figure."""
    return _plot("composition", results, ax, method)


def plot_sample(
    results: Results, sample: str | None = None, *, ax: "Axes | None" = None, method: str | None = None
) -> "Axes":
    """One sample's proportions, with their 95% intervals."""
    return _plot("estimates", results, ax, method, sample)


def plot_excess(results: Results, sample: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """One sample's excess of each type over the controls, with its 95% interval and its call."""
    return _plot("excess", results, ax, None, sample)


def plot_groups(
    results: Results, cell_type: str, sheet: Named | None = None, *, ax: "Axes | None" = None, method: str | None = None
) -> "Axes":
    """One type's proportion in each sample, by group, with each group's median."""
    return _plot("groups", with_sheet(results, sheet, None), ax, method, cell_type)


def plot_fit(results: Results, sample: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """One sample's methylation at each marker, against what its proportions predict."""
    return _plot("fit", results, ax, None, sample)


def _plot(kind: str, results: Results, axes: "Axes | None", method: str | None, *subject: str | None) -> "Axes":
    from workflow_lib.report import single_plots
    from workflow_lib.report.cohort import arrange

    results = results.of_method(method)
    cohort = arrange(results, findings_of(results))
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(layout="constrained")[1]
    getattr(single_plots, kind)(axes, cohort, *subject)
    return axes
