"""The disk and memory that a project will take."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from workflow_lib.align.index import (
    alignment_memory,
    check_alignment_memory,
    check_index_memory,
    index_folder,
    index_memory,
    memory_limit,
)
from workflow_lib.atlas.public import GENOMES
from workflow_lib.errors import InputError
from workflow_lib.files import cache_root
from workflow_lib.genome.fasta import open_genome
from workflow_lib.project.model import Project

HUMAN_BASES = 3_100_000_000
TABLE_MEMORY = 2e9  # every step after alignment streams
# Bytes on disk per byte of input: what stays (the BAM and the calls), and what one sample needs while it runs.
KEPT = {"fastq": 1.2, "alignment": 0.05, "calls": 1.0, "table": 1.0}
PASSING = {"fastq": 3.0, "alignment": 1.0, "calls": 1.0, "table": 0.0}
SHARE_KEPT = {"genome": 1.0, "markers": 0.01}
INDEX_BYTES_PER_BASE = 5


def describe_needs(project: Project, say: Callable[[str], None]) -> Iterator[str]:
    """Say what the run needs, and yield a problem if this machine has too little memory."""
    kept = passing = 0.0
    sizes = {(s.kind, s.scope, tuple(s.files)) for s in project.samples.values()}
    for kind, scope, files in sizes:
        size = sum(Path(file).stat().st_size for file in files if Path(file).exists()) * SHARE_KEPT[scope]
        kept, passing = kept + KEPT[kind] * size, max(passing, PASSING[kind] * size)
    free = shutil.disk_usage(".").free
    say(f"Disk: about {_gb(kept)} for the project, and {_gb(passing)} more per running job; {_gb(free)} is free here.")
    if kept + passing > free:
        say("Warning: that may not fit, unless much of it is done already. Free some space, or use `scope: markers`.")

    memory, protocol = TABLE_MEMORY, project.config["protocol"]
    if reads := [sample for sample in project.samples.values() if sample.kind == "fastq"]:
        bases, indexed = _genome(project)
        memory = max(memory, *(alignment_memory(bases, protocol, sample.kit.direction) for sample in reads))
        if not indexed:
            needed = index_memory(bases, protocol)
            say(f"Index: {_gb(needed)} of memory to build, and {_gb(INDEX_BYTES_PER_BASE * bases)} in {cache_root()}.")
        yield from memory_problems(project)
    say(f"Memory: up to {_gb(memory)} per job; this machine has {_gb(memory_limit())}.")


def memory_problems(project: Project) -> list[str]:
    """Whether indexing or aligning would fail for lack of memory on this machine."""
    protocol, (bases, indexed) = project.config["protocol"], _genome(project)
    try:
        if not indexed:
            check_index_memory(bases, protocol)
        for direction in {sample.kit.direction for sample in project.samples.values() if sample.kind == "fastq"}:
            check_alignment_memory(bases, protocol, direction)
    except InputError as error:
        return [f"{error} (A cluster profile does this on a node.)"]
    return []


def _genome(project: Project) -> tuple[int, bool]:
    """Its bases, and whether it has an index."""
    try:
        genome = open_genome(project.files["genome"])
    except InputError:  # not there yet, or reported as a problem already
        return HUMAN_BASES * (project.config["genome"] in GENOMES), "index" in project.config
    cached = index_folder(genome.fasta, project.config["protocol"])
    return sum(genome.lengths.values()), "index" in project.config or cached.is_dir()


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
