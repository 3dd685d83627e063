# CpG counts from a call file's build to the project's.

import re

LIFTED = [sample for sample in project.samples.values() if sample.build != config["build"]]

if LIFTED:

    ruleorder: liftover > count_cpgs

    rule liftover:
        input:
            RUN_MARK,
            calls="work/unlifted/{sample}.parquet",
            chain=lambda wildcards: project.chains[BY_FILE_STEM[wildcards.sample].build],
            genome=GENOME,
            overwritten=rerun_if(lambda wildcards: were_overwritten(wildcards.sample)),
        output:
            calls="results/calls/{sample}.parquet",
            key="work/calls/{sample}.key",
        log:
            "logs/liftover/{sample}.log",
        benchmark:
            "logs/liftover/{sample}.time.tsv"
        wildcard_constraints:
            sample="|".join(re.escape(sample.file_stem) for sample in LIFTED),
        group:
            "call_files"
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=per_attempt(2500),
            runtime=per_attempt(10, 0.005),
            disk_mb=per_attempt(500, 2),
        params:
            settings=call_settings,
            build=literal(config["build"]),
        script:
            "../scripts/liftover.py"
