"""The map of calls: samples by cell types."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from workflow_lib.estimators.controls_terms import CONVERSION, FAILED, INSENSITIVE, RELATIVE, TOO_FEW_READS, UNLIKE
from workflow_lib.report.canvas import INK, WIDTH, Hover, Plot
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.excess import COLOURS, LOWERED, NORMAL, RAISED, SUSPECT, WORDS, Excess, signed

NAMED_ROWS, ROW = 50, 0.2  # over all blocks; inches
FILLS = COLOURS | {
    CONVERSION: "#C9A0C4",
    INSENSITIVE: "#D9DCE0",
    TOO_FEW_READS: "#BFC4CA",
    UNLIKE: "#7B8189",
    FAILED: "#2B2F33",
}
SIGNS = {RAISED: "▲", LOWERED: "▼", RELATIVE: "?"}
HEADING: dict[str, Any] = {"weight": "bold", "ha": "right", "va": "bottom"}
NUMBERED = 0.5  # inches of a cell that holds its excess
MOST_SIGNS = 400  # text is slow to draw


def call_plots(cohort: Cohort) -> Iterator[Plot]:
    if (excess := cohort.excess) is None or not excess.made:
        return
    states, values = excess.wide("state"), excess.wide("excess")
    blocks, room, named = _blocks(excess, states, values), NAMED_ROWS, []
    for rows in blocks.values():
        named.append(len(rows) <= room)
        room -= len(rows) * named[-1]
    heights = [
        ROW * len(rows) if shown else min(0.5 + 0.008 * len(rows), 3)
        for rows, shown in zip(blocks.values(), named, strict=True)
    ]
    labels = [cohort.label(name) + " (sum)" * (name in cohort.sums) for name in states]
    width = min(WIDTH, max(7, 3 + 0.6 * len(labels)))
    cell, longest = (width - 2.6) / len(labels), max(map(len, labels))
    flat = 0.07 * longest < cell
    slant = 0 if flat else 45 if cell > 0.3 else 90
    top = 0.1 + 0.062 * longest * np.sin(np.radians(slant))
    figure = Figure((width, sum(heights) + 0.3 * len(blocks) + top + 0.5), layout="constrained")
    grid = figure.subplots(len(blocks), 1, height_ratios=heights, squeeze=False)[:, 0]
    hovers = []
    for axes, (title, rows), shown in zip(grid, blocks.items(), named, strict=True):
        hovers += _block(axes, cohort, states.loc[rows], values.loc[rows], shown, cell)
        axes.annotate(f"{title} ({len(rows):,})", (0, 1), (-4, 3), "axes fraction", "offset points", **HEADING)
    look: dict[str, Any] = {} if flat else {"rotation": slant, "rotation_mode": "anchor", "ha": "left", "va": "center"}
    grid[0].tick_params("x", labeltop=True, labelbottom=False, pad=4 if flat else 6)
    grid[0].set_xticks(range(len(labels)), labels, fontsize=min(9, 480 / len(labels)), **look)
    present = [state for state in FILLS if state in (RAISED, NORMAL) or (states == state).any(axis=None)]
    handles = [Patch(facecolor=FILLS[state], edgecolor="#999999", lw=0.5) for state in present]
    signs = {RELATIVE: SIGNS[RELATIVE]} if cell > NUMBERED else SIGNS
    signs = signs if any(named) else {}
    words = [f"{signs.get(state, '')} {WORDS[state]}".strip() for state in present]
    figure.legend(handles, words, loc="outside upper center", ncols=4 if width > 9 else 3, columnspacing=1.2)
    caption = "Each row is a sample."
    if cell > NUMBERED and any(named):
        caption += " A number is the excess: the share of the DNA beyond what controls have."
    if len(excess.patients) < len(states):
        caption += " Each control is compared with the others, and about 1 in 20 is raised by chance."
    yield Plot("calls", "Calls against the controls", caption, figure, hovers)


def _blocks(excess: Excess, states: pd.DataFrame, values: pd.DataFrame) -> dict[str, pd.Index]:
    """Samples stand together by their largest rise, so that a pattern shows even where a row is a hairline."""
    rises = values.where(states == RAISED).fillna(0).to_numpy()
    raised = (states == RAISED).any(axis=1)
    doubt = (states != NORMAL).sum(axis=1)
    order = states.index[np.lexsort((-doubt * ~raised, -rises.max(axis=1), rises.argmax(axis=1), ~raised))]
    patient, is_raised = order.isin(excess.patients), raised[order].to_numpy()
    blocks = {
        "Raised patients": order[patient & is_raised],
        "Other patients" if (patient & is_raised).any() else "Patients": order[patient & ~is_raised],
        "Controls": order[~patient],
    }
    return {title: rows for title, rows in blocks.items() if len(rows)}


def _block(
    axes: Axes, cohort: Cohort, states: pd.DataFrame, values: pd.DataFrame, named: bool, cell: float
) -> list[Hover]:
    excess = cohort.excess
    assert excess is not None
    (n, k), state, value = states.shape, states.to_numpy(object), values.to_numpy()
    codes = pd.Index(list(FILLS)).get_indexer(state.ravel()).reshape(n, k)
    colours = ListedColormap(list(FILLS.values()))
    axes.imshow(codes, colours, vmin=-0.5, vmax=len(FILLS) - 0.5, aspect="auto", interpolation="none")
    row, column = np.nonzero(np.isin(state, list(SIGNS)))
    if named:
        suspect = excess.people["role"] == SUSPECT
        axes.set_yticks(range(n), [cohort.label(name) + " (suspect)" * bool(suspect[name]) for name in states.index])
        axes.hlines(np.arange(n - 1) + 0.5, -0.5, k - 0.5, color="white", lw=1)
        for y, x in zip(row.tolist(), column.tolist(), strict=True) if cell > 0.1 and len(row) <= MOST_SIGNS else ():
            text = signed(value[y, x]) if cell > NUMBERED and state[y, x] != RELATIVE else SIGNS[state[y, x]]
            colour = "white" if state[y, x] == RAISED else INK
            axes.text(x, y, text, ha="center", va="center_baseline", size=8, color=colour, in_layout=False)
    else:
        # A row may be thinner than a pixel, and no call may vanish.
        axes.set_yticks([])
        for call in (CONVERSION, RELATIVE, LOWERED, RAISED):
            lines, middles = np.nonzero(state == call)
            ends = (middles[:, None] + [-0.5, 0.5, np.nan]).ravel()
            axes.plot(ends, lines.repeat(3), color=FILLS[call], lw=1, solid_capstyle="butt", clip_on=False, zorder=1)
    axes.vlines(np.arange(k - 1) + 0.5, -0.5, n - 0.5, color="white", lw=min(1, 10 * cell))
    axes.set(xlim=(-0.5, k - 0.5), ylim=(n - 0.5, -0.5), xticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    samples, types = states.index.to_numpy(object), states.columns.to_numpy(object)
    words = np.array([WORDS[call] for call in state[row, column]], object)
    cells = {"Sample": samples[row], "Cell type": types[column], "Call": words, "Excess%": value[row, column]}
    whole = {"Sample": samples, "Result": excess.people["finding"][states.index].to_numpy(object)}
    return [Hover(axes, column, row, cells, (1, 1)), Hover(axes, (k - 1) / 2, np.arange(n), whole, (k, 1))]
