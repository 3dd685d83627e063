"""Expected values come from R 4.2.2 with survival 3.5.3, on the table `d` below, with `x <- d$group == "case"`."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from benchmarks.null_cohorts import cohort
from workflow_lib.analysis.results import Results
from workflow_lib.outputs import replacing_analysis
from workflow_lib.stats.comparisons import compare
from workflow_lib.stats.findings import StudySettings, analyse, write_findings
from workflow_lib.stats.survival import kaplan_meier
from workflow_lib.tables import Atlas, MarkerTable

d = pd.read_csv(
    io.StringIO("""sample group age sex pair time event a b
s01 control 34 f p1 12 1 0.112 0
s02 control 51 m p2 30 0 0.204 0
s03 control 47 f p3 25 1 0.153 0.004
s04 control 62 m p4 41 0 0.098 0
s05 control 39 f p5 18 1 0.187 0.001
s06 control 55 f p6 33 1 0.141 0
s07 control 44 m p7 36 1 0.125 0.002
s08 case 58 m p1 5 1 0.231 0.013
s09 case 41 f p2 12 1 0.176 0
s10 case 66 m p3 9 1 0.262 0.046
s11 case 49 f p4 22 0 0.149 0.003
s12 case 37 m p5 7 1 0.218 0.021
s13 case 60 f p6 18 1 0.195 0
s14 case 53 m p7 3 1 0.307 0.008"""),
    sep=" ",
)
x = d["group"] == "case"


def results_of(table, failed=(), **extra):
    names = tuple(table["sample"])
    markers = pd.DataFrame({"probe": [f"cg{i}" for i in range(60)]})
    atlas = Atlas(MarkerTable(markers, ("a", "b"), np.random.default_rng(0).random((2, 60))), ("a", "b"))
    qc = pd.DataFrame({"sample": names, "verdict": np.where(np.isin(names, failed), "fail", "ok"), "reasons": "why"})
    long = table[["sample", "a", "b"]].melt("sample", var_name="cell_type", value_name="proportion")
    long = long.assign(method="nnls", lower=np.nan, upper=np.nan).merge(qc[["sample", "verdict"]])
    return Results(MarkerTable(markers, names, np.full((len(names), 60), 0.5)), atlas, long, qc, **extra)


def findings_of(table, columns="group", failed=(), **settings):
    sheet = table[["sample", *columns.split()]].astype(str).set_axis(range(2, len(table) + 2))
    return analyse(results_of(table, failed), sheet, StudySettings(**settings))


def first_test(table, columns="group", **settings):
    return findings_of(table, columns, **settings).group_tests.iloc[0]


def test_two_groups_match_r_over_all_relabellings():
    # tails <- function(y) {
    #   t <- function(i) t.test(y[i], y[-i], var.equal=TRUE)$statistic; all <- combn(14, 7, t); seen <- t(which(x))
    #   c(mean(all >= seen - 1e-9), mean(all <= seen + 1e-9)) }
    tests = findings_of(d).group_tests
    assert list(tests["contrast"]) == ["case vs control"] * 2
    assert list(tests["effect"]) == approx([0.074, 0.012])
    assert list(tests["p"]) == approx([0.01282051282, 0.04079254079])  # 2 * min(tails(y))
    assert list(tests["q"]) == approx([0.02564102564, 0.04079254079])  # p.adjust(p, "BH")
    # uniroot(function(s) tails(d$a - s * x)[side] - 0.025, ...)
    assert list(tests.loc[0, ["lower", "upper"]]) == approx([0.01966667, 0.12866666], abs=1e-7)


def test_beyond_every_relabelling_it_is_students_test():
    # t.test(d$a[x] + 0.2, d$a[!x], var.equal=TRUE)
    assert first_test(d.assign(a=d["a"] + 0.2 * x))["p"] == approx(1.272241888e-07)
    # t.test(d$a[c(8, 10, 12)], d$a[1:3], var.equal=TRUE)
    test = first_test(d.iloc[[0, 1, 2, 7, 9, 11]])
    assert list(test[["p", "lower", "upper"]]) == approx([0.052895070577, -0.001623177799, 0.162956511132])


def test_pairs_match_r():
    # gap <- d$a[x] - d$a[!x]; 2 * mean(as.matrix(expand.grid(rep(list(c(1, -1)), 7))) %*% gap >= sum(gap) - 1e-9)
    assert list(first_test(d, "group pair", subject="pair")[["effect", "p"]]) == approx([0.074, 0.03125])
    # t.test(d$a[x] + 0.1, d$a[!x], paired=TRUE)
    assert first_test(d.assign(a=d["a"] + 0.1 * x), "group pair", subject="pair")["p"] == approx(0.0005248669213)


@pytest.mark.parametrize(
    ("added", "settings", "effect", "p"),
    [
        (0, {"covariates": ["age", "sex"]}, 0.06814620597, approx(0.02302466, abs=0.01)),  # lm(a ~ x + age + sex, d)
        (0.3 * x, {"covariates": ["Age", "sex"]}, 0.368146206, approx(4.880977976e-08)),
        (0, {"variables": ["age"]}, 0.001653889388, approx(0.3373481, abs=0.02)),  # lm(a ~ age, d)
        (d["age"] / 50, {"variables": ["age"]}, 0.02165388939, approx(1.834124197e-08)),
    ],
)
def test_covariates_and_numeric_variables_match_lm(added, settings, effect, p):
    test = first_test(d.assign(a=d["a"] + added), "age sex" + " group" * ("covariates" in settings), **settings)
    assert (test["effect"], test["p"]) == (approx(effect), p)


def test_survival_matches_r():
    columns = ["hazard_ratio", "lower", "upper", "p"]
    test = findings_of(d, "time event").survival_tests.iloc[0]
    assert test["logrank_p"] == approx(0.04993387981)  # survdiff(Surv(time, event) ~ a > median(a), d)
    # coxph(Surv(time, event) ~ scale(a), d), then with + age
    assert list(test[columns]) == approx([5.197066438814, 1.744766049170, 15.4802986809, 0.003081490802], rel=1e-5)
    test = findings_of(d, "time event age", covariates=["age"]).survival_tests.iloc[0]
    assert list(test[columns]) == approx([8.29192595465, 2.068698406696, 33.236375014765, 0.002825020875], rel=1e-5)
    times, surviving = kaplan_meier(d["time"].to_numpy(), d["event"].to_numpy())  # survfit(Surv(time, event) ~ 1, d)
    assert list(times) == [0, 3, 5, 7, 9, 12, 18, 25, 33, 36]
    assert list(surviving[4:]) == approx([0.7142857, 0.5714286, 0.4285714, 0.3428571, 0.2285714, 0.1142857], rel=1e-6)


def test_survival_without_an_estimate_is_explained():
    assert "5 events" in findings_of(d.assign(event=0), "time event").not_tested["reason"][0]
    ordered = findings_of(d.assign(time=1 / d["a"], b=0), "time event")
    assert ordered.survival_tests["p"].isna().all()
    assert ordered.not_tested["reason"].str.contains("perfectly|have any of this type").sum() == 2


SKEWED = d.assign(
    time=[30, 41, 36, 18, 33, 25, 12, 22, 40, 9, 7, 5, 1, 14],
    event=[1, 0, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1],
    a=np.array([2, 4, 1, 11, 3, 7, 20, 5, 9, 31, 15, 52, 3100, 26]) / 1e4,
    b=[0, 0, 0, 0.002, 0, 0, 0.004, 0, 0.001, 0, 0.02, 0, 0.3, 0],
)


def test_cox_fits_shares_that_are_skewed_or_mostly_zero():
    tests = findings_of(SKEWED, "time event").survival_tests
    # coxph(Surv(time, event) ~ scale(a), SKEWED, iter.max = 100), then with b; survdiff(Surv(time, event) ~ b > 0)
    assert list(np.log(tests["hazard_ratio"])) == approx([117.784797, 10.92685245], rel=1e-5)
    assert list(tests["p"]) == approx([0.0045948, 0.059346], rel=1e-4)
    assert list(tests.loc[1, ["median", "logrank_p", "lower"]]) == approx([0, 0.329914066, 0.649992195], rel=1e-4)


def test_a_batch_without_events_adjusts_as_leaving_it_out_would():
    table = d.assign(batch=np.where(d["event"] == 0, "late", "early"))
    adjusted = findings_of(table, "time event batch", covariates=["batch"]).survival_tests.iloc[0]
    alone = findings_of(table[table["event"] == 1], "time event").survival_tests.iloc[0]
    assert adjusted["p"] == approx(alone["p"], rel=1e-4)
    assert np.log(adjusted["hazard_ratio"]) / adjusted["sd"] == approx(
        np.log(alone["hazard_ratio"]) / alone["sd"], 1e-4
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"age": 100 * d["a"]}, "the covariates explain this proportion"),
        ({"time": 1 / (d["a"] + d["age"] / 100), "event": 1}, "with the covariates, the proportion orders the events"),
    ],
)
def test_cox_gives_the_true_reason_with_covariates(change, reason):
    skipped = findings_of(d.assign(**change), "time event age", covariates=["age"]).not_tested.set_index("analysis")
    assert reason in skipped["reason"]["Cox regression on a (nnls)"]


def test_cox_says_when_nobody_with_a_type_had_an_event():
    found = findings_of(SKEWED.assign(event=(SKEWED["b"] == 0).astype(int)), "time event")
    assert "no subject who has any of this type had an event" in found.not_tested["reason"].item()
    assert found.survival_tests["logrank_p"].notna().all()


@pytest.mark.parametrize("design", ["two groups", "paired", "three visits each", "covariates"])
def test_null_cohorts_give_few_false_positives(design):
    random = np.random.default_rng(1)
    p = pd.concat([compare(*cohort(design, 4, random))[0] for _ in range(2 if design == "covariates" else 8)])["p"]
    assert 0.005 < (p < 0.05).mean() <= 0.06


def test_one_outlier_in_a_small_group_is_no_finding():
    table = pd.DataFrame({"sample": range(100, 140), "group": ["case"] * 3 + ["control"] * 37, "a": 0.0, "b": 0.0})
    table.loc[0, "a"] = 0.2
    tests = findings_of(table.astype({"sample": str})).group_tests
    assert list(tests["p"]) == approx([2 * 3 / 40, 1])


def test_repeats_of_a_subject_count_once():
    repeated = pd.concat([d.assign(sample=d["sample"] + visit, subject=d["sample"]) for visit in "abc"])
    once, thrice = findings_of(d, "group time event"), findings_of(repeated, "group time event subject")
    pd.testing.assert_frame_equal(thrice.group_tests, once.group_tests)
    pd.testing.assert_frame_equal(thrice.survival_tests, once.survival_tests)


def test_age_that_creeps_up_between_visits_is_compared_between_subjects():
    visits = [d.assign(sample=d["sample"] + str(year), subject=d["sample"], age=d["age"] + year) for year in (0, 1)]
    assert first_test(pd.concat(visits), "age subject", variables=["age"])["effect"] == approx(0.001653889388)


def test_incomplete_pairs_are_set_aside():
    findings = findings_of(d.drop(index=[0, 8]), "group pair", subject="pair")
    complete = findings_of(d[~d["pair"].isin(["p1", "p2"])], "group pair", subject="pair")
    pd.testing.assert_frame_equal(findings.group_tests, complete.group_tests)
    assert "without the 2" in findings.not_tested["reason"][0]


def test_each_group_is_compared_with_the_chosen_baseline():
    table = d.assign(group=["I"] * 4 + ["II"] * 4 + ["III"] * 4 + ["IV"] * 2)
    findings = findings_of(table, baseline="ii")
    assert list(findings.group_tests["contrast"].unique()) == ["I vs II", "III vs II"]
    assert findings.group_tests["effect"][0] == approx(d["a"][:4].mean() - d["a"][4:8].mean())
    assert "'IV' has 2" in dict(findings.not_tested.to_numpy())["IV vs II"]


def test_a_confounded_covariate_gives_an_explanation_and_no_p_value():
    findings = findings_of(d.assign(batch=np.where(x, 1, 2 + d.index % 2)), "group batch", covariates=["batch"])
    assert findings.group_tests.empty
    assert "confounded with batch" in findings.not_tested["reason"][0]


def test_failed_and_unlabelled_samples_are_left_out_and_listed():
    findings = findings_of(d.assign(group=d["group"].mask(d.index == 1, "NA")), failed=["s14"])
    pd.testing.assert_frame_equal(findings.group_tests, findings_of(d.drop(index=[1, 13])).group_tests)
    assert list(findings.left_out["sample"]) == ["s02", "s14"]


def test_a_cohort_that_failed_altogether_has_explanations_only():
    table = d.assign(concentration=5)
    findings = findings_of(table, "group age time event concentration", failed=d["sample"], variables=["age"])
    assert findings.group_tests.empty
    assert list(findings.not_tested["analysis"]) == ["case vs control", "age", "survival"]


def test_a_sheet_of_other_samples_is_pointed_out():
    sheet = d[["group"]].assign(sample="other " + d["sample"], concentration="")
    assert "no row for 's01'" in analyse(results_of(d), sheet, StudySettings()).not_tested["reason"][0]


def test_genome_equivalents_undo_a_dilution():
    table = d.assign(concentration=np.where(x, 6.6, 3.3), a=np.tile(d["a"][:7], 2) / (1 + x))
    findings = findings_of(table, "group concentration")
    assert findings.genome_equivalents["genomes_per_ml"][0] == approx(112)  # 3.3 ng are 1,000 genomes
    assert findings.group_tests["p"][0] < 0.01
    assert list(findings.genome_equivalent_tests.loc[0, ["effect", "p"]]) == [0, 1]


def test_named_sums_are_tested_too():
    sums = results_of(d.assign(a=d["a"] + d["b"])).proportions.query("cell_type == 'a'").assign(cell_type="both")
    tests = analyse(results_of(d, grouped=sums), d[["sample", "group"]], StudySettings()).group_tests
    assert dict(tests[["cell_type", "effect"]].to_numpy()) == approx({"a": 0.074, "b": 0.012, "both": 0.086})


def test_an_unknown_that_is_a_blend_is_flagged():
    plain = results_of(d)
    a, b = plain.atlas.pooled.levels
    levels = plain.samples.markers.assign(unknown1=0.3 * a + 0.7 * b, unknown2=np.random.default_rng(5).random(60))
    unknowns = analyse(results_of(d, details={"celfie": {"levels": levels}}), None, StudySettings()).unknowns
    assert list(unknowns["is_blend"]) == [True, True, False, False]
    assert list(unknowns.loc[0, ["cell_type", "blend_weight"]]) == ["b", approx(0.7, abs=1e-4)]


@given(st.lists(st.sampled_from([0, 0, 0, 0.001, 0.002, 0.05, 0.4]), min_size=14, max_size=14), st.randoms())
def test_order_and_baseline_change_nothing_but_the_sign(values, random):
    table = d.assign(a=values)
    test = first_test(table)
    other = first_test(table.iloc[random.sample(range(14), 14)], baseline="case")
    assert list(other[["effect", "lower", "upper", "p"]]) == approx([-test.effect, -test.upper, -test.lower, test.p])
    assert (test.p <= 0.05) == (test.lower > 0 or test.upper < 0)


def test_tables_that_no_longer_apply_are_removed(tmp_path):
    write_findings(tmp_path, findings_of(d.assign(group=np.where(x, "=1+1", "control")), "group time event"))
    assert "\t'=1+1 vs control\t" in (tmp_path / "group_tests.tsv").read_text()
    assert (tmp_path / "survival_tests.tsv").exists()
    with replacing_analysis(tmp_path) as draft:
        write_findings(draft, analyse(results_of(d), None, StudySettings()))
    assert {path.stem for path in tmp_path.iterdir()} == {"group_tests", "unknowns", "not_tested", "left_out"}
    assert (tmp_path / "group_tests.tsv").read_text() == "method\tcell_type\tcontrast\teffect\tlower\tupper\tp\tq\n"
