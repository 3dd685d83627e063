"""The Methods on the statistics. Each sentence comes from the record of a test that was made."""

from collections.abc import Iterator

import pandas as pd

from workflow_lib.report.wording import count, series, several
from workflow_lib.stats.comparisons import Contrast, contrasts
from workflow_lib.stats.findings import Findings
from workflow_lib.stats.survival import HEAVY_TAILS


def statistics_sentences(findings: Findings) -> Iterator[str]:
    yield from _groups(findings)
    if len(findings.genome_equivalents):
        tested = ", and were tested likewise" * bool(len(findings.genome_equivalent_tests))
        yield f"Genome equivalents per mL are proportion times concentration, at 3.3 pg per haploid genome{tested}."
    if len(findings.survival_tests):
        yield from _survival(findings)
    if len(findings.group_tests) or len(findings.survival_tests):
        yield (
            "q-values control the false discovery rate within each method and kind of test (Benjamini and Hochberg "
            "1995), and were computed with SciPy (Virtanen et al. 2020)."
        )


def _groups(findings: Findings) -> Iterator[str]:
    """Comparisons that were made alike are told together."""
    records, alike = findings.how_tested["groups"], dict[str, list[str]]()
    by_t = records["t_p"].any()
    for contrast in contrasts(findings.study):
        if len(own := records[records["contrast"] == contrast.name]):
            record = own.iloc[0]
            how = _model(record, contrast, findings.study.covariates_for(contrast.column)) + _inference(record, by_t)
            alike.setdefault(how, []).append(_question(record, contrast))
    for how, questions in alike.items():
        yield f"Each cell type's proportion was tested for {several(questions, most=8)} {how}"


def _question(record: pd.Series, contrast: Contrast) -> str:
    n = count(record["subjects"], "subject" if record["paired"] or record["averaged"] else "sample")
    if contrast.level is None:
        return f"a trend with {contrast.column} ({n})"
    column = f"{contrast.column} " * contrast.needs_column
    return f"a difference between {column}{contrast.level} and {contrast.baseline} ({n})"


def _model(record: pd.Series, contrast: Contrast, covariates: list[str]) -> str:
    paired, subjects = record["paired"], record["subjects"]
    if covariates or contrast.level is None or 0 < paired < subjects:
        text = "by the t statistic of a linear model" + f", adjusted for {series(covariates)}" * bool(covariates) + "."
        if paired:
            text += f" {'All' if paired == subjects else f'{paired:,} of the'} subjects were compared with themselves"
            text += "." if paired == subjects else ", and the others with each other."
    else:
        text = "by the paired t statistic." if paired else "by Student's t statistic."
    if record["set_aside"]:
        text += f" Subjects who could not be compared with themselves ({record['set_aside']:,}) were left out."
    if record["averaged"]:
        text += " A subject's samples under one condition were averaged."
    return text


def _inference(record: pd.Series, by_t: bool) -> str:
    """`by_t` says whether any p-value of the study is the t distribution's."""
    labellings = f"all {record['labellings']:,}" if record["exhaustive"] else f"{record['labellings']:,} random"
    if record["t_interval"]:
        text = (
            f" With so few {'subjects' if record['paired'] else 'samples'}, 95% intervals are from the t distribution"
        )
        if by_t:
            return (
                f"{text}. So are the two-sided p-values where no other labelling was as extreme as the data, which "
                f"includes all below 0.05; the others were counted over {labellings} labellings."
            )
        return f"{text}. Two-sided p-values were counted over {labellings} labellings, which cannot reach 0.05."
    text = f" Two-sided p-values and 95% intervals are from {labellings} permutations"
    return text + "; where no other was as extreme as the data, the p-value is the t distribution's" * int(by_t) + "."


def _survival(findings: Findings) -> Iterator[str]:
    study, tests = findings.study, findings.how_tested["survival"]
    text = (
        f"Survival ({count(tests['subjects'].max(), 'subject')}, {count(tests['events'].max(), 'event')}) was compared "
        "between the subjects above and below each type's median proportion by log-rank tests (statsmodels; Seabold "
        "and Perktold 2010)."
    )
    if tests["p"].notna().any():
        covariates = study.columns.covariates
        text += (
            f" Hazard ratios per standard deviation are from Cox regression"
            f"{f', adjusted for {series(covariates)}' * bool(covariates)}, with Efron's ties and Wald's test"
        )
        if tests["heavy_tailed"].eq(True).any():
            text += f", or the likelihood ratio test if that gave a larger p and the kurtosis was over {HEAVY_TAILS}"
        text += "."
    yield text
    if len(study.first_samples) < len(study.table):
        first = "first sample in the sheet" if study.draws is None else "earliest sample"
        yield f"For survival, each subject counted once, by its {first}."
