import subprocess
import sys

import pandas as pd
import pytest

from workflow_lib.stats.study import StudySettings, check_study, read_study


def sheet(**columns):
    table = pd.DataFrame({name: text.split("|") for name, text in columns.items()})
    return table.assign(sample=[f"s{row}" for row in table.index]).set_axis(table.index + 2)


@pytest.mark.parametrize(
    ("groups", "baseline"),
    [
        ("ALS|Control", "Control"),
        ("Breast|healthy donor|abnormal", "healthy donor"),
        ("pregnant|non-pregnant", "non-pregnant"),
        ("post|pre", "pre"),
        ("Lymphoma|Non-Hodgkin|Normal", "Normal"),
        ("week 10|week 2", "week 2"),
        ("1|0", "0"),
        ("drug|None", "None"),
    ],
)
def test_the_usual_baseline_is_found(groups, baseline):
    assert read_study(sheet(group=groups), StudySettings()).table["group"].cat.categories[0] == baseline


def test_the_only_other_column_is_tested():
    assert read_study(sheet(diagnosis="a|b|a", file="x|y|z"), StudySettings()).columns.group == "diagnosis"
    assert read_study(sheet(age="1|2|3|4|5|6"), StudySettings()).columns.variables == ("age",)
    assert not read_study(sheet(purity="0.1|0.1|0.3"), StudySettings()).tested


def test_time_without_event_is_not_survival():
    study = read_study(sheet(group="a|b", time="T0|T1"), StudySettings())
    assert (study.columns.time, study.unused) == (None, ("time",))


def test_values_are_read_as_people_write_them():
    table = read_study(sheet(time="1,5|NA|3", event="Dead|0:LIVING|"), StudySettings()).table
    assert table.fillna(-1).to_dict("list") == {"time": [1.5, -1, 3], "event": [1, 0, -1]}


@pytest.mark.parametrize(
    ("columns", "settings", "words"),
    [
        ({"group": "a|b"}, {"group": "gruop"}, "no column 'gruop'. Did you mean 'group'?"),
        ({"group": "case|control"}, {"baseline": "contrl"}, "Did you mean 'control'?"),
        ({"group": "Control|case|control"}, {}, "line 4: group is 'control' here but 'Control' above"),
        ({"age": "40|>89|51"}, {"covariates": ["age"]}, "line 3: sample 's1' has age '>89'"),
        ({"time": "1|2", "event": "1|2"}, {}, "line 3: sample 's1' has event '2'"),
        ({"time": "-1|2", "event": "1|0"}, {}, "line 2: sample 's0' has time '-1'"),
        ({"concentration": "5 ng|2"}, {}, "line 2: sample 's0' has concentration '5 ng'"),
        ({"concentration": "1,200|2"}, {}, "line 2, column 'concentration'"),
        ({"os": "1|2"}, {"time": "os"}, "both a time and an event"),
        ({"subject": "a|b"}, {"covariates": ["subject"]}, "names the subjects"),
        ({"group": "|".join(map(str, range(201)))}, {}, "the limit is 200"),
    ],
)
def test_problems_name_their_cause(columns, settings, words):
    (problem,) = check_study(sheet(**columns), StudySettings(**settings))
    assert words in problem


def test_checking_needs_no_heavy_library():
    code = "import sys, workflow_lib.stats.findings; print({'scipy', 'statsmodels', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
