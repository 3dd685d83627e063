"""The versions of the programs that processed the reads, for the report's Methods."""

import re
import subprocess
from importlib.metadata import version

# By the environment that holds them.
PROGRAMS = {
    "fastqc": ("fastqc",),
    "trim_galore": ("trim_galore",),
    "bismark": ("bismark", "bowtie2", "samtools"),
    "methyldackel": ("MethylDackel",),
}
PACKAGES = {"reads": ("cutadapt", "minibwa", "pysam")}


def tool_versions(environment: str) -> dict[str, str]:
    versions = {package: version(package) for package in PACKAGES.get(environment, ())}
    for program in PROGRAMS.get(environment, ()):
        said = subprocess.run([program, "--version"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        found = re.search(rb"\d+\.\d+(\.\d+)?", said.stdout)
        versions[program] = found[0].decode() if found else "unknown"
    return versions
