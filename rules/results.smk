# The files in results/ that the project calls for, by the stage that publishes them.

import shutil

from workflow_lib.stats.findings import finding_tables

LIBRARY_TABLES = {
    name: f"work/results/{name}.tsv" for name in ("mbias", "fragment_sizes", "read_quality") if project.sums_cohort
}


def declared_results():
    """The cohort's files. Each sample's calls are written straight to results/calls/."""
    methods, study = config["methods"], project.study
    compared = "controls" in config or study.controls is not None
    reported = bool(FASTQ_SAMPLES) and PROTOCOL == "bismark"
    # The fast protocol needs no outside program, so it uses MultiQC only where that is installed.
    can_summarise = bool(FASTQ_SAMPLES) and not USE_CONDA and bool(shutil.which("multiqc"))
    stages = {
        "atlas": {
            "atlas.tsv": True,
            "markers.bed": True,
            "reference_qc.tsv": bool(project.references) and project.references[0].kind != "table",
        },
        "counts": {
            "counts.tsv": True,
            "evidence.tsv": project.uses_fragments,
            **{f"{name}.tsv": True for name in LIBRARY_TABLES},
        },
        "proportions": {
            "proportions.tsv": True,
            "qc.tsv": True,
            "grouped.tsv": bool(config["cell_groups"]),
            "detection_limits.tsv": "adaptive" in methods and not compared,
            **dict.fromkeys(("celfie/fit.tsv", "celfie/levels.tsv"), "celfie" in methods),
            **dict.fromkeys(("emeth/fit.tsv", "emeth/aberrant.tsv"), "emeth" in methods),
            "emeth/tumour_levels.tsv": project.has_tumour,
        },
        "controls": {
            **{f"{name}.tsv": compared for name in ("excess", "comparison", "uncertain", "control_range", "controls")},
            **dict.fromkeys(("time_course.tsv", "monitoring.tsv"), study.draws is not None),
            "detection_limits.tsv": "adaptive" in methods and compared,
        },
        "sieve": {"left_out_markers.tsv": project.reduces_genome},
        "multiqc": {"multiqc.html": reported or can_summarise},
        "mbias": {f"mbias/{sample.id}/mbias.tsv": reported for sample in FASTQ_SAMPLES},
        "report": {
            "report.html": True,
            "sample_summaries.tsv": True,
            "summary.txt": True,
            **{f"{name}.tsv": True for name in finding_tables(project.study_columns)},
            **{f"figures/{name}.{end}": True for name in ("composition", "markers", "fit") for end in ("png", "pdf")},
        },
    }
    if not project.cohort:
        stages = {stage: stages[stage] for stage in ("atlas", "multiqc", "mbias")}
    named = {stage: [name for name, wanted in files.items() if wanted] for stage, files in stages.items()}
    return {stage: names for stage, names in named.items() if names}


RESULTS = declared_results()
