# Downloads, the genome, and one pass over each lane that checks its reads and leaves the parts to align:
# chunks or, under `scope: markers`, the reads that pass the sieve.

from workflow_lib.fastq.kits import ADAPTERS
from workflow_lib.fastq.parts import count_chunks, part_files
from workflow_lib.genome.fasta import FILES

GENOME = [f"work/genome/{name}" for name in FILES] if "genome" in project.files else []
REDUCED_GENOME = [f"work/reduced/{name}" for name in FILES] if project.reduces_genome else []

if project.sources.simulating:

    rule simulate_demo:
        input:
            RUN_MARK,
        output:
            project.sources.demo_files,
        log:
            "logs/simulate_demo.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        script:
            "../scripts/simulate_demo.py"


rule download:
    input:
        RUN_MARK,
    output:
        link="work/downloads/{key}/{name}",
    log:
        "logs/download/{key}/{name}.log",
    # Compute nodes are often cut off from the network.
    localrule: True
    conda:
        "../envs/python.yaml"
    params:
        request=lambda w: project.sources.downloads[f"work/downloads/{w.key}/{w.name}"],
    script:
        "../scripts/download.py"


if GENOME:

    rule prepare_genome:
        input:
            RUN_MARK,
            fastas=project.genome_files,
        output:
            GENOME,
        log:
            "logs/prepare_genome.log",
        benchmark:
            "logs/prepare_genome.time.tsv"
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=per_attempt(2000),
            runtime=per_attempt(20),
        params:
            contents=lambda wildcards: project.contents(project.genome_files),
        script:
            "../scripts/prepare_genome.py"


def lane_files(wildcards):
    return sample_of(wildcards).lanes[int(wildcards.lane) - 1].files


def lane_chunks(files):
    # A download's size is unknown at first, and a count that changed afterwards would realign it.
    if any(file in project.sources.downloads for file in files):
        return 1
    return count_chunks(input_mb(files) / 1000, config["chunk_gb"])


def kit_settings(*prefixes):
    """The sample's name and the kit's values that a rule uses, so that changing another reruns nothing."""

    def settings(wildcards):
        sample = sample_of(wildcards)
        kit = {key: value for key, value in vars(sample.kit).items() if key.startswith(prefixes)}
        return {"name": sample.name, "paired": sample.paired, "kit": kit}

    return settings


rule split_lane:
    input:
        RUN_MARK,
        files=lane_files,
    output:
        reads=temp(directory("work/chunks/{unit}_lane{lane}")),
        metrics="work/chunks/{unit}_lane{lane}.json",
    log:
        "logs/split_lane/{unit}_lane{lane}.log",
    benchmark:
        "logs/split_lane/{unit}_lane{lane}.time.tsv"
    conda:
        "../envs/reads.yaml"
    threads: lambda wildcards, input: len(input.files) if input_mb(input.files) > 100 else 1
    resources:
        mem_mb=per_attempt(600),
        runtime=per_attempt(10, 0.003),
        disk_mb=per_attempt(100, 1.5),
    params:
        settings=kit_settings("direction", "inverted"),
        chunks=lambda wildcards: lane_chunks(lane_files(wildcards)),
        contents=lambda wildcards: project.contents(lane_files(wildcards)),
        adapters=ADAPTERS,
        for_trim_galore=PROTOCOL == "bismark",
        version=VERSIONS["alignment"],
    script:
        "../scripts/split_lane.py"


# Enough for every kit, so that a new sample rarely changes it.
MAX_INSERT = max([1000, *(sample.kit.max_insert for sample in FASTQ_SAMPLES)])


# Its outputs are links into the cache. A prebuilt index takes the place of the reduced genome.
rule reduce_genome:
    input:
        RUN_MARK,
        genome=GENOME,
        regions="work/regions.bed",
    output:
        sieve="work/sieve.npz",
        genome=REDUCED_GENOME,
        left_out="work/results/left_out_markers.tsv" if project.reduces_genome else [],
    log:
        "logs/reduce_genome.log",
    benchmark:
        "logs/reduce_genome.time.tsv"
    conda:
        "../envs/python.yaml"
    threads: lambda wildcards: 8 if input_mb(GENOME[:1]) > 20 else 1
    resources:
        mem_mb=lambda wildcards, input, attempt: int(attempt * min(1000 + 2e4 * input_mb([input.regions]), 12000)),
        runtime=per_attempt(10, 0.005),
        disk_mb=per_attempt(2000),
    params:
        max_insert=MAX_INSERT,
        version=VERSIONS["sieve"],
    script:
        "../scripts/reduce_genome.py"


rule sieve_lane:
    input:
        RUN_MARK,
        files=lane_files,
        sieve="work/sieve.npz",
    output:
        reads=directory("work/sieved/{unit}_lane{lane}"),
        metrics="work/sieved/{unit}_lane{lane}.json",
    log:
        "logs/sieve_lane/{unit}_lane{lane}.log",
    benchmark:
        "logs/sieve_lane/{unit}_lane{lane}.time.tsv"
    conda:
        "../envs/reads.yaml"
    threads: lambda wildcards, input: 4 if input_mb(input.files) > 100 else 1
    resources:
        mem_mb=lambda wildcards, input, attempt: int(attempt * (600 + input_mb([input.sieve]))),
        runtime=per_attempt(10, 0.002),
        disk_mb=per_attempt(100, 0.2),
    params:
        settings=kit_settings("direction", "inverted", "clip_"),
        contents=lambda wildcards: project.contents(lane_files(wildcards)),
        adapters=ADAPTERS,
        for_trim_galore=PROTOCOL == "bismark",
        version=VERSIONS["alignment"],
    script:
        "../scripts/sieve_lane.py"


# How the later stages find the parts.


def parts_of(sample, sieved):
    """Each chunk as `{unit}_lane{lane}_{part}`; for a sieved sample, each lane's part `sieved`."""
    return [
        f"{sample.id}_lane{number}_{part}"
        for number, lane in enumerate(sample.lanes, 1)
        for part in ([sieved] if sample.scope == "markers" else range(lane_chunks(lane.files)))
    ]


def lane_folder(sample, lane):
    return f"work/{'sieved' if sample.scope == 'markers' else 'chunks'}/{sample.id}_lane{lane}"


def part_source(wildcards):
    folder = lane_folder(sample_of(wildcards), wildcards.lane)
    return {"reads": folder, "lane": f"{folder}.json"}


def part_reads(wildcards):
    sample = sample_of(wildcards)
    return list(map(str, part_files(lane_folder(sample, wildcards.lane), wildcards.part, sample.paired)))


def part_per_attempt(base, per_part_mb):
    return lambda wildcards, input, attempt: int(attempt * (base + per_part_mb * input_mb(part_reads(wildcards))))
