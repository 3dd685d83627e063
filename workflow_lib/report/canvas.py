"""A figure that is drawn once, saved as PNG and PDF, and put in the page as SVG with values to show on hover."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from workflow_lib.files import atomic
from workflow_lib.outputs import figure_signature
from workflow_lib.report.packing import pack

WIDTH, DPI = 10.0, 200  # inches, and dots per inch
PAGE_HEIGHT = 12.5  # inches of a figure of full width that an A4 page holds
FILE_KINDS = ("png", "pdf")
MAX_VECTOR_POINTS = 2000  # more are drawn as an image, which keeps the page and the PDF quick
INK, FAINT = "#222222", "#DDDDDD"
_CJK_FONTS = ("Noto Sans CJK JP", "Hiragino Sans GB", "Microsoft YaHei", "Arial Unicode MS")
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "figure.labelsize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.titley": 1.0,  # a fixed place spares a slow search for it
    "image.interpolation_stage": "data",  # the same pixels as from enlarging four colour channels, in less time
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a name is a $
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "cytosift",  # the same bytes on every run
}


@dataclass(frozen=True, eq=False)
class Hover:
    """Values by label at points, or in boxes of `size` (width, height) around them. A label ending in % is a share."""

    axes: Axes
    x: ArrayLike
    y: ArrayLike
    values: Mapping[str, Any]
    size: tuple[ArrayLike, ArrayLike] | None = None


@dataclass(eq=False)
class Plot:
    name: str  # of its files
    title: str
    caption: str
    figure: Figure
    hovers: list[Hover] = field(default_factory=list)


@contextmanager
def house_style() -> Iterator[None]:
    """Matplotlib's defaults and ours, whatever the user's own settings are."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = {"font.family": ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]}
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with style.context(["default", _STYLE | fonts]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page still shows it, in the browser's fonts
        yield


def single(height: float, width: float = WIDTH) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def panels(n: int, height: float, most_columns: int = 4, margin: float = 0.4) -> tuple[Figure, list[Axes]]:
    """A grid of `n` axes, each about `height` inches tall."""
    rows = ceil(n / most_columns)
    columns = ceil(n / rows)
    width = min(WIDTH, 2 + columns * (WIDTH - 1) / most_columns)
    figure = Figure((width, rows * height + margin), layout=ConstrainedLayoutEngine(wspace=0.06, h_pad=0.07))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(n)]


def percent_axis(axis: Any, ticks: int = 4) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 6):g}%"))


def dots(axes: Axes, x: ArrayLike, y: ArrayLike, colour: Any, panels_alike: int = 1) -> None:
    n = np.size(x)
    size, alpha = (20, 0.9) if n <= 40 else (10, 0.7) if n <= 400 else (4, 0.5)
    rim = 0.3 if n <= 400 else 0  # so that pale colours show
    as_image = n * panels_alike > MAX_VECTOR_POINTS
    axes.scatter(x, y, size, facecolor=colour, edgecolor="#444444", lw=rim, alpha=alpha, rasterized=as_image)


def save_plot(plot: Plot, folder: Path) -> None:
    lay_out(plot)
    for kind in FILE_KINDS:
        save_file(plot, folder, kind)


def lay_out(plot: Plot) -> Plot:
    if engine := plot.figure.get_layout_engine():
        engine.execute(plot.figure)
    plot.figure.set_layout_engine(None)  # or each format would lay it out again
    return plot


def save_file(plot: Plot, folder: Path, kind: str) -> None:
    signature = figure_signature(plot.name)
    with atomic(folder / f"{plot.name}.{kind}") as partial:
        if kind == "png":
            plot.figure.savefig(partial, dpi=DPI, metadata={"Source": signature}, pil_kwargs={"compress_level": 3})
        else:
            plot.figure.savefig(partial, dpi=DPI, metadata={"CreationDate": None, "Subject": signature})


def page_figure(plot: Plot) -> dict[str, Any]:
    """What the page needs of a plot that is laid out."""
    figure = plot.figure
    text = io.StringIO()
    figure.savefig(text, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue()
    return {
        "name": plot.name,
        "title": plot.title,
        "caption": plot.caption,
        "width": round(figure.get_figwidth() / WIDTH, 2),
        "cuts": _page_cuts(figure),
        "svg": svg[svg.index("<svg") :],
        "hovers": [_packed(hover, figure) for hover in plot.hovers],
    }


def _page_cuts(figure: Figure) -> list[float]:
    """Where a tall figure's pages begin and end, as fractions from the top. No panel is cut."""
    page = PAGE_HEIGHT / figure.get_figheight()
    if page >= 1:
        return []
    boxes = [box.transformed(figure.transFigure.inverted()) for axes in figure.axes if (box := axes.get_tightbbox())]
    tops = sorted(1 - box.y1 - 0.03 / figure.get_figheight() for box in boxes)
    gaps = [top for top in tops if not any(1 - box.y1 < top < 1 - box.y0 for box in boxes)]
    cuts = [0.0]
    for gap, following in pairwise([*gaps[1:], 1]):
        if following - cuts[-1] > page:
            cuts.append(round(float(gap), 4))
    return [*cuts, 1] if len(cuts) > 1 else []


def _packed(hover: Hover, figure: Figure) -> dict[str, Any]:
    """Positions become fractions of the figure, from its top left."""
    x, y = np.broadcast_arrays(np.asarray(hover.x, float), np.asarray(hover.y, float))
    to_figure = hover.axes.transData + figure.transFigure.inverted()
    centre = to_figure.transform(np.column_stack([x.ravel(), y.ravel()]))
    layer: dict[str, Any] = {"x": pack(centre[:, 0]), "y": pack(1 - centre[:, 1])}
    if hover.size:
        unit = abs(np.diff(to_figure.transform([(0, 0), (1, 1)]), axis=0))[0]
        layer |= {"width": _column(hover.size[0] * unit[0], x), "height": _column(hover.size[1] * unit[1], x)}
    values = [(label, _column(own, x, exact=not label.endswith("%"))) for label, own in hover.values.items()]
    return layer | {"values": values}


def _column(values: ArrayLike, like: np.ndarray, exact: bool = False) -> dict[str, Any]:
    return pack(values if np.size(values) == 1 else np.broadcast_to(values, like.shape), exact=exact)
