# One pass checks each lane's reads, and leaves the parts to align: chunks, or what passes the sieve.

from workflow_lib.reads.parts import SUBSAMPLE, SURVIVORS, count_chunks, part_files

FASTQ_SAMPLES = [sample for sample in project.samples.values() if sample.kind == "fastq"]


wildcard_constraints:
    lane=r"\d+",
    part=rf"\d+|{SURVIVORS}|{SUBSAMPLE}",


def sample_of(wildcards):
    return project.samples[wildcards.unit]


def lane_of(wildcards):
    return lane_files(sample_of(wildcards), wildcards.lane)


def lane_chunks(files):
    # A download's size is unknown at first, and a count that changed afterwards would realign it.
    if any(file in project.sources.downloads for file in files):
        return 1
    return count_chunks(input_mb(files) / 1000, config["chunk_gb"])


def parts_of(sample, sieved):
    """Each chunk as `unit/lane-part`; for a sieved sample, each lane's part `sieved`."""
    return [
        f"{sample.id}/{number}-{part}"
        for number, lane in enumerate(sample.lanes)
        for part in ([sieved] if sample.scope == "markers" else range(lane_chunks(lane.files)))
    ]


def lane_folder(sample, lane):
    return f"work/{'sieved' if sample.scope == 'markers' else 'chunks'}/{sample.id}/{lane}"


def part_source(wildcards):
    folder = lane_folder(sample_of(wildcards), wildcards.lane)
    return {"reads": folder, "lane": f"{folder}.json"}


def part_mb(wildcards, input):
    return input_mb(part_files(input.reads, wildcards.part, sample_of(wildcards).paired))


def grown_by_part(base, per_input_mb):
    return lambda wildcards, input, attempt: int(attempt * (base + per_input_mb * part_mb(wildcards, input)))


def kit_settings(*prefixes):
    """The sample's name and the kit's values that a rule uses, so that changing another reruns nothing."""

    def settings(wildcards):
        sample = sample_of(wildcards)
        kit = {key: value for key, value in vars(sample.kit).items() if key.startswith(prefixes)}
        return {"name": sample.name, "paired": sample.paired, "kit": kit}

    return settings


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
        runtime=grown(10, 0.005),
        disk_mb=grown(2000),
    params:
        code=module_digest("reads.sieve", "reads.seeds"),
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
