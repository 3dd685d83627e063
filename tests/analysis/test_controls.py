"""The comparison with controls, through the API and the command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.plasma import TYPES, Plasma, joined
from workflow_lib.api import InputError, deconvolve
from workflow_lib.atlas.marker_tables import marker_frame, read_joined, read_marker_table
from workflow_lib.cli.main import main
from workflow_lib.tables import MarkerTable


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plasma():
    return Plasma(1)


def compare(plasma, samples, controls=None, **settings):
    return deconvolve(samples, plasma.reference, controls=controls, methods="nnls", **settings)


def calls(results, sample):
    """Without the types that are normal, and the blood cells whose normal range hides any rise."""
    rows = results.excess[(results.excess["sample"] == sample) & (results.excess["call"] != "normal")]
    rows = rows[(rows["call"] != "uncertain") | (rows["detection_limit"] < 0.9)]
    return dict(zip(rows["cell_type"], rows["call"], strict=True))


def groups(healthy, sick):
    names = [f"c{n + 1}" for n in range(healthy)] + [f"p{n + 1}" for n in range(sick)]
    return pd.DataFrame({"sample": names, "group": ["Healthy"] * healthy + ["cancer"] * sick})


def command(**tables):
    arguments = []
    for name, table in tables.items():
        if isinstance(table, pd.DataFrame):
            table.to_csv(f"{name}.tsv", sep="\t", index=False)
        arguments += [f"--{name}", f"{name}.tsv" if isinstance(table, pd.DataFrame) else table]
    return main(["deconvolve", "--no-report", "--method", "nnls", *arguments])


@pytest.mark.parametrize("depth", [100, None])
def test_the_written_controls_score_a_patient_alone_to_the_same_digits(plasma, depth):
    sick_control = plasma.table(["c12"], plasma.draw(1, depth, lung=0.2))
    patient = plasma.cohort("p", 1, depth, liver=0.1)
    other = plasma.table(["p2"], plasma.draw(1, depth, colon=0.5))
    cohort = joined(other, sick_control, plasma.cohort("c", 11, depth), patient)
    assert command(samples=cohort, reference=plasma.reference, sheet=groups(12, 2), out="all") == 0
    assert command(samples=patient[::-1], reference="reference.tsv", controls="all/controls.tsv", out="one") == 0

    header, *alone = Path("one/excess.tsv").read_text().splitlines()
    assert header.split() == ["sample", "cell_type", "excess", "lower", "upper", "p", "call", "detection_limit"]
    assert alone == [line for line in Path("all/excess.tsv").read_text().splitlines() if line.startswith("p1\t")]
    assert [line.split()[1] for line in alone if "raised" in line] == ["liver"]
    assert Path("one/controls.tsv").read_text() == Path("all/controls.tsv").read_text()


def test_a_name_in_both_tables_is_one_sample(plasma):
    controls = plasma.cohort("c", 10)
    cohort = joined(controls, plasma.cohort("p", 1))
    pd.testing.assert_frame_equal(
        compare(plasma, cohort, controls).excess, compare(plasma, cohort, sheet=groups(10, 1)).excess
    )


def test_relatives_are_named_and_their_group_is_called(plasma):
    found = compare(plasma, plasma.cohort("p", 1, colon=0.04), plasma.cohort("c", 20), cell_groups={"gut": TYPES[5:]})
    own = calls(found, "p1")
    assert own.pop("gut") == "raised"
    assert sorted(own) == TYPES[5:] and sorted(own.values()) == ["raised", "uncertain"]
    doubts = found.uncertain.query("cell_type in @TYPES[3:]")
    assert doubts[["cause", "other"]].to_numpy().tolist() == [["relative", min(own, key=own.get)]]
    assert "cannot be told from" in found.comparison["reasons"][0]
    assert found.excess["excess"].iloc[-1] == pytest.approx(0.04, abs=0.015)


def test_a_sick_control_is_pointed_out(plasma, caplog):
    controls = joined(plasma.cohort("c", 9), plasma.cohort("sick", 1, liver=0.15))
    found = compare(plasma, plasma.cohort("p", 1, liver=0.05), controls)
    assert calls(found, "p1") == {"liver": "raised"}
    assert found.comparison.query("role == 'suspect control'")[["sample", "reasons"]].to_numpy().tolist() == [
        ["sick1", "set aside as unlike the other controls in 'liver'"]
    ]
    assert "sick1" in caplog.text


def test_each_cause_of_doubt_is_told(plasma):
    other_kit = plasma.table(["kit"], plasma.read(0.9 * plasma.levels(1)))
    noise = plasma.table(["noise"], plasma.read(plasma.rng.uniform(size=(1, 300))))
    samples = joined(other_kit, noise, plasma.cohort("shallow", 1, 1))
    found = compare(plasma, samples, joined(plasma.cohort("c", 15), noise))
    assert set(found.excess["call"]) == {"uncertain"}
    causes = found.uncertain.groupby("sample")["cause"].agg(set).to_dict()
    assert causes == {"kit": {"unlike the controls"}, "noise": {"failed"}, "shallow1": {"too few reads"}}
    assert "noise_meth" not in found.controls
    assert found.comparison.set_index("sample")["role"]["noise"] == "failed control"


def test_a_type_is_not_normal_if_no_rise_could_have_been_seen(plasma):
    samples = joined(plasma.cohort("large", 1, liver=0.85), plasma.cohort("healthy", 1))
    found = compare(plasma, samples, plasma.cohort("c", 6))
    rows = found.excess.merge(found.uncertain, how="left").set_index(["sample", "cell_type"])
    assert set(rows.loc["large1"].loc[TYPES[:3], "cause"]) == {"high limit"}
    assert rows.loc[("large1", "liver"), "call"] == "raised"
    assert set(rows.loc["healthy1"].loc[TYPES[3:], "call"]) == {"normal"}
    assert rows.query("call == 'normal'")["detection_limit"].max() < 1
    assert rows["lower"].min() >= -1 and found.control_range["lower"].min() >= -1


def test_slightly_poor_conversion_of_real_plasma_is_no_tumour(data):
    people, donors = (read_marker_table(data / f"plasma/{name}.tsv.gz") for name in ("samples", "donors"))
    healthy = [name for name in people.names if name.startswith("Control")]
    controls, patients = people.take_names(healthy[::2]), people.take_names(healthy[1::2])
    meth, depth = patients.meth.round().astype(int), patients.depth.round().astype(int)
    meth += np.random.default_rng(0).binomial(depth - meth, 0.01)
    patients = MarkerTable.from_counts(patients.markers, patients.names, meth, depth)
    kinds = {name: name.rsplit("-", 1)[0] for name in donors.names}
    sheet = pd.DataFrame({"sample": [controls.names[0], *patients.names], "subject": "ann"})
    found = deconvolve(
        marker_frame(patients).join(marker_frame(controls).iloc[:, 3:5]),
        marker_frame(donors),
        cell_types=kinds,
        controls=marker_frame(controls),
        methods="nnls",
        sheet=sheet.assign(day=range(len(sheet))),
    )
    assert found.excess.query("call == 'raised'")["sample"].nunique() <= 0.15 * len(patients.names)
    doubted = found.uncertain.query("cause == 'conversion'")[["sample", "cell_type"]]
    assert doubted["sample"].nunique() >= 0.2 * len(patients.names)
    assert "risen" not in set(doubted.merge(found.monitoring)["call"])


def test_a_small_baseline_group_does_not_fail_the_run(plasma):
    found = compare(plasma, joined(plasma.cohort("c", 3), plasma.cohort("p", 1)), sheet=groups(3, 1))
    assert set(found.excess["call"]) == {"uncertain"} and found.excess["excess"].isna().all()
    assert "at least 6 controls, and there are 3" in found.comparison["reasons"][0]
    with pytest.raises(InputError, match="at least 6 controls, and there are 3"):
        compare(plasma, plasma.cohort("p", 1), plasma.cohort("c", 3))


def test_groups_without_a_baseline_are_not_compared(plasma):
    sheet = groups(8, 1).replace({"Healthy": "breast", "cancer": "colon"})
    cohort = joined(plasma.cohort("c", 8), plasma.cohort("p", 1))
    assert compare(plasma, cohort, sheet=sheet).excess is None
    assert compare(plasma, cohort, sheet=sheet, statistics={"baseline": "breast"}).controls.shape == (300, 19)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.assign(start=table["start"] + 1), "The controls do not fit.*off by one"),
        (lambda table: table.assign(chrom="chr2"), "No contig matches: the controls have 'chr2'"),
        (lambda table: table[:150], "made at other markers: they have 150 of the 300"),
        (lambda table: Plasma().cohort("c", 8, None), "controls are levels, but the samples are read counts"),
    ],
)
def test_controls_made_otherwise_are_refused(plasma, spoil, message):
    with pytest.raises(InputError, match=message):
        compare(plasma, plasma.cohort("p", 1), spoil(plasma.cohort("c", 8)))


def test_arrays_are_matched_by_position(plasma):
    (levels, depth), (healthy, healthy_depth) = plasma.draw(1, lung=0.1), plasma.draw(10)
    found = deconvolve(levels.T, plasma.atlas.T, depth=depth.T, controls=healthy.T, controls_depth=healthy_depth.T)
    assert calls(found, "sample1") == {"type5": "raised"}


def test_the_controls_range_holds_healthy_people(plasma):
    found = compare(plasma, plasma.cohort("p", 150), plasma.cohort("c", 40))
    rows = found.excess.merge(found.control_range, on="cell_type", suffixes=("_own", ""))
    assert 0.92 < rows["excess"].between(rows["lower"], rows["upper"]).mean() < 0.99


def test_placenta_is_raised_in_the_pregnant_women_alone(data):
    women, reference = read_joined(data / "celfie/pregnancy.txt")
    controls = marker_frame(women.take_names(women.names[:8]))
    found = deconvolve(data / "celfie/pregnancy.txt", controls=controls, methods="nnls").excess
    assert (found.query("cell_type == 'placenta'")["call"] == "raised").tolist() == [False] * 8 + [True] * 7
    last = marker_frame(women.take_names(women.names[-1:]))
    alone = deconvolve(last, marker_frame(reference), controls=controls, methods="nnls").excess
    assert np.array_equal(alone, found[-len(alone) :])


@pytest.mark.parametrize("depth", [100, None])
def test_validate_plans_the_limit_that_samples_then_get(plasma, depth, capsys):
    controls = plasma.cohort("c", 20, depth)
    controls.to_csv("controls.tsv", sep="\t", index=False)
    plasma.reference.to_csv("atlas.tsv", sep="\t", index=False)
    assert main(["validate", "--reference", "atlas.tsv", "--controls", "controls.tsv", "--out", "plan"]) == 0
    assert "is called 19 times in 20" in capsys.readouterr().out
    plan = pd.read_csv("plan/planning.tsv", sep="\t").query("cell_type == 'liver'")
    assert plan["detection_limit"].is_monotonic_decreasing
    planned = plan["detection_limit"][plan["depth"] == 10 if depth else plan["depth"].isna()].item()
    found = compare(plasma, plasma.cohort("p", 9, depth and 10), controls).excess.query("cell_type == 'liver'")
    assert planned == pytest.approx(found["detection_limit"].median(), rel=0.1)


def test_validate_places_the_controls_probes_by_a_manifest(plasma):
    probes = [f"cg{n:08}" for n in range(len(plasma.markers))]
    plasma.cohort("c", 10, None).iloc[:, 3:].set_axis(probes).to_csv("controls.tsv", sep="\t", index_label="probe")
    manifest = plasma.markers.assign(start=lambda m: m["start"] + 10, end=lambda m: m["start"] + 2, probe=probes)
    manifest.to_csv("manifest.tsv", sep="\t", index=False)
    plasma.reference.to_csv("atlas.tsv", sep="\t", index=False)
    arguments = ["validate", "--reference", "atlas.tsv", "--controls", "controls.tsv", "--out", "plan"]
    assert main(arguments) == 1
    assert main([*arguments, "--manifest", "manifest.tsv"]) == 0
    assert pd.read_csv("plan/planning.tsv", sep="\t").set_index("cell_type")["detection_limit"]["liver"] < 0.1
