import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.plasma import Plasma, joined
from workflow_lib.api import deconvolve
from workflow_lib.errors import InputError
from workflow_lib.stats.days import read_days
from workflow_lib.stats.study import StudySettings, check_study, read_study

COURSE = [0.3, 0.1, 0.01, 0.001, 0.001, 0.001, 0.05, 0.2]


def follow(plasma, shares, kind="lung", controls=20, **columns):
    names = [f"draw{n}" for n in range(len(shares))]
    draws = joined(*(plasma.table([n], plasma.draw(1, **{kind: s})) for n, s in zip(names, shares, strict=True)))
    sheet = pd.DataFrame({"sample": names, "subject": "ann", "day": np.arange(len(shares)) * 7, **columns})
    healthy = plasma.cohort("c", controls) if controls else None
    return deconvolve(draws, plasma.reference, controls=healthy, sheet=sheet[::-1])


def test_a_response_and_a_relapse_are_called():
    found = follow(Plasma(2), COURSE, concentration=3.3 * np.arange(1, 9))
    course = found.time_course.query("cell_type == 'lung'")
    assert course["elapsed"].tolist() == list(range(0, 56, 7))
    assert course["value"].to_numpy() == pytest.approx(COURSE, abs=0.025)  # three counting errors at 20%
    assert course["genomes_per_ml"].to_numpy() == pytest.approx(course["value"] * np.arange(1000, 9000, 1000), abs=0.01)
    lung = found.monitoring.query("cell_type == 'lung'")
    first, previous = (lung[lung["against"] == against] for against in ("first", "previous"))
    assert first["call"].tolist() == ["fallen"] * 7 and set(first["earlier"]) == {"draw0"}
    assert previous["call"].tolist() == ["fallen", "fallen", *["unchanged"] * 3, "risen", "risen"]
    assert first["genomes_lower"].iloc[-1] < 0.2 * 8000 - 0.3 * 1000 < first["genomes_upper"].iloc[-1]
    assert set(found.monitoring.query("cell_type != 'lung'")["call"]) == {"unchanged"}


def test_without_controls_the_proportions_are_followed():
    lung = follow(Plasma(2), [0.3, 0.001, 0.001, 0.2], controls=0).monitoring.query("cell_type == 'lung'")
    assert set(lung["measure"]) == {"proportion"}
    assert lung.query("against == 'previous'")["call"].tolist() == ["fallen", "unchanged", "risen"]


@pytest.mark.parametrize("share", [0, 0.03, 0.3])
def test_replicates_are_seldom_changed_even_if_their_type_has_a_relative(share):
    changes = follow(Plasma(3), [share] * 240, "colon", subject=np.arange(80).repeat(3)).monitoring
    assert changes["call"].isin(["risen", "fallen"]).groupby(changes["sample"]).any().mean() <= 0.05


def test_the_intervals_hold_the_true_change():
    shares = np.random.default_rng(0).choice([0, 0.01, 0.1, 0.4], 150)
    lung = follow(Plasma(6), shares).monitoring.query("cell_type == 'lung' and against == 'previous'")
    assert np.mean((lung["lower"] < np.diff(shares)) & (np.diff(shares) < lung["upper"])) >= 0.93


def test_a_draw_unlike_the_controls_is_passed_over():
    plasma = Plasma(4)
    levels = plasma.levels(3, liver=0.1) * [[1], [0.85], [1]]
    sheet = pd.DataFrame({"sample": list("abc"), "subject": "ann", "day": [1, 2, 3]})
    draws = plasma.table("abc", plasma.read(levels))
    found = deconvolve(draws, plasma.reference, controls=plasma.cohort("h", 12), sheet=sheet).monitoring
    assert found[["sample", "earlier", "call"]].drop_duplicates().to_numpy().tolist() == [
        ["b", "a", "uncertain"],
        ["c", "a", "unchanged"],
    ]


def test_a_draw_with_too_few_reads_is_not_unchanged():
    plasma = Plasma(2)
    draws = joined(plasma.cohort("deep", 1), plasma.cohort("thin", 1, 1))
    sheet = pd.DataFrame({"sample": ["deep1", "thin1"], "subject": "ann", "day": [0, 7]})
    found = deconvolve(draws, plasma.reference, controls=plasma.cohort("c", 20), sheet=sheet, methods="nnls")
    assert set(found.monitoring["call"]) == {"uncertain"}


def test_one_draw_has_a_course_and_no_change():
    found = follow(Plasma(5), [0.1])
    assert len(found.time_course) == 7 and found.monitoring.empty


LAYOUTS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%d %H:%M:%S", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y"]


@given(
    st.lists(st.dates(pd.Timestamp("1990").date(), pd.Timestamp("2060").date()), max_size=5),
    st.sampled_from([*LAYOUTS, "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%m/%d/%Y %I:%M %p"]),
)
def test_dates_are_read_as_they_are_written(dates, layout):
    dates = pd.to_datetime([pd.Timestamp("2024-01-31"), *dates])
    assert read_days(pd.Series(dates.strftime(layout))).tolist() == (dates - pd.Timestamp("1970")).days.tolist()


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (["01/02/2024", "03/02/2024"], "line 2: the day '01/02/2024' is ambiguous: it may be 2024-02-01 or 2024-01-02"),
        (["0", "week 2"], "line 3: the day is 'week 2'"),
        (["2024-01-02", "14"], "the day is"),
        (["13/01/2024", "01/14/2024"], "line 3: the day is '01/14/2024'"),
    ],
)
def test_unclear_days_get_a_message(days, message):
    sheet = pd.DataFrame({"sample": ["a", "b"], "subject": "ann", "day": days}, [2, 3])
    assert message in check_study(sheet, StudySettings())[0]
    with pytest.raises(InputError):
        read_study(sheet, StudySettings())


@pytest.mark.parametrize(
    ("column", "values"), [("sex", list("FM") * 4), ("gender", list("FM") * 4), ("day", list("01234567"))]
)
def test_day_and_sex_are_tested_only_if_asked(column, values):
    sheet = pd.DataFrame({"sample": list("abcdefgh"), column: values})
    assert read_study(sheet, StudySettings()).tested == []
    assert read_study(sheet, StudySettings(variables=[column])).tested == [column]
