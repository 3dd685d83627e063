# The bismark protocol's reports. A sieved sample's describe its unfiltered subsample.


rule fastqc:
    input:
        unpack(part_source),
    output:
        reports=directory("work/qc/fastqc/{unit}/{lane}-{part}"),
    log:
        "logs/fastqc/{unit}/{lane}-{part}.log",
    conda:
        "../envs/fastqc.yaml"
    resources:
        mem_mb=grown(1000),
        runtime=grown_by_part(10, 0.01),
        disk_mb=grown(100),
    params:
        settings=kit_settings(),
    script:
        "../scripts/fastqc.py"


rule methyldackel_mbias:
    input:
        bam="work/bam/{unit}.bam",
        index="work/bam/{unit}.bam.bai",
        genome=GENOME,
    output:
        plots=directory("results/mbias/{unit}"),
    log:
        "logs/methyldackel_mbias/{unit}.log",
    conda:
        "../envs/methyldackel.yaml"
    threads: lambda wildcards, input: 4 if input_mb([input.bam]) > 100 else 1
    resources:
        mem_mb=grown(1000),
        runtime=grown(10, 0.003),
        disk_mb=grown(100),
    params:
        settings=kit_settings(),
        filters=config["calling"],
    script:
        "../scripts/methyldackel_mbias.py"


rule multiqc:
    input:
        report_folders,
    output:
        page="results/multiqc.html",
    log:
        "logs/multiqc.log",
    conda:
        "../envs/multiqc.yaml"
    resources:
        mem_mb=lambda wildcards, input, attempt: attempt * (1500 + 2 * len(input)),
        runtime=lambda wildcards, input, attempt: attempt * (10 + len(input) // 100),
        disk_mb=grown(1000),
    script:
        "../scripts/run_multiqc.py"
