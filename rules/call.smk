BY_FILE_STEM = {sample.file_stem: sample for sample in project.samples.values()}


def calls_of(samples):
    return [f"results/calls/{sample.file_stem}.parquet" for sample in samples]


def called_from(sample):
    """A list of files per lane, and whether they are alignments rather than calls."""
    if sample.kind != "fastq":
        return [lane.files for lane in sample.lanes], sample.kind == "alignment"
    if config["protocol"] == "bismark":
        return [[f"work/methyldackel/{sample.id}_CpG.bedGraph"]], False
    return [[f"work/bam/{sample.id}.bam"]], True


def caller_settings(sample):
    return {"kit": asdict(sample.kit), "options": {"clipped": sample.kind == "fastq", **config["calling"]}}


def call_sources(wildcards):
    sample = BY_FILE_STEM[wildcards.sample]
    sources = {"files": [file for lane in called_from(sample)[0] for file in lane], "genome": GENOME}
    if sample.kind == "fastq":
        sources["notes"] = f"work/bam/{sample.id}.json"
    if sample.scope == "markers":
        sources["regions"] = "work/regions.bed"
    if sample.build != config["build"]:
        sources["chain"] = project.chains[sample.build]
    return sources


def call_settings(wildcards):
    sample = BY_FILE_STEM[wildcards.sample]
    lanes, aligned = called_from(sample)
    settings = {"name": sample.name, "build": config["build"], "lanes": lanes}
    if aligned:
        return settings | caller_settings(sample) | {"code": library_digest("reads.caller")}
    declared = sample.format if sample.kind == "calls" else None
    return settings | {"format": declared, "code": library_digest("formats.lanes")}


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
