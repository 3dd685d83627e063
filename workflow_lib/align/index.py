"""The aligners' indexes: cached by the genome's content or prebuilt, and the memory that they take."""

import os
import re
import shutil
import struct
import subprocess
from functools import cache
from pathlib import Path

from workflow_lib.align.programs import own_program, run
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, cache_root, cached_folder
from workflow_lib.genome.fasta import Genome

BISMARK_FOLDER = "Bisulfite_Genome"
# Peak bytes of memory per base of the genome.
_MINIBWA_BUILD, _MINIBWA_LOW_BUILD, _BISMARK_BUILD = 22, 6, 4
# Its suffix array has four entries for each base, which are twice as wide once there are too many for 32 bits.
_MINIBWA_WIDE_BUILD, _MINIBWA_WIDE_FROM = 38, 536_000_000
_ALIGN = {"fast": 4.5, "bismark": 4.0}
_FIXED_BYTES = 500_000_000
_OLDEST_MINIBWA = (0, 7)  # whose index is known to equal the Python package's


@cache
def minibwa_program() -> str | None:
    """It builds an index in less memory. It never aligns, or results would depend on what is on PATH."""
    if not (program := shutil.which("minibwa")):
        return None
    version = subprocess.run([program, "version"], capture_output=True, text=True, check=False).stdout
    return program if tuple(map(int, re.findall(r"\d+", version))) >= _OLDEST_MINIBWA else None


def index_memory(genome_bases: int, protocol: str) -> int:
    """The fewest bytes in which the index can be built here."""
    if protocol == "fast" and not minibwa_program():
        return _quick_build_memory(genome_bases)
    return _FIXED_BYTES + genome_bases * (_BISMARK_BUILD if protocol == "bismark" else _MINIBWA_LOW_BUILD)


def _quick_build_memory(genome_bases: int) -> int:
    return _FIXED_BYTES + genome_bases * (_MINIBWA_BUILD if genome_bases < _MINIBWA_WIDE_FROM else _MINIBWA_WIDE_BUILD)


def alignment_memory(genome_bases: int, protocol: str, direction: str = "directional") -> int:
    """Bytes for one alignment job; Bismark loads its indexes twice for a non-directional library."""
    return _FIXED_BYTES + int(genome_bases * _ALIGN[protocol] * (1.75 if direction == "non_directional" else 1))


def memory_limit() -> int:
    """Bytes that this process may use: the machine's, its container's or its SLURM job's."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (text := container.read_text().strip()).isdigit():
        limits.append(int(text))
    if job_mb := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
        limits.append(job_mb << 20)
    return min(limits)


def check_alignment_memory(genome_bases: int, protocol: str, direction: str = "directional") -> None:
    needed = alignment_memory(genome_bases, protocol, direction)
    require_memory(needed, "Aligning to this genome", "Use a larger machine, or a cluster profile.")


def check_index_memory(genome_bases: int, protocol: str) -> None:
    remedy = "Build it on a larger machine, and name it as `index` in the config."
    if protocol == "fast" and not minibwa_program():
        low = (_FIXED_BYTES + genome_bases * _MINIBWA_LOW_BUILD) / 1e9
        remedy += f" Or put the minibwa program (0.7 or later) on PATH, which needs {low:.1f} GB."
    require_memory(index_memory(genome_bases, protocol), "Indexing the genome", remedy)


def index_folder(fasta: StrPath, protocol: str, prebuilt: StrPath | None = None) -> Path:
    """Where the index of a prepared genome is, or is to be built."""
    if prebuilt is None:
        return cache_root() / "indexes" / f"{protocol}-{Path(fasta).resolve().parent.name}"
    return find_index(prebuilt, protocol).parents[2 if protocol == "bismark" else 0]


def open_minibwa_index(genome: Genome, prebuilt: StrPath | None = None, threads: int = 1) -> Path:
    """Return one of the index's files, which stands for them all; the index is built unless it is cached or given."""
    if prebuilt is None:
        folder = cached_folder(index_folder(genome.fasta, "fast"), lambda empty: _build_minibwa(genome, empty, threads))
        return find_index(folder, "fast")
    file = find_index(prebuilt, "fast")
    if (indexed := _minibwa_contigs(file)) != genome.lengths:
        contig = min(set(indexed.items()) ^ set(genome.lengths.items()))[0]
        raise InputError(
            f"the index {prebuilt} is of another genome: contig '{contig}' is missing from one of them, or differs "
            "in length. Give the FASTA file that it was built from as `genome`, or remove `index`."
        )
    return file


def find_index(given: StrPath, protocol: str) -> Path:
    """From a folder, or for minibwa also a prefix or one of the index's files."""
    path = Path(given).expanduser().absolute()
    if protocol == "bismark":
        folder = path if path.name == BISMARK_FOLDER else path / BISMARK_FOLDER
        found = list(folder.glob("CT_conversion/BS_CT.1.bt2*"))
        if not found or len(list(folder.glob("*_conversion/BS_*.bt2*"))) < 12:
            raise InputError(f"{given} holds no whole Bowtie 2 index. Give the folder of bismark_genome_preparation.")
        return found[0]
    prefix = re.sub(r"\.(l2b|meth\.mbw|mbw)$", "", str(path))
    found = list(path.glob("*.l2b")) if path.is_dir() else [Path(f"{prefix}.l2b")]
    if len(found) != 1 or not found[0].is_file() or not found[0].with_suffix(".meth.mbw").is_file():
        raise InputError(
            f"{given} is not one index with .l2b and .meth.mbw files. Give the prefix of `minibwa index --meth`."
        )
    return found[0]


def require_memory(needed: int, task: str, remedy: str) -> None:
    if needed > (limit := memory_limit()):
        raise InputError(
            f"{task} needs about {needed / 1e9:.1f} GB of memory, but there are {limit / 1e9:.1f}. {remedy}"
        )


def _build_minibwa(genome: Genome, folder: Path, threads: int) -> None:
    check_index_memory(sum(genome.lengths.values()), "fast")
    if program := minibwa_program():
        # The low-memory algorithm gives the same index, several times more slowly.
        tight = _quick_build_memory(sum(genome.lengths.values())) > 0.9 * memory_limit()
        run([program, "index", "--meth", "-l" if tight else f"-t{threads}", genome.fasta, folder / "genome"])
    else:
        run([*own_program("minibwa_runner"), f"-t{threads}", "--build", genome.fasta, folder / "genome"])
    (folder / "genome.mbw").unlink()  # serves only unconverted reads
    _minibwa_contigs(folder / "genome.l2b")


def _minibwa_contigs(file: Path) -> dict[str, int]:
    """Read from the file's two ends, since loading the index would take gigabytes. minibwa ignores a full disk."""
    try:
        with file.open("rb") as handle:
            contigs, bases, gaps, masks, name_bytes, comment_bytes, words = struct.unpack("8x7Q", handle.read(64))
            lengths = struct.unpack(f"{contigs}Q", handle.read(8 * min(contigs, 1 << 24)))
            handle.seek(16 * (gaps + masks) + 8 * words, os.SEEK_CUR)
            text = handle.read()
        with file.with_suffix(".meth.mbw").open("rb") as handle:
            (sampling,) = struct.unpack("4xI", handle.read(8))
            whole = handle.seek(0, os.SEEK_END) >= 2 * bases + 8 * (4 * bases >> sampling)
        if whole and len(text) == name_bytes + comment_bytes:
            return dict(zip(text[: name_bytes - 1].decode().split("\0"), lengths, strict=True))
    except (struct.error, ValueError, OverflowError):
        pass
    raise InputError(
        f"the index {file.with_suffix('')} is truncated or damaged. Check for disk space, and build it again."
    )
