# Trimming under the bismark protocol. The fast protocol trims on the way into its aligner.


rule trim_galore:
    input:
        unpack(part_source),
    output:
        reads=temp(directory("work/trimmed/{unit}/{lane}-{part}")),
        reports=directory("work/qc/trim_galore/{unit}/{lane}-{part}"),
    log:
        "logs/trim_galore/{unit}/{lane}-{part}.log",
    conda:
        "../envs/trim_galore.yaml"
    threads: lambda wildcards, input: 6 if part_mb(wildcards, input) > 100 else 1
    resources:
        mem_mb=grown(1000),
        runtime=grown_by_part(10, 0.03),
        disk_mb=grown_by_part(100, 3),
    params:
        settings=kit_settings(*TRIMMING),
        code=module_digest("fastq.trim"),
    script:
        "../scripts/trim_galore.py"
