"""The time, disk and memory that a project will take."""

import io
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path

from workflow_lib.align.index import (
    alignment_memory,
    check_alignment_memory,
    check_index_memory,
    index_folder,
    index_memory,
    memory_limit,
    require_memory,
)
from workflow_lib.atlas.public import GENOMES
from workflow_lib.errors import InputError
from workflow_lib.files import cache_root
from workflow_lib.genome.contigs import build_key
from workflow_lib.genome.fasta import Genome, prepared_genome
from workflow_lib.io.streams import open_bytes
from workflow_lib.project.model import Project

HUMAN_BASES = 3_100_000_000
# For a human genome, from docs/benchmarks.md: the reduced genome's least size, and what each marker adds to it, to
# the memory of the search for decoys, and to its CPU seconds.
REDUCED_BASES, BASES_PER_MARKER, MEMORY_PER_MARKER, SECONDS_PER_MARKER = 100_000_000, 11_000, 450_000, 0.025
USUAL_MARKERS = 1600
TABLE_MEMORY = 2.5e9  # every step after alignment streams
# Bytes on disk per byte of input: what stays (the BAM and the calls), and what one sample needs while it runs.
KEPT = {"fastq": 1.2, "alignment": 0.05, "calls": 1.0, "table": 1.0}
PASSING = {"fastq": 3.0, "alignment": 1.0, "calls": 1.0, "table": 0.0}
SHARE_KEPT = {"genome": 1.0, "markers": 0.01}
INDEX_BYTES_PER_BASE = 5
# CPU seconds, from docs/benchmarks.md: for each GB of compressed reads, and for each Gb of the genome.
PER_READS_GB = {"fast": 800, "bismark": 5000, "markers": 15}
PER_GENOME_GB = {"fast": 400, "bismark": 2000, "markers": 35}
PER_OTHER_GB, PER_SAMPLE = 50, 5
_BASES_PER_GZIPPED_BYTE = 3.3


def describe_needs(project: Project, say: Callable[[str], None]) -> None:
    kept = passing = 0.0
    for kind, scope, files in {(s.kind, s.scope, tuple(s.files)) for s in project.samples.values()}:
        size = _bytes(files) * SHARE_KEPT[scope]
        kept, passing = kept + KEPT[kind] * size, max(passing, PASSING[kind] * size)
    free = shutil.disk_usage(".").free
    say(f"Disk: about {_gb(kept)} for the project, and {_gb(passing)} more per running job; {_gb(free)} is free here.")
    if kept + passing > free:
        say("Warning: that may not fit, unless much of it is done already. Free some space, or use `scope: markers`.")

    memory, protocol = max(TABLE_MEMORY, _search_memory(project)), project.config["protocol"]
    for bases, indexed, directions in _indexes(project):
        memory = max(memory, *(alignment_memory(bases, protocol, direction) for direction in directions))
        if not indexed:
            needed = index_memory(bases, protocol)
            say(f"Index: {_gb(needed)} of memory to build, and {_gb(INDEX_BYTES_PER_BASE * bases)} in {cache_root()}.")
    say(f"Memory: up to {_gb(memory)} per job; this machine has {_gb(memory_limit())}.")

    cores = len(os.sched_getaffinity(0))
    seconds, sieved = (_cpu_seconds(project, scope) / cores for scope in (project.config["scope"], "markers"))
    say(f"Time: roughly {_duration(seconds)} on this machine's {cores} cores, from the start and without downloads.")
    if seconds > max(5 * sieved, 1800):
        say(f"With `scope: markers` it would be {_duration(sieved)}, and the proportions all but the same.")


def memory_problems(project: Project) -> list[str]:
    """Whether indexing or aligning would fail for lack of memory on this machine. It takes no time to tell."""
    protocol = project.config["protocol"]
    try:
        remedy = "Use fewer markers, or a larger machine."
        require_memory(_search_memory(project), "Finding decoys for so many markers", remedy)
        for bases, indexed, directions in _indexes(project):
            if not indexed:
                check_index_memory(bases, protocol)
            for direction in directions:
                check_alignment_memory(bases, protocol, direction)
    except InputError as error:
        if project.config["scope"] == "genome" and not any(sample.kind == "fastq" for sample in project.references):
            return [f"{error} With `scope: markers` and no `index`, 4 GB is enough for 1,600 markers."]
        return [str(error)]
    return []


def _indexes(project: Project) -> Iterator[tuple[int, bool, Set[str]]]:
    """For each index in use: its bases, whether it exists, and the directions of the libraries."""
    reads = [sample for sample in project.samples.values() if sample.kind == "fastq"]
    reduced = [sample for sample in reads if sample.scope == "markers" and project.reduces_genome]
    bases, genome = _genome(project) if reads else (0, None)
    if reduced:
        size = min(bases, REDUCED_BASES + BASES_PER_MARKER * _markers(project))
        yield size, False, {sample.kit.direction for sample in reduced}
    if whole := {sample.kit.direction for sample in reads if sample.scope == "genome" or not reduced}:
        cached = genome is not None and index_folder(genome.fasta, project.config["protocol"]).is_dir()
        yield bases, cached or "index" in project.config, whole


def _markers(project: Project) -> int:
    """About how many there will be. The reads of `scope: markers` are sieved for them."""
    if not any(sample.kind == "fastq" and sample.scope == "markers" for sample in project.cohort):
        return 0
    if path := project.files.get("atlas") or project.files.get("bed"):
        if not Path(path).is_file():  # not downloaded yet
            return USUAL_MARKERS
        with open_bytes(path) as handle:
            return sum(1 for _ in io.TextIOWrapper(handle, "latin-1"))
    return project.config["markers"]["per_type"] * len(set(project.cell_types.values()))


def _search_memory(project: Project) -> int:
    """Most of it holds the markers' relatives, which are fewer in a smaller genome."""
    markers = _markers(project)
    return markers and int(MEMORY_PER_MARKER * markers * min(_genome(project)[0] / HUMAN_BASES, 1))


def _genome(project: Project) -> tuple[int, Genome | None]:
    """Its bases. Preparing a large one takes a minute, so until that is done they are judged by the file's size."""
    path = Path(project.files["genome"])
    if not path.is_file():
        return HUMAN_BASES * (build_key(project.config["genome"]) in GENOMES), None
    if genome := prepared_genome(path, *filter(os.path.exists, project.spike_ins)):
        return sum(genome.lengths.values()), genome
    return int(path.stat().st_size * (_BASES_PER_GZIPPED_BYTE if path.suffix in (".gz", ".bgz") else 1)), None


def _cpu_seconds(project: Project, scope: str) -> float:
    """If the cohort had this scope. References are never sieved."""
    protocol, references = project.config["protocol"], {sample.id for sample in project.references}
    seconds, routes = 0.0, set()
    for sample in project.samples.values():
        rate: float = PER_OTHER_GB * (sample.kind != "table")
        if sample.kind == "fastq":
            routes.add(route := "markers" if scope == "markers" and sample.id not in references else protocol)
            rate = PER_READS_GB[route] + SHARE_KEPT["markers"] * PER_READS_GB[protocol] * (route == "markers") / 4
        seconds += PER_SAMPLE * (sample.kind != "table") + rate * _bytes(sample.files) / 1e9
    rates = PER_GENOME_GB | {"markers": PER_GENOME_GB["markers"] + SECONDS_PER_MARKER * _markers(project) / 3}
    return seconds + sum(rates[route] * _genome(project)[0] / 1e9 for route in routes)


def _bytes(files: Iterable[str]) -> int:
    return sum(Path(file).stat().st_size for file in files if Path(file).exists())


def _duration(seconds: float) -> str:
    minutes = max(seconds / 60, 2)
    if minutes < 100:
        return f"{minutes:.0f} minutes"
    return f"{minutes / 60:.0f} hours" if minutes < 48 * 60 else f"{minutes / 60 / 24:.0f} days"


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
