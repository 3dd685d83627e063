# Names, input functions and resources that the rules from FASTQ to BAM share.

from workflow_lib.align.index import alignment_memory, index_memory
from workflow_lib.fastq.parts import SUBSAMPLE, SURVIVORS, count_chunks, part_files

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


TRIMMING = ("clip_", "rrbs", "direction")


PROTOCOL = config["protocol"]
INDEX = f"work/index/{PROTOCOL}"
ALIGNED = f"work/{PROTOCOL}"


def genome_bases():
    return int(1e6 * input_mb(GENOME[:1]))


def index_mb(wildcards, attempt):
    return attempt * (500 + (0 if "index" in config else index_memory(genome_bases(), PROTOCOL) // 10**6))


def aligner_mb(wildcards, threads, attempt):
    needed = alignment_memory(genome_bases(), PROTOCOL, sample_of(wildcards).kit.direction) // 10**6
    # Doubling a human index's memory would leave few nodes to retry on.
    return int((needed + 300 * threads) * (1 + attempt) / 2)


def aligner_threads(most):
    """Small jobs run side by side, unless each would hold a large index."""
    return lambda wildcards, input: most if part_mb(wildcards, input) > 20 or genome_bases() > 1e8 else 1


def aligned_sample(wildcards):
    sample = sample_of(wildcards)
    return {
        "parts": [f"{ALIGNED}/{part}.bam" for part in parts_of(sample, SURVIVORS)],
        "figures": [f"{ALIGNED}/{part}.json" for part in parts_of(sample, SUBSAMPLE)],
        "lanes": [f"{lane_folder(sample, lane)}.json" for lane in range(len(sample.lanes))],
    }


def merging_threads(wildcards, input):
    return 4 if input_mb(input.parts) > 100 else 1


READ_REPORTS = []
if config["protocol"] == "bismark" and FASTQ_SAMPLES:
    READ_REPORTS = ["results/multiqc.html", *(f"results/mbias/{sample.id}" for sample in FASTQ_SAMPLES)]


def report_folders(wildcards):
    parts = [part for sample in FASTQ_SAMPLES for part in parts_of(sample, SUBSAMPLE)]
    whole = [f"work/qc/deduplication/{sample.id}" for sample in FASTQ_SAMPLES if sample.scope == "genome"]
    return [f"work/qc/{tool}/{part}" for tool in ("fastqc", "trim_galore", "bismark") for part in parts] + whole
