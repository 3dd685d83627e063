# The statistics and the report, which also says what the results were made from.

from workflow_lib.align.versions import PROGRAMS
from workflow_lib.project.procedure import procedure


rule checksum_reads:
    input:
        RUN_MARK,
        files=lambda wildcards: sample_of(wildcards).files,
    output:
        "work/checksums/{unit}.json",
    log:
        "logs/checksum_reads/{unit}.log",
    group:
        "checksums"
    conda:
        "../envs/python.yaml"
    resources:
        mem_mb=per_attempt(300),
        runtime=per_attempt(5, 0.0003),
    params:
        contents=lambda wildcards: project.contents(sample_of(wildcards).files),
    script:
        "../scripts/checksum_reads.py"


rule program_versions:
    input:
        RUN_MARK,
    output:
        versions="work/versions/{environment}.tsv",
    log:
        "logs/program_versions/{environment}.log",
    wildcard_constraints:
        environment="|".join(PROGRAMS),
    localrule: True
    conda:
        "../envs/{environment}.yaml"
    params:
        programs=lambda wildcards: PROGRAMS[wildcards.environment],
        contents=lambda wildcards: [] if USE_CONDA else program_fingerprints(PROGRAMS[wildcards.environment]),
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        for program in {params.programs}; do
            [[ $($program --version 2>&1) =~ [0-9]+\.[0-9]+(\.[0-9]+)? ]]
            printf '%s\t%s\n' $program ${{BASH_REMATCH[0]}}
        done >{output.versions}
        """


rule package_versions:
    input:
        RUN_MARK,
    output:
        versions="work/versions/packages.tsv",
    log:
        "logs/package_versions.log",
    localrule: True
    conda:
        "../envs/reads.yaml"
    params:
        installed=lambda wildcards: None if USE_CONDA else package_versions(),
    script:
        "../scripts/package_versions.py"


def version_tables(wildcards):
    names = PROGRAMS if PROTOCOL == "bismark" else ["packages"]
    return [f"work/versions/{name}.tsv" for name in names] if FASTQ_SAMPLES else []


LANES = {f"{lane_folder(s, n)}.json": lane.files for s in FASTQ_SAMPLES for n, lane in enumerate(s.lanes, 1)}


rule write_report:
    input:
        RUN_MARK,
        **MATCHED,
        tables=expand("work/results/{name}", name=[*RESULTS["proportions"], *RESULTS.get("controls", [])]),
        libraries=list(LIBRARY_TABLES.values()),
        # FASTQ files are summed as they are read, alignments in a job of their own, and smaller files by this job.
        lanes=list(LANES),
        checksums=[f"work/checksums/{s.id}.json" for s in project.samples.values() if s.kind == "alignment"],
        versions=version_tables,
    output:
        [f"work/results/{name}" for name in RESULTS["report"] if not name.startswith("figures/")],
        figures=directory("work/results/figures"),
    log:
        "logs/write_report.log",
    benchmark:
        "logs/write_report.time.tsv"
    conda:
        "../envs/python.yaml"
    resources:
        mem_mb=per_attempt(2000, 25),
        runtime=per_attempt(20),
    params:
        sheet=literal(project.sheet.to_dict("split")),
        settings=literal(config),
        procedure=literal(procedure(project)),
        lanes=literal(LANES),
        inputs=literal(project.sources.typed),
        multiqc="multiqc.html" if "multiqc" in RESULTS else None,
        key=lambda wildcards: project.key,
    script:
        "../scripts/write_report.py"
