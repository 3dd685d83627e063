# Alignments or call files to a sample's stored CpG counts.

from dataclasses import asdict
from pathlib import Path

from workflow_lib.project.results import were_overwritten

BY_FILE_STEM = {sample.file_stem: sample for sample in project.samples.values()}


def calls_of(samples):
    return [f"results/calls/{sample.file_stem}.parquet" for sample in samples]


def caller_settings(sample):
    from_reads = sample.kind == "fastq"
    options = {**config["calling"], "clipped": from_reads, "set_masks": project.set_masks(sample)}
    # The workflow's own alignments are deduplicated already.
    options["find_duplicates"] &= not from_reads
    return {"kit": asdict(sample.kit), "options": options}


def library_sources(wildcards):
    regions = {"regions": "work/regions.bed"} if sample_of(wildcards).scope == "markers" else {}
    return {"bam": f"work/bam/{wildcards.unit}.bam", "genome": GENOME, **regions}


# Under `protocol: bismark`, our caller measures the library and decides what MethylDackel is to leave out.
rule measure_library:
    input:
        RUN_MARK,
        unpack(library_sources),
    output:
        notes="work/library/{unit}.json",
        masks="work/library/{unit}.masks.txt",
        unconverted="work/library/{unit}.unconverted.txt",
    log:
        "logs/measure_library/{unit}.log",
    benchmark:
        "logs/measure_library/{unit}.time.tsv"
    conda:
        "../envs/python.yaml"
    threads: 2
    resources:
        mem_mb=per_attempt(2500),
        runtime=per_attempt(10, 0.005),
        disk_mb=per_attempt(500, 0.2),
    params:
        settings=lambda w: {"name": sample_of(w).name, "paired": sample_of(w).paired, **caller_settings(sample_of(w))},
        version=VERSIONS["calls"],
    script:
        "../scripts/measure_library.py"


# MethylDackel's own --minConversionEfficiency judges each mate alone, and cannot spare methylation at CA.
rule drop_unconverted:
    input:
        RUN_MARK,
        bam="work/bam/{unit}.bam",
        bai="work/bam/{unit}.bam.bai",
        names="work/library/{unit}.unconverted.txt",
    output:
        bam=temp("work/converted/{unit}.bam"),
        bai=temp("work/converted/{unit}.bam.bai"),
    log:
        "logs/drop_unconverted/{unit}.log",
    conda:
        "../envs/bismark.yaml"
    threads: lambda wildcards, input: 4 if input_mb([input.bam]) > 100 else 1
    resources:
        mem_mb=lambda wildcards, input, attempt: int(attempt * (500 + 3 * input_mb([input.names]))),
        runtime=per_attempt(10, 0.003),
        disk_mb=per_attempt(100, 1.3),
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        [ -s {input.names} ] || {{ ln -sr {input.bam} {input.bai} work/converted; exit 0; }}
        samtools view -1 -@ $(({threads} - 1)) -N {input.names} -o /dev/null -U {output.bam} {input.bam}
        samtools index {output.bam} {output.bai}
        """


# MethylDackel does not check its writes, so the last command fails if the disk was full.
rule methyldackel_extract:
    input:
        RUN_MARK,
        bam="work/converted/{unit}.bam",
        bai="work/converted/{unit}.bam.bai",
        masks="work/library/{unit}.masks.txt",
        genome=GENOME,
    output:
        bedgraph=temp("work/methyldackel/{unit}_CpG.bedGraph"),
    log:
        "logs/methyldackel_extract/{unit}.log",
    benchmark:
        "logs/methyldackel_extract/{unit}.time.tsv"
    conda:
        "../envs/methyldackel.yaml"
    threads: lambda wildcards, input: 4 if input_mb([input.bam]) > 100 else 1
    resources:
        mem_mb=per_attempt(1000),
        runtime=per_attempt(10, 0.003),
        disk_mb=per_attempt(100, 0.5),
    params:
        prefix=subpath(output.bedgraph, strip_suffix="_CpG.bedGraph"),
        filters=METHYLDACKEL_FILTERS,
        masks=lambda wildcards, input: Path(input.masks).read_text().strip(),
        extra=literal(project.extra("methyldackel")),
        contents=lambda wildcards: tool_contents("methyldackel", "MethylDackel"),
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        MethylDackel extract --mergeContext {params.filters} {params.masks} {params.extra:q} -@ {threads} \
            -o {params.prefix} {input.genome[0]} {input.bam}
        head -c 1M /dev/zero >{params.prefix}.room && rm {params.prefix}.room
        """


def called_from(sample):
    """A list of files per lane, and whether they are alignments rather than calls."""
    if sample.kind != "fastq":
        return [lane.files for lane in sample.lanes], sample.kind == "alignment"
    if PROTOCOL == "bismark":
        return [[f"work/methyldackel/{sample.id}_CpG.bedGraph"]], False
    return [[f"work/bam/{sample.id}.bam"]], True


def call_sources(wildcards):
    sample = BY_FILE_STEM[wildcards.sample]
    sources = {"files": [file for lane in called_from(sample)[0] for file in lane], "genome": GENOME}
    if sample.kind == "fastq":
        sources["metrics"] = f"work/bam/{sample.id}.json"
        if PROTOCOL == "bismark":
            sources["library"] = f"work/library/{sample.id}.json"
    if sample.scope == "markers":
        sources["regions"] = "work/regions.bed"
    if sample.build != config["build"]:
        # The rows are read as CpGs of their own build, which the chain and the genome together reveal.
        sources["chain"] = project.chains[sample.build]
    return sources


def call_settings(wildcards):
    sample = BY_FILE_STEM[wildcards.sample]
    lanes, aligned = called_from(sample)
    settings = {"name": sample.name, "build": sample.build, "lanes": lanes, "key": project.calls_key(sample)}
    if aligned:
        return settings | caller_settings(sample)
    return settings | {"format": sample.format if sample.kind == "calls" else None}


rule count_cpgs:
    input:
        RUN_MARK,
        unpack(call_sources),
        overwritten=rerun_if(lambda wildcards: were_overwritten(wildcards.sample)),
    output:
        calls="results/calls/{sample}.parquet",
        key="work/calls/{sample}.key",
    log:
        "logs/count_cpgs/{sample}.log",
    benchmark:
        "logs/count_cpgs/{sample}.time.tsv"
    group:
        lambda wildcards: "call_files" if BY_FILE_STEM[wildcards.sample].kind == "calls" else None
    conda:
        "../envs/python.yaml"
    threads: lambda wildcards: 4 if called_from(BY_FILE_STEM[wildcards.sample])[1] else 1
    resources:
        mem_mb=per_attempt(2500),
        runtime=per_attempt(10, 0.005),
        disk_mb=per_attempt(500, 2),
    params:
        settings=call_settings,
    script:
        "../scripts/count_cpgs.py"


use rule count_cpgs as count_cpgs_on_own_build with:
    output:
        calls=temp("work/unlifted/{sample}.parquet"),
