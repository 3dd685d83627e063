import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib.analysis.atlas_doubts import atlas_doubts
from workflow_lib.analysis.likeness import compare
from workflow_lib.analysis.reference_calls import check_reference_calls
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.api import InputError, deconvolve
from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.calls.cpgs import CpGCounts, write_calls
from workflow_lib.cli.main import main
from workflow_lib.tables import Atlas, MarkerTable

TYPES = ["liver", "lung", "colon", "blood", "brain", "skin", "heart"]
TRUTH = np.array([0.15, 0, 0.05, 0.5, 0.15, 0.15, 0])
ASSAYS = pytest.mark.parametrize("depth", [None, 40])


def methylomes(replicates=3, seed=0, n_markers=420):
    """Markers by references. Each type has the other extreme of a shared background at a seventh of the markers."""
    rng = np.random.default_rng(seed)
    background = rng.choice([0.1, 0.9], n_markers)
    levels = {
        f"{name}-{n}" if replicates > 1 else name: np.where(np.arange(n_markers) % 7 == k, 1 - background, background)
        for k, name in enumerate(TYPES)
        for n in range(1, replicates + 1)
    }
    frame = pd.DataFrame(levels, [f"cg{n:08}" for n in range(n_markers)])
    return (frame + rng.normal(0, 0.04, frame.shape)).clip(0.001, 0.999)


def labels(reference):
    return {name: name.split("-")[0] for name in reference}


def measured(levels, depth, seed=0):
    """A table of levels, or of counts."""
    if depth is None:
        return levels.rename_axis("probe").reset_index()
    rng, columns = np.random.default_rng(seed), {"probe": levels.index}
    for name, values in levels.items():
        reads = rng.poisson(depth, len(values)) * values.notna().to_numpy()
        columns |= {f"{name}_meth": rng.binomial(reads, values.fillna(0)), f"{name}_depth": reads}
    return pd.DataFrame(columns)


def plasma():
    return (methylomes(1) @ TRUTH).to_frame("p1")


def run(reference, depth, **options):
    options.setdefault("cell_types", labels(reference))
    return deconvolve(measured(plasma(), depth, 1), measured(reference, depth), methods="nnls", **options)


def spoilt(levels, fault):
    return {
        "inverted": 1 - levels,
        "shuffled": np.random.default_rng(0).permutation(levels),
        "empty": levels.where(np.arange(len(levels)) % 30 == 0),
        "mixed": plasma()["p1"],
    }[fault]


@given(seed=st.integers(0, 1000), replicates=st.integers(1, 4), depth=st.sampled_from([2, 5, 30, 1000]))
def test_sound_references_pass_at_any_depth(seed, replicates, depth):
    levels, rng = methylomes(replicates, seed), np.random.default_rng(seed)
    reads = rng.poisson(depth * rng.uniform(0.5, 2, (levels.shape[1], 1)), levels.T.shape)
    table = MarkerTable.from_counts(levels[[]], list(levels), rng.binomial(reads, levels.T), reads)
    atlas = Atlas(table, tuple(labels(levels).values()))
    check_references(atlas)
    assert all(depth <= 5 and "too few reads" in doubt.text for doubt in atlas_doubts(atlas))


def test_types_that_share_no_pattern_do_not_pass_for_inverted():
    for levels in np.random.default_rng(0).choice([0.05, 0.95], (40, 7, 200)):
        assert (
            atlas_doubts(Atlas(MarkerTable(pd.DataFrame(index=range(200)), tuple(TYPES), levels), tuple(TYPES))) == ()
        )


def test_distance_is_net_of_counting_error():
    rng = np.random.default_rng(0)
    levels, reads = rng.uniform(0.2, 0.6, 5000) + np.array([[0], [0.2]]), rng.poisson(6, (2, 5000))
    table = MarkerTable.from_counts(pd.DataFrame(index=range(5000)), "ab", rng.binomial(reads, levels), reads)
    assert compare(Atlas(table, ("a", "b"))).distance[0, 1] == pytest.approx(0.2**2, abs=0.006)


@ASSAYS
@pytest.mark.parametrize("replicates", [2, 3])
def test_swapped_labels_stop_the_run(depth, replicates):
    reference = methylomes(replicates)
    found = run(reference, depth)
    assert found.proportions["proportion"].to_numpy() == pytest.approx(TRUTH, abs=0.03)
    assert found.qc["verdict"].item() == "ok"
    with pytest.raises(InputError, match=r"'colon-\d' \(\w+\) and 'blood-\d' \(\w+\) each .* swapped"):
        run(reference, depth, cell_types=labels(reference) | {"colon-2": "blood", "blood-1": "colon"})


@ASSAYS
def test_one_wrong_label_stops_the_run(depth):
    with pytest.raises(InputError, match=r"^Reference 'blood-1' \(colon\) is .* nearer to blood"):
        run(methylomes(), depth, cell_types=labels(methylomes()) | {"blood-1": "colon"})


@ASSAYS
@pytest.mark.parametrize("replicates", [2, 3])
@pytest.mark.parametrize(
    ("fault", "cause"), [("inverted", "inverted"), ("shuffled", "build"), ("empty", "nearly empty")]
)
def test_a_spoilt_replicate_stops_the_run(depth, replicates, fault, cause):
    reference = methylomes(replicates)
    reference["lung-2"] = spoilt(reference["lung-2"], fault)
    with pytest.raises(InputError, match=rf"^Reference 'lung-2' \(lung\) .*{cause}"):
        run(reference, depth)


@ASSAYS
@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("lung", "inverted", "lung .* inverted"),
        ("lung", "shuffled", "lung .* another genome build"),
        ("patient", "mixed", r"'patient' looks like a mixture \([45]\d% blood"),
        ("blood-2", "mixed", r"'blood-2' \(blood\) looks like a mixture"),
    ],
)
def test_a_reference_that_the_other_types_speak_against_fails_the_samples(depth, name, fault, cause):
    reference = methylomes(3 if "-" in name else 1)
    values = spoilt(reference.get(name, reference.iloc[:, 0]), fault)
    reference[name] = np.clip(values + np.random.default_rng(1).normal(0, 0.02, len(reference)), 0, 1)
    verdict, reasons = run(reference, depth).qc.loc[0, ["verdict", "reasons"]]
    assert verdict == "fail"
    assert re.search(cause, reasons)


@ASSAYS
@pytest.mark.parametrize("label", ["lung", "kidney"])
def test_one_file_under_two_names_stops_the_run(depth, label):
    table = measured(methylomes(), depth)
    table = table.join(table.filter(like="lung-1").rename(columns=lambda name: name.replace("lung-1", "again")))
    with pytest.raises(InputError, match=rf"'lung-1' \(lung\) and 'again' \({label}\) hold the same data"):
        deconvolve(plasma(), table, cell_types=labels(methylomes()) | {"again": label})


@ASSAYS
def test_a_sample_among_the_references_stops_the_run(depth):
    samples = measured(plasma(), depth, 1)
    table = measured(methylomes(), depth).join(samples.filter(like="p1").rename(columns=lambda name: "x" + name))
    with pytest.raises(InputError, match=r"Sample 'p1' has the same data as reference 'xp1' \(blood\)"):
        deconvolve(samples, table, cell_types=labels(methylomes()) | {"xp1": "blood"})


def test_references_may_be_given_as_samples_on_purpose():
    reference = methylomes()
    samples = reference.assign(nearly=0.99 * reference["lung-1"] + 0.01 * reference["skin-1"])
    qc = deconvolve(samples, reference, cell_types=labels(reference), methods="nnls").qc
    assert qc["verdict"].tolist() == ["warn"] * 21 + ["ok"]
    assert qc["reasons"][0] == "it equals reference 'liver-1' (liver), so it is fitted with itself"


@ASSAYS
@pytest.mark.parametrize("rename", [str, lambda name: f"GSM{sum(map(ord, name))}{name[0]}"])
def test_replicates_without_their_types_fail_the_samples(depth, rename):
    qc = run(methylomes(2).rename(columns=rename), depth, cell_types=None).qc
    assert qc["verdict"].item() == "fail"
    assert "--cell-types" in qc["reasons"].item()


def test_one_type_with_unlabelled_replicates_fails_the_samples():
    reference = methylomes(1).drop(columns="lung").join(methylomes(2)[["lung-1", "lung-2"]])
    assert "'lung-1' and 'lung-2', look like replicates" in run(reference, None, cell_types=None).qc["reasons"].item()


def test_a_replicate_with_a_slip_in_its_label_is_named():
    qc = run(methylomes(), None, cell_types=labels(methylomes()) | {"lung-2": "lunge"}).qc
    assert qc["verdict"].item() == "warn"
    assert "'lung-2' (lunge) is as near to the replicates of lung as" in qc["reasons"].item()


def test_the_command_names_the_samples_that_have_a_warning(tmp_path, capsys, caplog):
    methylomes().to_csv(tmp_path / "atlas.csv", index_label="probe")
    plasma().to_csv(tmp_path / "samples.csv", index_label="probe")
    files = f"--samples {tmp_path}/samples.csv --reference {tmp_path}/atlas.csv --cell-types {tmp_path}/types.csv"
    for label, warned in ("lung", False), ("lunge", True):
        types = pd.Series(labels(methylomes()) | {"lung-2": label}, name="cell_type")
        types.to_csv(tmp_path / "types.csv", index_label="sample")
        assert main(["deconvolve", "--method", "nnls", "--no-report", *files.split(), "--out", f"{tmp_path}/out"]) == 0
        assert ("'p1' with care" in capsys.readouterr().err + caplog.text) == warned


def test_a_lone_donor_that_was_swapped_with_a_replicate_stops_the_run():
    reference = methylomes().drop(columns=["lung-2", "lung-3"])
    with pytest.raises(InputError, match=r"'colon-1' \(lung\)") as raised:
        run(reference, None, cell_types=labels(reference) | {"lung-1": "colon", "colon-1": "lung"})
    assert "'lung-1' (colon)" in str(raised.value)


def real(data, panel):
    table = read_marker_table(data / panel / "donors.tsv.gz")
    return table, {name: name.rsplit("-", 1)[0] for name in table.names}


@pytest.mark.parametrize("panel", ["donors", "plasma", "purified"])
def test_real_donors_pass_whole_and_split_in_two(data, panel, caplog):
    table, types = real(data, panel)
    atlases = [Atlas(table, tuple(types.values()))]
    if table.depth is not None:
        rng, meth, depth = np.random.default_rng(0), table.meth.round().astype(int), table.depth.astype(int)
        on, off = rng.binomial(meth, 0.5), rng.binomial(depth - meth, 0.5)
        names = [name + half for half in "ab" for name in table.names]
        halves = MarkerTable.from_counts(table.markers, names, np.r_[on, meth - on], np.r_[on + off, depth - on - off])
        atlases += [Atlas(halves, 2 * atlases[0].labels, donors=donors) for donors in (None, 2 * table.names)]
    for atlas in atlases:
        check_references(atlas)
        assert atlas_doubts(atlas) == ()
    assert not caplog.records


def test_sound_cultures_on_few_markers_get_an_answer(data):
    (table, types), rng, doubts = real(data, "purified"), np.random.default_rng(0), []
    cultures = [[name for name in types if name.startswith(stem)] for stem in ("fibro", "muscle", "epithelial")]
    for _ in range(100):
        names = [name for own in cultures for name in rng.choice(own, 3, replace=False)]
        atlas = Atlas(table.take_names(names).take_markers(rng.permutation(1000)[:50]), tuple(map(types.get, names)))
        check_references(atlas)
        doubts += atlas_doubts(atlas)[:1]
    assert doubts  # some of these do look mislabelled
    assert sum(doubt.grave for doubt in doubts) <= 2


@pytest.mark.parametrize(("names", "verdict"), [(("TcellCD4", "TcellCD8"), "ok"), (("helper_1", "helper_2"), "warn")])
def test_numbered_subtypes_with_markers_of_their_own_do_not_fail(names, verdict):
    reference = methylomes(1).rename(columns={"lung": names[0]})
    reference[names[1]] = reference[names[0]].where(np.arange(420) % 20 > 0, 1 - reference[names[0]])
    assert run(reference, None, cell_types=None).qc["verdict"].item() == verdict


def swapped(data, *pair):
    _, types = real(data, "plasma")
    return types | {pair[0]: types[pair[1]], pair[1]: types[pair[0]]}


@pytest.mark.parametrize("pair", [("cd4tcell-5", "cd8tcell-1"), ("COAD-2", "READ-1")])
def test_real_donors_of_close_types_that_were_swapped_fail_the_samples(data, pair):
    files = data / "plasma/samples.tsv.gz", data / "plasma/donors.tsv.gz"
    qc = deconvolve(*files, cell_types=swapped(data, *pair), methods="nnls").qc
    assert set(qc["verdict"]) == {"fail"}
    assert all(word in qc["reasons"][0] for word in ("swapped", *pair))


def test_the_command_names_real_donors_that_were_swapped(data, tmp_path, capsys, caplog):
    pair = "neutrophil-1", "COAD-1"
    types = swapped(data, *pair)
    pd.Series(types, name="cell_type").to_csv(tmp_path / "types.csv", index_label="sample")
    files = ["--reference", data / "plasma/donors.tsv.gz", "--cell-types", tmp_path / "types.csv"]
    for command in ["deconvolve", "--samples", data / "plasma/samples.tsv.gz"], ["validate"]:
        assert main([*map(str, command + files), "--out", str(tmp_path / "out")]) == 1
        message = capsys.readouterr().err + caplog.text
        assert "swapped" in message
        assert all(f"({types[name]})" in message for name in pair)
    assert not (tmp_path / "out").exists()


def test_the_report_lists_types_whose_donors_are_confused_and_lost_markers(tmp_path):
    reference = methylomes()
    reference["lung-1"] = 0.7 * reference["lung-1"] + 0.3 * reference["colon-1"]
    reference["lung-2"] = 0.7 * reference["lung-2"] + 0.3 * reference["colon-2"]
    reference = reference.drop(columns="lung-2").rename(columns=lambda name: name.replace("-", "|"))
    reference.to_csv(tmp_path / "atlas.csv", index_label="probe")
    plasma().drop(reference.index[0:119:7]).to_csv(tmp_path / "samples.csv", index_label="probe")
    files = f"--samples {tmp_path}/samples.csv --reference {tmp_path}/atlas.csv --out {tmp_path}"
    assert main(["deconvolve", "--method", "nnls", *files.split()]) == 0
    page = (tmp_path / "report.html").read_text()
    assert re.search(r"held-out lung is estimated as 1\d% colon", page)
    assert "liver<td>43<td>17<" in page.split('id="own-markers"')[1]


@pytest.fixture(scope="module")
def genome():
    """CpGs, and four references of two types, which differ in a tenth of the genome."""
    rng = np.random.default_rng(0)
    pos = np.cumsum(rng.integers(2, 200, 12_000))
    shared, differs = rng.choice([0.05, 0.85], 3000)[pos // 500], rng.random(3000)[pos // 500] < 0.1
    return pos, [shared, shared, *[np.where(differs, 0.9 - shared, shared)] * 2]


def check_calls(folder, genome, fault=lambda pos, levels: (pos, levels), types="aabb", files="0123", depth=10):
    rng = np.random.default_rng(1)
    for n, levels in enumerate(genome[1]):
        pos, levels = fault(genome[0], levels) if n == 1 else (genome[0], levels)
        reads = rng.poisson(depth if n != 1 else depth / 2, len(pos))
        counts = (column[reads > 0] for column in (pos, rng.binomial(reads, levels), reads))
        write_calls(folder / str(n), [CpGCounts("chr1" if n else "1", *counts)], {})
    check_reference_calls([folder / name for name in files], ["r0", "r1", "r2", "r3"], types)


@pytest.mark.parametrize("depth", [0.2, 2, 30])
def test_sound_call_files_pass_however_shallow(tmp_path, genome, depth):
    assert check_calls(tmp_path, genome, depth=depth) is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"fault": lambda pos, levels: (pos + 40_321, levels)},
            "reference 'r1' are not where .* different genome builds",
        ),
        ({"fault": lambda pos, levels: (pos, 1 - levels), "types": "acbb"}, "^Reference 'r1' .* inverted"),
        ({"fault": lambda pos, levels: (pos, levels[::-1])}, r"^Reference 'r1' \(a\) is unlike all"),
        ({"files": "0023"}, "'r0' .* and 'r1' .* same data"),
        ({"types": "abab"}, "swapped"),
    ],
)
def test_call_files_are_checked_before_markers_are_chosen(tmp_path, genome, options, cause):
    with pytest.raises(InputError, match=cause):
        check_calls(tmp_path, genome, **options)
