"""A Methods paragraph for a paper, and the works that it cites."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import pandas as pd

from workflow_lib import __version__
from workflow_lib.atlas.evidence import M_PAIRS, U_PAIRS, UXM_KINDS, evidence_of
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.excess import SUSPECT
from workflow_lib.report.methods_reads import reads_sentences
from workflow_lib.report.methods_tests import statistics_sentences
from workflow_lib.report.wording import count, series, several

# A work is listed when the paragraph holds its key.
WORKS = {
    "Benjamini and Hochberg 1995": "Controlling the false discovery rate. J R Stat Soc B 57:289-300.",
    "Caggiano et al. 2021": "Comprehensive cell type decomposition of circulating cell-free DNA with CelFiE. "
    "Nat Commun 12:2717. doi:10.1038/s41467-021-22901-x",
    "Krueger and Andrews 2011": "Bismark: a flexible aligner and methylation caller for Bisulfite-Seq applications. "
    "Bioinformatics 27:1571-1572.",
    "Langmead and Salzberg 2012": "Fast gapped-read alignment with Bowtie 2. Nat Methods 9:357-359.",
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
SELECTIONS = {
    "tim": "Up to {per_type} markers per type were selected from the references as single CpGs (Caggiano et al. 2021), "
    "each with the {window} bases on either side.",
    "blocks": "Up to {per_type} markers per type were selected from the references as runs of neighbouring CpGs.",
    "table": "Up to {per_type} markers per type were selected from the rows of the references' table.",
    "bed": "The markers were supplied as regions.",
}


def methods_paragraph(cohort: Cohort, provenance: Mapping[str, Any]) -> tuple[str, list[str]]:
    parts = reads_sentences(cohort.qc, provenance), _estimation(cohort, provenance), _comparison(cohort)
    paragraph = " ".join(chain(*parts, statistics_sentences(cohort.findings)))
    return paragraph, [f"{key}. {work}" for key, work in WORKS.items() if key in paragraph]


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        elif value is not None and (text := ", ".join(map(str, value if isinstance(value, list | tuple) else [value]))):
            yield f"{prefix}{key}", text


def _estimation(cohort: Cohort, provenance: Mapping[str, Any]) -> Iterator[str]:
    atlas, settings = cohort.results.atlas, provenance["settings"]
    headline, *others = (METHODS.get(method, method) for method in cohort.methods)
    yield (
        f"Cell-type proportions of {count(len(cohort.qc), 'sample')} were estimated with cytosift {__version__}, from "
        f"methylation at {count(len(atlas.pooled.markers), 'marker')} and an atlas of "
        f"{count(len(atlas.cell_types), 'cell type')} ({count(len(atlas.labels), 'reference methylome')}), "
        f"by {headline}{', and for comparison by ' + series(others) if others else ''}."
    )
    if selection := provenance.get("marker_selection"):
        yield SELECTIONS[selection].format_map(settings["markers"])
    if settings.get("include_types"):
        yield f"The atlas was restricted to {several(atlas.cell_types, most=20)}, and to these types' markers."
    elif left_out := settings.get("exclude_types"):
        names = [left_out] if isinstance(left_out, str) else left_out
        yield f"The atlas was used without {several(map(str, names), most=20)}, and without their markers."
    for name, members in (settings.get("cell_groups") or {}).items():
        yield f"{name} is the sum of {series(members)}."
    if len(cohort.detections):
        raised = ", or if it was raised against the controls" if cohort.excess and cohort.excess.made else ""
        yield f"A cell type counted as detected in a sample if its 95% interval excluded zero{raised}."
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
    if excluded := settings.get("exclude_samples"):
        yield f"{count(len(excluded), 'further sample')} had been excluded beforehand."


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
