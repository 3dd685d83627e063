"""`import cytosift`: every form of a table, and the steps of a notebook."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import cytosift
from workflow_lib import api
from workflow_lib.project.arguments import as_labels

TYPES = ["blood", "liver", "lung"]
PROBES = [f"cg{n:08}" for n in range(150)]
LABELS = {f"{name}{n}": name for name in TYPES for n in (1, 2)}
GROUPS = {f"c{n}": "control" for n in range(8)} | {f"p{n}": "case" for n in range(4)}
rng = np.random.default_rng(0)
LEVELS = pd.DataFrame(np.where(np.arange(150)[:, None] % 3 == np.arange(3), 0.1, 0.85), PROBES, TYPES)
DONORS = LEVELS[list(LABELS.values())].set_axis(list(LABELS), axis=1) + rng.normal(0, 0.02, (150, 6))
TRUTH = pd.DataFrame({n: [0.9, 0.1, 0] if g == "control" else [0.7, 0.1, 0.2] for n, g in GROUPS.items()}, TYPES)
DEPTH = pd.DataFrame(rng.poisson(300, (150, 12)), PROBES, list(GROUPS))
METH = pd.DataFrame(rng.binomial(DEPTH, LEVELS @ TRUTH), PROBES, list(GROUPS))
SAMPLES = METH / DEPTH


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def results():
    return cytosift.deconvolve(SAMPLES, DONORS, depth=DEPTH, cell_types=LABELS, methods=["nnls", "ls"])


def saved(frame, name="table.csv"):
    frame.to_csv(name)
    return Path(name)


def test_the_package_is_the_api_and_loads_nothing_until_it_is_used():
    assert all(getattr(cytosift, name) is getattr(api, name) for name in cytosift.__all__)
    assert set(api.__all__) < set(dir(cytosift)) and not hasattr(cytosift, "pd")
    code = "import sys, cytosift; assert 'pandas' not in sys.modules; cytosift.deconvolve; "
    code += "assert not {'scipy', 'matplotlib', 'numba', 'snakemake'} & sys.modules.keys(); "
    code += "import workflow_lib.report.page; assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(cytosift.__file__).parents[1])


@given(
    st.dictionaries(st.text("aB07_=é,.", min_size=1, max_size=5), st.sampled_from(["NA", "b cell", "7"]), min_size=1)
)
def test_cell_types_are_the_same_in_every_form(labels):
    series = pd.Series(labels)
    frame = pd.DataFrame({"sample": series.index, "cell_type": series.to_numpy()})
    by_type = {name: list(rows["sample"]) for name, rows in frame.groupby("cell_type")}
    by_row = {name: {"cell_type": label} for name, label in labels.items()}
    forms = [labels, series, series.rename("tissue"), frame, frame.set_index("sample"), frame[::-1], by_type, by_row]
    for form in (*forms, frame.to_dict("list"), frame.rename(columns=str.title)):
        assert as_labels(form, None)[0] == labels


def test_donors_come_with_the_cell_types_or_alone():
    table = pd.DataFrame({"cell_type": LABELS, "donor": {name: name[-1] for name in LABELS}})
    for cell_types, donors in ((table, None), (saved(table.rename_axis("sample")), None), (LABELS, table["donor"])):
        atlas = cytosift.read_atlas(DONORS, cell_types, donors=donors)
        assert (atlas.cell_types, atlas.donors) == (tuple(TYPES), ("1", "2") * 3)


def test_a_sample_is_the_same_in_every_form():
    one, depth = SAMPLES["p0"], DEPTH["p0"]
    counts = pd.DataFrame({"p0_meth": METH["p0"], "p0_depth": depth})
    for samples, reads, reference in (
        (one, depth[::-1], LEVELS.to_dict()),
        (one.to_dict(), depth.to_dict(), dict(LEVELS.items())),
        ({"p0": one}, saved(depth, "depth.csv"), saved(LEVELS)),
        (saved(one, "levels.csv"), depth.to_numpy(), LEVELS.reset_index(names="probe")),
        (counts, None, cytosift.read_atlas(LEVELS)),
        (counts.reset_index(names="probe").to_dict("list"), None, LEVELS),
    ):
        found = cytosift.deconvolve(samples, reference, depth=reads, methods="nnls")
        assert list(found.proportions["proportion"]) == pytest.approx(list(TRUTH["p0"]), abs=0.01)
        assert found.qc["depth"].item() == depth.median()


def test_regions_may_be_the_index_and_a_manifest_a_frame():
    places = pd.DataFrame({"chrom": "chr1", "start": 100 * np.arange(150)}, PROBES).eval("end = start + 2")
    indexed = SAMPLES[["p0"]].set_axis(pd.MultiIndex.from_frame(places))
    found = cytosift.deconvolve(indexed, LEVELS, manifest=places, methods="nnls")
    assert list(found.proportions["proportion"]) == pytest.approx(list(TRUTH["p0"]), abs=0.01)


def test_a_sheet_is_the_same_in_every_form(results):
    frame = pd.DataFrame({"group": GROUPS})
    by_group = {group: list(rows.index) for group, rows in frame.groupby("group")}
    forms = GROUPS, pd.Series(GROUPS), frame, frame.to_dict(), frame.to_dict("index"), by_group, saved(frame)
    first, *others = (cytosift.compare_groups(results, sheet).group_tests for sheet in forms)
    assert list(first["effect"][:3]) == pytest.approx([-0.2, 0, 0.2], abs=0.01)
    assert all(other.equals(first) for other in others)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cell_types": list(LABELS.values())}, "The table of cell types is a list"),
        ({"cell_types": pd.Series(list(LABELS.values()))}, "No cell type is given for 'blood1'.* has '0', '1'"),
        ({"cell_types": LABELS | {"lung2": None}}, "No cell type is given for 'lung2'"),
        ({"cell_types": {}}, "The table of cell types is empty"),
        ({"depth": DEPTH[1:]}, "differ in their rows or columns"),
        ({"sheet": {"sample": ["c0"], "group": ["a", "b"]}}, "The sheet is no table"),
        ({"sheet": GROUPS, "statistics": {"groups": "x"}}, "Did you mean 'group'"),
        ({"methods": "emeth", "purity": dict.fromkeys(GROUPS, 30)}, "The table of purities, line 2: .* not a percent"),
        ({"controls": [0.1, 0.2]}, "A list must hold the paths"),
        ({"methods": []}, "No method is given"),
    ],
)
def test_a_wrong_table_is_named_with_the_cause(options, cause):
    with pytest.raises(cytosift.InputError, match=cause):
        cytosift.deconvolve(SAMPLES, DONORS, **options)


def test_controls_can_follow_later_as_names_or_as_a_table(results):
    names = [name for name, group in GROUPS.items() if group == "control"]
    at_once = cytosift.deconvolve(SAMPLES, DONORS, depth=DEPTH, cell_types=LABELS, methods="nnls", sheet=GROUPS)
    by_name = cytosift.compare_with_controls(results, names)
    by_table = cytosift.compare_with_controls(results, SAMPLES[names], depth=DEPTH[names])
    assert by_name.excess.equals(at_once.excess) and by_table.excess.equals(at_once.excess)
    assert list(by_name.to_frame()["raised"][8:]) == ["lung"] * 4
    axes = cytosift.plot_excess(by_name, "p0", ax=Figure().subplots())
    (raised,) = (line for line in axes.lines if line.get_label() == "raised")
    assert raised.get_xdata() == pytest.approx([0.22], abs=0.03)


def test_results_show_as_a_table_whose_names_stay_text():
    found = cytosift.deconvolve(SAMPLES["p0"].rename("<b>$x^$"), LEVELS, methods="nnls")
    assert list(found.to_frame()) == ["verdict", *TYPES]
    assert "<td>ok</td>" in found._repr_html_() and "&lt;b&gt;" in found._repr_html_() and "lung" in repr(found)
    cytosift.plot_sample(found, ax=Figure().subplots()).figure.savefig("plot.svg")


def test_plots_are_drawn_on_the_given_axes(results):
    stacked, one, groups, fit = Figure().subplots(4)
    assert cytosift.plot_composition(results, ax=stacked) is stacked
    widths = np.reshape([bar.get_width() for bar in stacked.patches], (3, 12))
    assert widths == pytest.approx(TRUTH.loc[[text.get_text() for text in stacked.get_legend().texts]], abs=0.02)
    cytosift.plot_sample(results, "p0", ax=one, method="ls")
    bars = {label.get_text(): bar.get_width() for label, bar in zip(one.get_yticklabels(), one.patches, strict=True)}
    assert bars == results.to_frame("ls").loc["p0", TYPES].to_dict()
    cytosift.plot_groups(results, "lung", GROUPS, ax=groups)
    assert [label.get_text() for label in groups.get_xticklabels()] == ["control (8)", "case (4)"]
    cytosift.plot_fit(results, "p1", ax=fit)
    assert np.allclose(fit.collections[0].get_offsets(), np.c_[LEVELS @ TRUTH["p1"], SAMPLES["p1"]], atol=0.06)
    with pytest.raises(cytosift.InputError, match="Name the sample"):
        cytosift.plot_sample(results, ax=one)


def test_an_atlas_is_built_from_a_table_and_validated():
    flat = pd.DataFrame(rng.normal(0.5, 0.01, (50, 6)), [f"cg9{n:07}" for n in range(50)], list(LABELS))
    atlas = cytosift.build_atlas(pd.concat([flat, DONORS]), LABELS, markers={"per_type": 20})
    assert len(atlas.to_frame()) == 60 and atlas.to_frame()["probe"].isin(PROBES).all()
    found = cytosift.validate(atlas)
    assert list(found.types["recovered"]) == pytest.approx([1] * 3, abs=0.05) and "recovered" in found._repr_html_()
    with pytest.raises(cytosift.InputError, match="Did you mean 'per_type'"):
        cytosift.build_atlas(DONORS, LABELS, markers={"pertype": 20})


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"celfie": {"restart": 2}}, "Did you mean 'restarts'"),
        ({"emeth": {"error": "laplace"}}, "Did you mean 'errors'"),
        ({"celfie": {"restarts": 2.5}}, "celfie.restarts"),
        ({"unknowns": "none"}, "auto, or a whole number"),
        ({"seed": -1}, "seed"),
        ({"statistics": {"base": "c"}}, "Did you mean 'baseline'"),
        ({"purity": ["high"] * 12}, "not all numbers"),
    ],
)
def test_keywords_are_refused_as_the_config_refuses_them(keywords, cause):
    with pytest.raises(cytosift.InputError, match=cause):
        cytosift.deconvolve(SAMPLES, LEVELS, methods=["celfie", "emeth"], **keywords)


def test_keywords_are_read_as_the_config_reads_them():
    keywords = {"seed": np.int64(1), "unknowns": "0", "cell_groups": {"solid": "lung", "all": LEVELS.columns}}
    found = cytosift.deconvolve(SAMPLES, LEVELS, methods="nnls", statistics={"baseline": 2}, **keywords)
    assert list(found.grouped.query("sample == 'p0'")["proportion"]) == pytest.approx([0.2, 1], abs=0.02)
    # The statistics wait for a sheet.
    tests = cytosift.compare_groups(found, {name: 1 + (group == "case") for name, group in GROUPS.items()}).group_tests
    assert set(tests["contrast"]) == {"1 vs 2"}
    assert len(cytosift.build_atlas(DONORS, LABELS, markers={"per_type": 20.0, "bed": None}).to_frame()) == 60


def test_a_misspelt_name_among_the_controls_is_the_one_that_is_named(results):
    with pytest.raises(cytosift.InputError, match="no sample 'c22'"):
        cytosift.compare_with_controls(results, ["c0", "c1", "c22"])


def test_a_users_program_is_never_forked(monkeypatch):
    monkeypatch.setattr("workflow_lib.report.figure_files._may_fork", lambda: True)
    monkeypatch.delattr("os.fork")
    assert cytosift.write_report(cytosift.deconvolve(SAMPLES[["p0"]], LEVELS, methods="nnls"), "out").is_file()


def test_names_match_as_they_would_in_files():
    names = {"blood": " blood ", "liver": "le\u0301", "lung": "#1"}
    atlas = cytosift.read_atlas(LEVELS.rename(columns=names), {given: name for name, given in names.items()})
    assert atlas.cell_types == tuple(TYPES)


def test_results_do_not_replace_their_own_input():
    Path("out").mkdir()
    samples = SAMPLES[["p0"]].rename_axis("probe").to_csv(sep="\t")
    Path("out/evidence.tsv").write_text(samples)
    with pytest.raises(cytosift.InputError, match="is an input of these results"):
        cytosift.deconvolve("out/evidence.tsv", LEVELS, methods="nnls").write("out")
    assert Path("out/evidence.tsv").read_text() == samples
