"""From proportions and a sample sheet to findings."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from workflow_lib.analysis import unknowns
from workflow_lib.analysis.results import Results
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.io.spreadsheet import listing, write_table
from workflow_lib.stats import comparisons, survival
from workflow_lib.stats.study import GENOMES_PER_NG, Study, StudySettings, check_study, read_study
from workflow_lib.tables import ShownAsTable

__all__ = ["Findings", "StudySettings", "analyse", "check_study", "write_findings"]

log = logging.getLogger(__name__)

SIGNIFICANT = 0.05
# What an optimiser leaves of an absent type can differ systematically between groups, and means nothing.
_DECIMALS = 6


@dataclass(frozen=True, eq=False, repr=False)
class Findings(ShownAsTable):
    """Each table is written to a file of its name, and has no rows if it does not apply."""

    study: Study
    outcomes: pd.DataFrame  # the proportions that were tested: usable samples x (method, cell_type)
    group_tests: pd.DataFrame  # method cell_type contrast effect lower upper p q
    genome_equivalents: pd.DataFrame  # sample method cell_type genomes_per_ml lower upper verdict
    genome_equivalent_tests: pd.DataFrame  # as group_tests
    survival_tests: pd.DataFrame
    unknowns: pd.DataFrame
    not_tested: pd.DataFrame  # analysis reason
    left_out: pd.DataFrame  # sample reason
    how_tested: dict[str, pd.DataFrame]  # the tests of "groups" and "survival", with the record of how each was made

    def to_frame(self) -> pd.DataFrame:
        """The tests of groups, or else of survival, or else why there are none."""
        return next((table for table in (self.group_tests, self.survival_tests) if len(table)), self.not_tested)


def analyse(results: Results, sheet: pd.DataFrame | None, settings: StudySettings) -> Findings:
    """Make every test that the sheet allows. Raises InputError for what `check_study` finds."""
    if sheet is None:
        sheet = pd.DataFrame({"sample": list(results.samples.names)})
    study = read_study(sheet, settings)
    _refuse_misspelt_samples(study, results.samples.names)
    columns = study.columns
    estimates = pd.concat([results.proportions, results.grouped], ignore_index=True)
    usable = results.qc["sample"][results.qc["verdict"] != "fail"]
    outcomes = by_sample(estimates, "proportion").reindex(usable).sort_index().round(_DECIMALS)
    group_tests, skipped = comparisons.compare(outcomes, study)

    if len(absent := results.qc["sample"][~results.qc["sample"].isin(sheet["sample"])]):
        skipped.insert(0, ("The sheet", f"It has no row for {listing(absent)}. Check that the names are spelt alike."))

    equivalents = equivalent_tests = survival_tests = pd.DataFrame()
    if columns.concentration:
        genomes = study.table[columns.concentration].dropna() * GENOMES_PER_NG
        equivalents = estimates[estimates["sample"].isin(genomes.index)].reset_index(drop=True)
        scaled = ["proportion", "lower", "upper"]
        equivalents[scaled] = equivalents[scaled].mul(genomes.loc[equivalents["sample"]].to_numpy(), axis=0)
        equivalents = equivalents.rename(columns={"proportion": "genomes_per_ml"})
        equivalent_tests, more = comparisons.compare(outcomes.mul(genomes.reindex(outcomes.index), axis=0), study)
        skipped += [(f"{name}, in genome equivalents", reason) for name, reason in more if name not in dict(skipped)]
    if columns.time:
        survival_tests, more = survival.survival_tests(outcomes, study)
        skipped += more
    return Findings(
        study,
        outcomes,
        group_tests[comparisons.COLUMNS],
        equivalents,
        equivalent_tests.filter(comparisons.COLUMNS),
        survival_tests.filter(survival.COLUMNS),
        unknowns.resemblance(results),
        pd.DataFrame([*skipped, *_idle_columns(study)], columns=["analysis", "reason"]),
        pd.DataFrame(list(_left_out(results.qc, study)), columns=["sample", "reason"]),
        {"groups": group_tests, "survival": survival_tests},
    )


def finding_tables(columns: StudySettings) -> list[str]:
    """The tables that a study with these columns gets. One with nothing to say has only its header."""
    equivalents = ["genome_equivalents", "genome_equivalent_tests"] * bool(columns.concentration)
    return ["group_tests", *equivalents, *["survival_tests"] * bool(columns.time), "unknowns", "not_tested", "left_out"]


def write_findings(folder: StrPath, findings: Findings) -> None:
    for name in finding_tables(findings.study.columns):
        write_table(Path(folder, f"{name}.tsv"), getattr(findings, name))


def by_sample(estimates: pd.DataFrame, values: str) -> pd.DataFrame:
    """Samples x (method, cell_type), both in their order of appearance."""
    order = pd.MultiIndex.from_frame(estimates[["method", "cell_type"]].drop_duplicates())
    table = estimates.pivot(index="sample", columns=["method", "cell_type"], values=values)
    return table.reindex(index=estimates["sample"].unique(), columns=order).astype(float)


def _refuse_misspelt_samples(study: Study, names: Sequence[str]) -> None:
    def key(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold()).lstrip("0")

    unlisted = {key(name): name for name in names if name not in study.table.index}
    for typed in study.table.index.difference(names):
        if key(typed) in unlisted:
            raise InputError(
                f"The sheet has '{typed}', but the sample is named '{unlisted[key(typed)]}'. Use one name."
            )
    if unlisted:
        log.warning("The sheet has no row for %s, so no test includes them.", listing(unlisted.values()))


def _idle_columns(study: Study) -> Iterator[tuple[str, str]]:
    for column in study.tested:
        if study.table[column].dtype == "category" and study.table[column].nunique() < 2:
            yield column, "Not tested: there are not two groups to compare."
    if study.unused:
        reason = "Not used: a column is tested or adjusted for only if the settings name it as a variable or covariate."
        advice = "" if study.columns.group else " To compare groups, head their column 'group'."
        yield f"Column{'s' * (len(study.unused) > 1)} {', '.join(study.unused)}", reason + advice


def _left_out(qc: pd.DataFrame, study: Study) -> Iterator[tuple[str, str]]:
    columns = study.columns
    if not (study.tested or columns.time):
        return
    missing = study.table.drop(columns=[columns.subject] if columns.subject else []).isna()
    gaps = {sample: missing.columns[row] for sample, row in zip(missing.index, missing.to_numpy(), strict=True)}
    for sample, verdict, reasons in qc[["sample", "verdict", "reasons"]].itertuples(index=False):
        if verdict == "fail":
            yield sample, f"Left out of all tests, having failed: {reasons}."
        elif sample not in gaps:
            yield sample, "Left out of all tests: it is not in the sheet."
        elif len(gaps[sample]):
            yield sample, f"Left out of the tests that need its missing {', '.join(gaps[sample])}."
        elif columns.time and sample not in study.first_samples:
            yield sample, "Left out of survival, which uses each subject's first sample."
    for sample in study.table.index.difference(qc["sample"]):
        yield sample, "It is in the sheet, but has no results."
