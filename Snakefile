from snakemake.utils import min_version

min_version("9.20")


include: "rules/common.smk"
include: "rules/download.smk"
include: "rules/genome.smk"
include: "rules/reads.smk"
include: "rules/samples.smk"
include: "rules/sieve.smk"
include: "rules/trim.smk"
include: "rules/align.smk"
include: "rules/qc.smk"
include: "rules/call.smk"
include: "rules/markers.smk"
include: "rules/reference.smk"
include: "rules/deconvolve.smk"
include: "rules/report.smk"


rule all:
    default_target: True
    input:
        "results/proportions.tsv",
        "results/qc.tsv",
        "results/counts.tsv",
        "results/atlas.tsv",
        "results/markers.bed",
        "results/report.html",
        READ_REPORTS,
        calls_of(sample for sample in project.samples.values() if sample.kind != "table"),
