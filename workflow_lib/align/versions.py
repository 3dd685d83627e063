"""The programs that process the reads, whose versions the report's Methods give."""

from functools import cache
from importlib.metadata import version

# By the environment that holds them.
PROGRAMS = {
    "fastqc": ("fastqc",),
    "trim_galore": ("trim_galore",),
    "bismark": ("bismark", "bowtie2", "samtools"),
    "methyldackel": ("MethylDackel",),
}


@cache
def package_versions() -> dict[str, str]:
    return {package: version(package) for package in ("cutadapt", "minibwa", "pysam")}
