"""A Methods paragraph for a paper, and the works that it cites."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from workflow_lib import __version__
from workflow_lib.atlas.evidence import M_PAIRS, U_PAIRS, UXM_KINDS, evidence_of
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.excess import SUSPECT
from workflow_lib.report.wording import count, series
from workflow_lib.stats.permutation import RELABELLINGS

# A work is listed when the paragraph holds its key.
WORKS = {
    "Benjamini and Hochberg 1995": "Controlling the false discovery rate. J R Stat Soc B 57:289-300.",
    "Caggiano et al. 2021": "Comprehensive cell type decomposition of circulating cell-free DNA with CelFiE. "
    "Nat Commun 12:2717. doi:10.1038/s41467-021-22901-x",
    "Krueger and Andrews 2011": "Bismark: a flexible aligner and methylation caller for Bisulfite-Seq applications. "
    "Bioinformatics 27:1571-1572.",
    "Loyfer et al. 2023": "A DNA methylation atlas of normal human cell types. Nature 613:355-364.",
    "Martin 2011": "Cutadapt removes adapter sequences from high-throughput sequencing reads. EMBnet.journal 17:10-12.",
    "Moss et al. 2018": "Comprehensive human cell-type methylation atlas reveals origins of circulating cell-free DNA "
    "in health and disease. Nat Commun 9:5068.",
    "Seabold and Perktold 2010": "statsmodels: econometric and statistical modeling with Python. "
    "Proc 9th Python in Science Conference, 92-96.",
    "Virtanen et al. 2020": "SciPy 1.0: fundamental algorithms for scientific computing in Python. "
    "Nat Methods 17:261-272.",
    "Zhang et al. 2021": "EMeth: an EM algorithm for cell type decomposition based on DNA methylation data. "
    "Sci Rep 11:5717. doi:10.1038/s41598-021-84864-9",
}
METHODS = {
    "adaptive": "cytosift's adaptive generalised least-squares estimator",
    "celfie": "the CelFiE model (Caggiano et al. 2021)",
    "emeth": "the EMeth model (Zhang et al. 2021)",
    "nnls": "non-negative least squares (Moss et al. 2018)",
    "ls": "least squares",
    "projection": "the projection method (Caggiano et al. 2021)",
    "rls": "robust linear regression",
    "svr": "support vector regression",
    "qp": "quadratic programming",
    "uxm": "the UXM fragment method (Loyfer et al. 2023)",
    "fragment": "cytosift's fragment-level estimator",
}
PROTOCOLS = {
    "bismark": "Reads were trimmed with Trim Galore, aligned with Bismark (Krueger and Andrews 2011) and their CpGs "
    "called with MethylDackel.",
    "fast": "Reads were trimmed with cutadapt (Martin 2011), aligned with minibwa and their CpGs called by cytosift.",
}


def methods_paragraph(cohort: Cohort, provenance: Mapping[str, Any]) -> tuple[str, list[str]]:
    paragraph = " ".join([*_estimation(cohort, provenance), *_comparison(cohort), *_statistics(cohort)])
    return paragraph, [f"{key}. {work}" for key, work in WORKS.items() if key in paragraph]


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        elif value is not None and (text := ", ".join(map(str, value if isinstance(value, list | tuple) else [value]))):
            yield f"{prefix}{key}", text


def _estimation(cohort: Cohort, provenance: Mapping[str, Any]) -> Iterator[str]:
    protocol = provenance["settings"].get("protocol")
    # A protocol is always set, but only FASTQ files go through it.
    if protocol in PROTOCOLS and (provenance["multiqc"] or "mean_quality" in cohort.qc):
        yield PROTOCOLS[protocol]
    atlas = cohort.results.atlas
    headline, *others = (METHODS.get(method, method) for method in cohort.methods)
    yield (
        f"Cell-type proportions of {count(len(cohort.qc), 'sample')} were estimated with cytosift {__version__}, from "
        f"methylation at {count(len(atlas.pooled.markers), 'marker')} and an atlas of "
        f"{count(len(atlas.cell_types), 'cell type')} ({count(len(atlas.labels), 'reference methylome')}), "
        f"by {headline}{', and for comparison by ' + series(others) if others else ''}."
    )
    kinds = pd.Series(evidence_of(atlas.pooled.markers))
    if paired := int(kinds.isin([U_PAIRS, M_PAIRS]).sum()):
        yield (
            f"At {count(paired, 'marker')}, the adaptive estimator, any comparison with controls and the plots used "
            "fragments: the share of pairs of CpGs on one molecule that were both unmethylated (or both methylated, "
            "where most types are unmethylated), turned so that high means methylated."
        )
    elif kinds.isin(UXM_KINDS).any():
        yield "Methylation was measured on fragments, classified as in the UXM atlas (Loyfer et al. 2023)."
    if "auto" in list(cohort.results.details.get("celfie", {}).get("fit", {}).get("algorithm", ())):
        yield (
            "Unlike the published algorithm, celfie kept the atlas's levels fixed, and learned an unknown cell type "
            "only if the cohort gave evidence for one."
        )
    for method, rows in cohort.findings.unknowns.groupby("method", sort=False):
        yield f"{method} learned {count(rows['unknown'].nunique(), 'unknown cell type')} from the cohort."
    if failed := int((cohort.qc["verdict"] == "fail").sum()):
        yield f"{count(failed, 'sample')} failed quality control and took no part in any test."


def _comparison(cohort: Cohort) -> Iterator[str]:
    excess, courses = cohort.excess, cohort.courses
    if excess and excess.made:
        suspects = int((excess.people["role"] == SUSPECT).sum())
        aside = f", after {suspects:,} more had been set aside as unlike the rest" if suspects else ""
        yield (
            f"Each sample was compared at the markers with {count(len(excess.controls), 'control')}{aside}. The excess "
            "of each cell type over the controls' mean was estimated by robust generalised least squares, allowing for "
            "each marker's scatter among the controls, their shared variation and the sample's depth. Calls were "
            "calibrated on controls that were held out, so that a healthy sample has a 5% chance of being called "
            "raised in any type. Samples that differed from the controls in a way that no cell type explains were not "
            "called."
        )
    if courses:
        basis = (
            "its excess changed by more than two healthy people would differ"
            if courses.is_excess
            else f"its proportion changed by more than the intervals of {cohort.headline} allow"
        )
        yield (
            f"In {count(len(courses.summaries), 'subject')} with several draws, each draw was compared with the first "
            f"and with the previous one. A cell type was called risen or fallen if {basis} (two-sided, 5% over all "
            "types and both comparisons)."
        )


def _statistics(cohort: Cohort) -> Iterator[str]:
    findings, columns = cohort.findings, cohort.findings.study.columns
    adjusted = f", adjusted for {series(columns.covariates)}" if columns.covariates else ""
    if len(findings.group_tests):
        yield (
            f"Each cell type was tested against {series(findings.study.tested)} in a linear model{adjusted}, with "
            f"two-sided p-values and 95% intervals from up to {RELABELLINGS:,} permutations of the t statistic; where "
            "no permutation was as extreme as the data, the t distribution's p-value was used if smaller."
        )
        if columns.subject:
            yield (
                "A subject's samples were averaged within each condition, and subjects seen under several conditions "
                "were compared with themselves."
            )
    if len(findings.genome_equivalents):
        yield "Genome equivalents per mL are proportion times concentration, at 3.3 pg per haploid genome."
    if len(findings.survival_tests):
        yield (
            "Survival was compared by log-rank tests at each type's median (statsmodels; Seabold and Perktold 2010) "
            f"and by Cox regression on its proportion{adjusted}."
        )
    if len(findings.group_tests) or len(findings.survival_tests):
        yield (
            "q-values control the false discovery rate within each method (Benjamini and Hochberg 1995) and were "
            "computed with SciPy (Virtanen et al. 2020)."
        )
