# Any input to a sample's stored CpG counts, lifted over where its build differs.


rule count_cpgs:
    input:
        unpack(call_sources),
    output:
        calls="results/calls/{sample}.parquet",
    log:
        "logs/count_cpgs/{sample}.log",
    group:
        lambda wildcards: "call_files" if BY_FILE_STEM[wildcards.sample].kind == "calls" else None
    conda:
        "../envs/python.yaml"
    threads: lambda wildcards: 4 if called_from(BY_FILE_STEM[wildcards.sample])[1] else 1
    resources:
        mem_mb=grown(2500),
        runtime=grown(10, 0.005),
        disk_mb=grown(500, 2),
    params:
        settings=call_settings,
    script:
        "../scripts/count_cpgs.py"
