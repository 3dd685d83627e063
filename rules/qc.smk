# The bismark protocol's reports. A sieved sample's describe its unfiltered subsample.

from workflow_lib.fastq.parts import SUBSAMPLE


rule fastqc:
    input:
        RUN_MARK,
        unpack(part_source),
    output:
        reports=directory("work/qc/fastqc/{unit}_lane{lane}_{part}"),
    log:
        "logs/fastqc/{unit}_lane{lane}_{part}.log",
    benchmark:
        "logs/fastqc/{unit}_lane{lane}_{part}.time.tsv"
    conda:
        "../envs/fastqc.yaml"
    resources:
        mem_mb=per_attempt(1000),
        runtime=part_per_attempt(10, 0.01),
        disk_mb=per_attempt(100),
    params:
        reads=part_reads,
        extra=literal(project.extra("fastqc")),
        contents=lambda wildcards: tool_contents("fastqc", "fastqc"),
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        mkdir {output.reports}
        has_reads {params.reads[0]} || exit 0
        fastqc --quiet {params.extra:q} --dir $scratch --outdir $scratch {params.reads}
        mv $scratch/*_fastqc.{{zip,html}} {output.reports}
        """


METHYLDACKEL_FILTERS = "-q {min_mapq} -p {min_base_quality}".format(**config["calling"])


rule methyldackel_mbias:
    input:
        RUN_MARK,
        bam="work/bam/{unit}.bam",
        bai="work/bam/{unit}.bam.bai",
        genome=GENOME,
    output:
        plots=directory("work/results/mbias/{unit}"),
    log:
        "logs/methyldackel_mbias/{unit}.log",
    benchmark:
        "logs/methyldackel_mbias/{unit}.time.tsv"
    conda:
        "../envs/methyldackel.yaml"
    threads: lambda wildcards, input: 4 if input_mb([input.bam]) > 100 else 1
    resources:
        mem_mb=per_attempt(1000),
        runtime=per_attempt(10, 0.003),
        disk_mb=per_attempt(100),
    params:
        filters=METHYLDACKEL_FILTERS,
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        mkdir {output.plots}
        MethylDackel mbias --txt {params.filters} -@ {threads} \
            {input.genome[0]} {input.bam} {output.plots}/mbias >{output.plots}/mbias.tsv
        """


def report_folders(wildcards):
    parts = [part for sample in FASTQ_SAMPLES for part in parts_of(sample, SUBSAMPLE)]
    whole = [sample for sample in FASTQ_SAMPLES if sample.scope == "genome" and sample.kit.deduplicate]
    return [
        *(f"work/qc/{tool}/{part}" for tool in ("fastqc", "trim_galore", "bismark") for part in parts),
        *(f"work/qc/deduplication/{sample.id}" for sample in whole),
    ]


rule multiqc:
    input:
        RUN_MARK,
        reports=report_folders,
    output:
        page="work/results/multiqc.html",
    log:
        "logs/multiqc.log",
    benchmark:
        "logs/multiqc.time.tsv"
    conda:
        "../envs/multiqc.yaml"
    resources:
        mem_mb=lambda wildcards, input, attempt: attempt * (1500 + 2 * len(input)),
        runtime=lambda wildcards, input, attempt: attempt * (10 + len(input) // 100),
        disk_mb=per_attempt(1000),
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        printf '%s\n' {input.reports} >$scratch/folders
        multiqc --no-data-dir --no-version-check --no-ai --file-list $scratch/folders \
            --outdir $scratch --filename multiqc.html
        mv $scratch/multiqc.html {output.page}
        """
