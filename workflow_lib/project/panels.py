"""A targeted panel, from an atlas to the files that are ordered and used."""

import logging
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from workflow_lib.analysis.atlas_doubts import log_doubts
from workflow_lib.analysis.fragment_methods import save_atlas
from workflow_lib.analysis.groups import group_members
from workflow_lib.analysis.panel import PanelGoal
from workflow_lib.analysis.panel_curve import curve_sizes, curve_table, panel_accuracy
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.analysis.validate import atlas_donors
from workflow_lib.analysis.verdict import MARKERS_PER_TYPE
from workflow_lib.atlas.matching import drop_repeats, marker_regions
from workflow_lib.atlas.own_markers import own_markers
from workflow_lib.atlas.partial import cut_atlas
from workflow_lib.atlas.type_choice import Names, find_types
from workflow_lib.errors import InputError
from workflow_lib.estimators.adaptive_donors import learn_donors
from workflow_lib.files import StrPath
from workflow_lib.genome.bed import write_bed
from workflow_lib.io.spreadsheet import listing, write_table
from workflow_lib.outputs import PANEL, copy_files, files_named, own_files, refuse_replacing, remove
from workflow_lib.project.arguments import LoadedAtlas
from workflow_lib.tables import Atlas, ShownAsTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

log = logging.getLogger(__name__)

UNITS = {"": 1, "k": 1000, "m": 1_000_000}


@dataclass(frozen=True, eq=False, repr=False)
class Panel(ShownAsTable):
    regions: pd.DataFrame  # chrom, start, end: padded and merged
    atlas: Atlas  # at the markers inside them
    curve: pd.DataFrame  # budget bases markers error error_of_top_markers
    types: pd.DataFrame  # cell_type matters markers error tested_on, for this panel

    @property
    def bases(self) -> int:
        return int((self.regions["end"] - self.regions["start"]).sum())

    def to_frame(self) -> pd.DataFrame:
        return self.types

    def plot(self, ax: "Axes") -> "Axes":
        """Draw the error against the size."""
        from workflow_lib.report.panel_figure import draw_curve

        draw_curve(ax, self.curve, self.bases)
        return ax

    def write(self, folder: StrPath) -> None:
        """The files take the place of an earlier panel's, and of no others."""
        from workflow_lib.report.canvas import Plot, house_style, save_plot, single

        earlier = earlier_panel(folder := Path(folder).expanduser())
        with tempfile.TemporaryDirectory(prefix="cytosift-") as name, house_style():
            draft = Path(name)
            write_bed(draft / "panel.bed", self.regions)
            save_atlas(draft / "atlas.tsv", self.atlas)
            write_table(draft / "curve.tsv", self.curve)
            write_table(draft / "panel_types.tsv", self.types)
            figure, axes = single(3.6, 5.5)
            self.plot(axes)
            save_plot(Plot("curve", "", "", figure), draft)
            remove(folder, reversed(earlier))
            copy_files(draft, folder, [path.name for path in files_named(draft, PANEL)])


def earlier_panel(folder: StrPath) -> list[Path]:
    """Its files. An atlas or a BED file counts as a panel's only beside that panel's curve."""
    own = own_files(folder, PANEL) if own_files(folder, ["curve.tsv"]) else []
    refuse_replacing(path for path in files_named(folder, PANEL) if path not in own)
    return own


def as_bases(budget: str | float) -> int:
    """From a number, or from text such as 100kb, 1.5 Mb or 100,000."""
    text = re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", str(budget).strip().lower())
    found = re.fullmatch(r"(\d{1,12}\.?\d*(?:e\+?\d{1,2})?) ?([km]?)(?:b|bp|bases)?", text)
    if not found or (bases := round(float(found[1]) * UNITS[found[2]])) < 1:
        raise InputError(f"The budget is '{budget}'. Give a number of bases, such as 100000, 100kb or 1.5Mb.")
    return bases


def design_panel(
    reference: LoadedAtlas,
    manifest: pd.DataFrame | None,
    budget: str | float,
    types: Names,
    background: Names,
    cell_groups: Mapping[str, Sequence[str]],
    padding: int,
    depth: float,
    seed: int,
) -> Panel:
    """`types` and `background` may name groups, which stand for their members."""
    bases, atlas = as_bases(budget), reference.atlas.on_cpgs
    check_references(atlas)
    group_members(atlas, cell_groups)

    def named(names: Names, setting: str) -> list[str]:
        found = find_types(names, [*atlas.cell_types, *cell_groups], setting)
        return [member for name in found for member in cell_groups.get(name, [name])]

    placed = atlas if reference.uxm_atlas else _placed(atlas, manifest)
    goal = PanelGoal(placed, named(types, "types"), named(background, "background"), padding, depth)
    whole = goal.footprint.bases_of(range(len(goal.regions)))
    donors, size = learn_donors(*atlas_donors(placed), unknown=False), min(bases, whole)
    part = cut_atlas(placed, rows := goal.choose(donors, size, seed))
    _check_size(goal, part, bases)
    if bases >= whole:
        log.warning("The whole atlas takes only %s bases, so the panel holds every marker.", f"{whole:,}")
    check_references(part)
    log_doubts(part)

    panels = {other: rows if other == size else goal.choose(donors, other, seed) for other in curve_sizes(size, whole)}
    accuracy = panel_accuracy(goal, panels, seed)
    by_type = {
        "cell_type": part.cell_types,
        "matters": np.where(goal.matters, "yes", "no"),
        "markers": own_markers(part.pooled.levels).sum(axis=1),
        "error": accuracy.designed[list(panels).index(size)].round(6),
        "tested_on": np.where(accuracy.held_out, "held-out donors", "simulated donors"),
    }
    curve = curve_table(goal, panels, accuracy)
    return Panel(goal.footprint.merged(rows), replace(part, lost={}), curve, pd.DataFrame(by_type))


def _placed(atlas: Atlas, manifest: pd.DataFrame | None) -> Atlas:
    """The markers that have data, each once. A panel is sequenced, so probes become their CpGs' positions."""
    atlas = replace(atlas, replicates=drop_repeats(atlas.replicates, "atlas"))
    if "probe" in atlas.replicates.markers:
        regions = marker_regions(atlas, manifest).drop_duplicates()
        table = atlas.replicates.take_markers(regions.index)
        atlas = replace(atlas, replicates=replace(table, markers=regions.reset_index(drop=True)))
    measured = np.isfinite(atlas.replicates.levels).any(axis=0)
    return atlas if measured.all() else cut_atlas(atlas, np.flatnonzero(measured))


def _check_size(goal: PanelGoal, part: Atlas, bases: int) -> None:
    n_markers, n_types = len(part.replicates.markers), len(part.cell_types)
    if n_markers < MARKERS_PER_TYPE * n_types:
        needed = round(MARKERS_PER_TYPE * n_types * (goal.regions["end"] - goal.regions["start"]).median())
        found = f"{bases:,} bases hold only {n_markers} markers, for {n_types} cell types"
        advice = f"Allow about {needed:,} bases or more, pad less, or leave out types that no sample has."
        if n_markers <= n_types:
            raise InputError(f"{found}. {advice}")
        log.warning("Every sample will get a warning, since %s. %s", found, advice)
    if empty := np.array(part.cell_types)[np.isnan(part.pooled.levels).all(axis=1)].tolist():
        raise InputError(f"{listing(empty)} has no data at any of the panel's markers. Leave it out, or add data.")
