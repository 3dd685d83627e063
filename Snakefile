from snakemake.utils import min_version

min_version("9.20")


include: "rules/common.smk"
include: "rules/results.smk"
include: "rules/prepare.smk"
include: "rules/qc.smk"
include: "rules/trim.smk"
include: "rules/align.smk"
include: "rules/call.smk"
include: "rules/liftover.smk"
include: "rules/markers.smk"
include: "rules/reference.smk"
include: "rules/sums.smk"


if project.cohort:

    include: "rules/deconvolve.smk"
    include: "rules/report.smk"


include: "rules/publish.smk"


rule all:
    default_target: True
    input:
        [f"results/{name}" for names in RESULTS.values() for name in names],
        calls_of(sample for sample in project.samples.values() if sample.kind != "table"),
