"""Targeted panels."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.atlas.made_up import TYPES, block_atlas, uxm_table
from workflow_lib.analysis.panel import PanelGoal
from workflow_lib.analysis.validate import atlas_donors
from workflow_lib.api import deconvolve, design_panel, write_atlas
from workflow_lib.atlas.footprint import Footprint, padded
from workflow_lib.atlas.marker_tables import marker_frame
from workflow_lib.cli.main import main
from workflow_lib.errors import InputError
from workflow_lib.estimators.adaptive_donors import learn_donors
from workflow_lib.project.panels import as_bases
from workflow_lib.tables import Atlas, MarkerTable

INTERVALS = st.tuples(st.sampled_from(["chr1", "chr2"]), st.integers(0, 200), st.integers(1, 40))


def bases_of(regions):
    return {(chrom, base) for chrom, start, end in regions.iloc[:, :3].to_numpy() for base in range(start, end)}


def chosen(atlas, budget, **options):
    return PanelGoal(atlas, **options).choose(learn_donors(*atlas_donors(atlas), unknown=False), budget)


@given(st.lists(INTERVALS, min_size=1, max_size=12), st.integers(0, 20), st.integers(80, 300))
def test_the_merged_regions_are_just_the_padded_markers_and_keep_to_the_budget(intervals, padding, budget):
    markers = pd.DataFrame([(c, s, s + w) for c, s, w in intervals], columns=["chrom", "start", "end"])
    footprint = Footprint(regions := padded(markers, padding))
    merged = footprint.merged(rows := footprint.fill(range(len(markers)), budget))
    wanted = {(c, b) for c, s, e in markers.iloc[rows].to_numpy() for b in range(max(s - padding, 0), e + padding)}
    assert bases_of(merged) == wanted
    assert (merged["end"] - merged["start"]).sum() == footprint.bases == len(wanted) <= budget
    assert (merged["start"] > merged.groupby("chrom")["end"].shift(fill_value=-1)).all()
    left_out = regions.drop(index=rows)
    assert all(len(wanted | bases_of(left_out.loc[[row]])) > budget for row in left_out.index)


@pytest.mark.parametrize("typed", [100_000, 1e5, "100kb", "100 KB", "100k", "100,000", "0.1Mb", "1e5", "100000 bp"])
def test_a_budget_is_read_as_people_type_it(typed):
    assert as_bases(typed) == 100_000


@pytest.mark.parametrize("typed", ["1,5kb", "-5", "0", "lots", "nan", "inf", "", "1e999"])
def test_a_budget_that_is_no_size_is_refused(typed):
    with pytest.raises(InputError, match="Give a number of bases"):
        as_bases(typed)


def test_the_types_that_matter_get_the_most_markers():
    atlas, owners = block_atlas()
    even, aimed = (Counter(owners[chosen(atlas, 15_000, types=types)]) for types in ([], ["lung"]))
    assert min(even[name] for name in TYPES) > max(even.values()) / 2
    assert aimed.pop("lung") > 1.5 * max(even["lung"], *aimed.values())


def test_markers_that_tell_relatives_apart_come_before_stronger_ones_that_they_share():
    levels = np.full((5, 200), 0.9)
    for first, rows, level in (0, [0, 1], 0.02), (40, [0], 0.4), (80, [2], 0.1), (120, [3], 0.1), (160, [4], 0.1):
        levels[rows, first : first + 40] = level
    start = 1000 * np.arange(200)
    markers = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + 100})
    rows = chosen(Atlas(MarkerTable(markers, TYPES, levels), TYPES), 2000, padding=0)
    assert np.bincount(rows // 40, minlength=5).min() >= 2


def test_a_panel_is_written_used_on_a_cohort_and_replaces_only_an_earlier_panel(tmp_path, capsys):
    atlas, _ = block_atlas()
    write_atlas(atlas, tmp_path / "atlas.tsv")
    command = ["panel", "--reference", str(tmp_path / "atlas.tsv"), "--budget", "15kb", "--padding", "20", "--out"]
    assert main([*command, str(tmp_path)]) == 1
    assert "would be overwritten" in capsys.readouterr().err
    out = tmp_path / "panel"
    assert main([*command, str(out)]) == 0
    bed, curve = (pd.read_csv(out / name, sep="\t") for name in ("panel.bed", "curve.tsv"))
    assert 14_800 < len(bases_of(bed)) == curve.set_index("budget")["bases"][15_000] <= 15_000
    assert curve["error"].dropna().iloc[0] > curve["error"].iloc[-1] > 0
    assert (out / "curve.png").read_bytes().startswith(b"\x89PNG")

    truth = np.array([0.5, 0.3, 0.15, 0.05, 0])
    cohort = atlas.replicates.markers.assign(plasma=truth @ atlas.pooled.levels)
    results = deconvolve(cohort, out / "atlas.tsv")
    assert bases_of(padded(results.atlas.replicates.markers, 20)) == bases_of(bed)
    assert results.proportions["proportion"].tolist() == pytest.approx([*truth, 0], abs=0.01)
    assert results.qc["verdict"].item() == "ok"

    (out / "panel.bed").write_text("chr1\t5\t10\tmine\n")
    assert main([*command, str(out)]) == 1
    assert (out / "panel.bed").read_text().endswith("mine\n")


def test_a_uxm_atlas_stays_one_and_its_errors_are_marked_as_simulated():
    panel = design_panel(uxm_table().assign(min_cpgs=4), "12kb", "liver", padding=0)
    assert len(panel.atlas.to_frame()) == len(panel.regions) < 150
    assert set(panel.types["tested_on"]) == {"simulated donors"}


def test_probes_are_placed_by_the_manifest():
    table = block_atlas()[0].pooled
    probes = pd.DataFrame({"probe": [f"cg{number:08}" for number in range(150)]})
    arrays = marker_frame(replace(table, markers=probes, depth=None))
    with pytest.raises(InputError, match="without a manifest"):
        design_panel(arrays, 5000)
    panel = design_panel(arrays, 5000, manifest=probes.join(table.markers.assign(end=table.markers["start"] + 2)))
    assert (panel.bases, len(panel.atlas.replicates.markers)) == (40 * 122, 40)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"budget": 500}, "Allow about [0-9,]+ bases"), ({"types": "livr"}, "mean 'liver'"), ({"depth": 0}, "depth is 0")],
)
def test_a_panel_that_cannot_be_made_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        design_panel(block_atlas()[0], **{"budget": "20kb"} | options)
