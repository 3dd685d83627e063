# One pass checks each lane's reads, and leaves the parts to align: chunks, or what passes the sieve.


rule split_lane:
    input:
        files=lane_of,
    output:
        reads=temp(directory("work/chunks/{unit}/{lane}")),
        figures="work/chunks/{unit}/{lane}.json",
    log:
        "logs/split_lane/{unit}/{lane}.log",
    conda:
        "../envs/reads.yaml"
    threads: lambda wildcards, input: len(input) if input_mb(input) > 100 else 1
    resources:
        mem_mb=grown(600),
        runtime=grown(10, 0.003),
        disk_mb=grown(100, 1.5),
    params:
        settings=kit_settings("direction", "inverted"),
        chunks=lambda wildcards: lane_chunks(lane_of(wildcards)),
    script:
        "../scripts/split_lane.py"


rule build_sieve:
    input:
        genome=GENOME,
        regions="work/regions.bed",
    output:
        sieve="work/sieve.npz",
    log:
        "logs/build_sieve.log",
    conda:
        "../envs/python.yaml"
    resources:
        mem_mb=lambda wildcards, input, attempt: int(attempt * min(800 + 6000 * input_mb([input.regions]), 8000)),
        runtime=grown(10, 0.02),
        disk_mb=grown(2000),
    params:
        code=module_digest("fastq.sieve", "fastq.seeds"),
    script:
        "../scripts/build_sieve.py"


rule sieve_lane:
    input:
        files=lane_of,
        sieve="work/sieve.npz",
    output:
        reads=temp(directory("work/sieved/{unit}/{lane}")),
        figures="work/sieved/{unit}/{lane}.json",
    log:
        "logs/sieve_lane/{unit}/{lane}.log",
    conda:
        "../envs/reads.yaml"
    threads: lambda wildcards, input: len(input.files) if input_mb(input.files) > 100 else 1
    resources:
        mem_mb=lambda wildcards, input, attempt: int(attempt * (600 + input_mb([input.sieve]))),
        runtime=grown(10, 0.002),
        disk_mb=grown(100, 0.2),
    params:
        settings=kit_settings("direction", "inverted", "clip_"),
    script:
        "../scripts/sieve_lane.py"
