# Names and input functions of the rules from calls to proportions.

from workflow_lib.analysis.methods import FRAGMENT_METHODS
from workflow_lib.io.sample_tables import purities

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
    partial = ["atlas.partial"] if sample.scope == "markers" else []
    if aligned:
        return settings | caller_settings(sample) | {"code": library_digest("caller.counts", *partial)}
    declared = sample.format if sample.kind == "calls" else None
    return settings | {"format": declared, "own_build": sample.build, "code": library_digest("calls.lanes", *partial)}


def sums_of(samples):
    return [f"work/sums/{sample.id}.json" for sample in samples]


def fragments_of(samples):
    return [f"work/fragments/{sample.id}.parquet" for sample in samples]


def fragment_files(sample):
    return [f"work/bam/{sample.id}.bam"] if sample.kind == "fastq" else sample.files


def fragment_settings(wildcards):
    sample = project.samples[wildcards.unit]
    if sample.kind == "calls":
        return {"name": sample.name, "code": library_digest("calls.pat")}
    return {"name": sample.name, **caller_settings(sample), "code": library_digest("caller.fragments")}


# A UXM atlas is kept as it came, and the methods read it as levels.
ATLAS = "work/uxm_levels.tsv" if project.uxm_atlas else "results/atlas.tsv"
MATCHED = {"counts": "results/counts.tsv", "atlas": ATLAS, **project.named("manifest")}
FRAGMENT_REFERENCES = [s for s in project.references if s.has_fragments and s.build == config["build"]]


def method_inputs(wildcards):
    if wildcards.method == "emeth":
        return MATCHED | project.named("weights", "tumour_levels")
    if wildcards.method not in FRAGMENT_METHODS:
        return MATCHED
    fragments = {"fragments": fragments_of(project.cohort), "reference_fragments": fragments_of(FRAGMENT_REFERENCES)}
    return MATCHED | fragments | ({"uxm_atlas": project.files["atlas"]} if project.uxm_atlas else {})


def method_settings(wildcards):
    """Only what this method uses, so that changing another's options does not run it again."""
    settings = {"seed": config["seed"], "cell_groups": config["cell_groups"]}
    if wildcards.method in ("adaptive", "celfie"):
        settings["unknowns"] = config["unknowns"]
    if wildcards.method == "celfie":
        settings["celfie"] = config["celfie"]
    if wildcards.method == "emeth":
        settings["emeth"] = config["emeth"] | project.named("weights", "tumour_levels")
        if project.has_purity:
            settings["emeth"]["purity"] = purities(config["samples"], project.sheet, project.sheet["sample"]).tolist()
    return settings
