BY_FILE_STEM = {sample.file_stem: sample for sample in project.samples.values()}


def calls_of(samples):
    return [f"results/calls/{sample.file_stem}.parquet" for sample in samples]


def call_sources(wildcards):
    sample = BY_FILE_STEM[wildcards.sample]
    sources = {"files": sample.files, "genome": GENOME}
    if sample.kind == "fastq":
        bismark = config["protocol"] == "bismark"
        sources["files"] = [f"work/methyldackel/{sample.id}_CpG.bedGraph" if bismark else f"work/bam/{sample.id}.bam"]
        sources["notes"] = f"work/bam/{sample.id}.json"
    if sample.scope == "markers":
        sources["regions"] = "work/regions.bed"
    if sample.build != config["build"]:
        sources["chain"] = project.chains[sample.build]
    return sources


def call_settings(wildcards):
    sample = BY_FILE_STEM[wildcards.sample]
    settings = {"name": sample.name, "build": config["build"], "format": sample.format, "pairs": False}
    if sample.kind == "calls":
        return settings | {"pairs": [len(lane.files) for lane in sample.lanes], "code": library_digest("formats.calls")}
    if sample.kind == "fastq" and config["protocol"] == "bismark":
        return settings | {"format": None, "code": library_digest("formats.calls")}
    return settings | {"kit": asdict(sample.kit), **config["calling"], "code": library_digest("reads.caller")}


rule count_cpgs:
    input:
        unpack(call_sources),
    output:
        calls="results/calls/{sample}.parquet",
    log:
        "logs/count_cpgs/{sample}.log",
    conda:
        "../envs/python.yaml"
    threads: 2
    resources:
        mem_mb=grown(2500),
        runtime=grown(10, 0.005),
        disk_mb=grown(500, 2),
    params:
        settings=call_settings,
    script:
        "../scripts/count_cpgs.py"
