from snakemake.utils import min_version

min_version("9.20")


include: "rules/common.smk"
include: "rules/download.smk"
include: "rules/genome.smk"
include: "rules/call.smk"


rule all:
    default_target: True
    input:
        calls_of(project.cohort),
