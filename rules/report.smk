from workflow_lib.align.versions import PACKAGES, PROGRAMS

TOOL_ENVIRONMENTS = (PROGRAMS if PROTOCOL == "bismark" else PACKAGES) if FASTQ_SAMPLES else ()
# Reads and alignments are summed on a node, in a job of their own; smaller files by the report's job.
LARGE = [sample for sample in project.samples.values() if sample.kind in ("fastq", "alignment")]


rule checksum_reads:
    input:
        lambda wildcards: project.samples[wildcards.unit].files,
    output:
        "work/checksums/{unit}.json",
    log:
        "logs/checksum_reads/{unit}.log",
    group:
        "checksums"
    conda:
        "../envs/python.yaml"
    resources:
        mem_mb=grown(300),
        runtime=grown(5, 0.0003),
    script:
        "../scripts/checksum_reads.py"


rule record_versions:
    output:
        "work/versions/{environment}.json",
    log:
        "logs/record_versions/{environment}.log",
    localrule: True
    conda:
        "../envs/{environment}.yaml"
    script:
        "../scripts/record_versions.py"


rule write_report:
    input:
        results="work/results.pickle",
        checksums=[f"work/checksums/{sample.id}.json" for sample in LARGE],
        versions=[f"work/versions/{environment}.json" for environment in TOOL_ENVIRONMENTS],
        multiqc=READ_REPORTS[:1],
    output:
        report="results/report.html",
        tests="results/group_tests.tsv",
        figures=directory("results/figures"),
    log:
        "logs/write_report.log",
    conda:
        "../envs/report.yaml"
    resources:
        mem_mb=grown(2000, 5),
        runtime=grown(20),
    params:
        sheet=literal(project.sheet.to_dict("split")),
        settings=literal(config),
        inputs=literal(project.sources.typed),
        code=script_digest("write_report"),
    script:
        "../scripts/write_report.py"
