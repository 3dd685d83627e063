"""An alignment file's header, and its records as inflated BAM bytes. samtools decodes CRAM, sorts and seeks."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from isal import igzip, igzip_threaded

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import Genome
from workflow_lib.io.streams import corrupt, decompressing

BATCH_BYTES = 1 << 22
SORT_MEMORY = "256M"
_BGZF = b"\x1f\x8b\x08\x04"
_CRAM_END = b"\xe0EOF"
# In a process of its own, so that its output can stream and its messages can be kept.
_SAMTOOLS = "import sys, pysam; getattr(pysam, sys.argv[1])(*sys.argv[2:], catch_stdout=False)"


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    format: str  # "bam", "cram" or "sam"
    names: tuple[str, ...]  # of the contigs, as the file spells them
    lengths: tuple[int, ...]
    programs: tuple[dict[str, str], ...]  # the header's @PG lines
    index: Path | None


def alignment_format(path: StrPath) -> str | None:
    with Path(path).open("rb") as handle:
        start = handle.read(4)
    if start == _BGZF:
        try:
            with decompressing(path), igzip.open(path) as inflated:
                start = inflated.read(4)
        except InputError:
            # Too little is left to tell by content.
            return "bam" if Path(path).suffix.lower() == ".bam" else None
    return {b"BAM\1": "bam", b"CRAM": "cram", b"@HD\t": "sam", b"@SQ\t": "sam"}.get(start)


def open_source(file: StrPath) -> Source:
    import pysam

    path = Path(file)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give the path of a BAM or CRAM file.")
    kind = alignment_format(path)
    if kind is None:
        raise InputError(f"{path} is not a BAM, CRAM or SAM file with a header. Give the aligner's output.")
    if kind == "cram":
        with path.open("rb") as handle:
            handle.seek(max(path.stat().st_size - 38, 0))
            if _CRAM_END not in handle.read():
                raise corrupt(path, "no end-of-file marker")
    verbosity = pysam.set_verbosity(0)
    try:
        with pysam.AlignmentFile(str(path.absolute()), check_sq=False) as alignments:
            names, lengths, text = alignments.references, alignments.lengths, str(alignments.header)
    except (OSError, ValueError) as error:
        raise corrupt(path, error) from None
    finally:
        pysam.set_verbosity(verbosity)
    lines = (line.split("\t") for line in text.splitlines() if line.startswith("@PG"))
    programs = tuple({field[:2]: field[3:] for field in fields[1:]} for fields in lines)
    return Source(path, kind, tuple(names), tuple(lengths), programs, _index(path, kind))


def _index(path: Path, kind: str) -> Path | None:
    """The file's index, unless it is older than the file: a stale one would silently miss reads."""
    for suffix in {"bam": (".bai", ".csi"), "cram": (".crai",), "sam": ()}[kind]:
        for file in (path, path.resolve()):
            for index in (Path(f"{file}{suffix}"), file.with_suffix(suffix)):
                if index.is_file() and int(index.stat().st_mtime) >= int(path.stat().st_mtime):
                    return index
    return None


@contextmanager
def record_bytes(
    source: Source,
    genome: Genome,
    *,
    spans: Sequence[tuple[str, int, int]] | None = None,
    sort: bool = False,
    threads: int = 1,
) -> Iterator[Iterator[bytes]]:
    """Stream the records in pieces that may end anywhere.

    `spans` holds (contig, start, end) by the file's names. Records outside them are skipped where that saves work.
    """
    with ExitStack() as stack:
        select = spans is not None and (sort or source.index is not None)
        if source.format == "bam" and not sort and not select:
            # One further thread inflates faster than the records are used.
            yield _after_header(source.path, stack.enter_context(igzip_threaded.open(source.path, threads=threads - 1)))
            return
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cytosift-")))
        common = ["-u", "--no-PG", "-@", str(threads - 1)]
        options, inputs = [], [str(source.path.absolute())]
        if source.format == "cram":
            options += ["--reference", str(_renamed_fasta(source, genome, folder)), "--input-fmt-option", "decode_md=0"]
        if spans is not None and select:
            rows = (f"{name}\t{start}\t{end}\n" for name, start, end in spans)
            (folder / "regions.bed").write_text("".join(rows))
            options += ["-L", str(folder / "regions.bed")]
            if source.index is not None and not sort:
                options += ["-M", "-X"]
                inputs.append(str(source.index.absolute()))
        stream = stack.enter_context(_samtools(source, folder, ["view", *common, *options], inputs))
        if sort:
            command = ["sort", *common, "-m", SORT_MEMORY, "-T", str(folder / "sort")]
            stream = stack.enter_context(_samtools(source, folder, command, ["-"], stream))
        yield _after_header(source.path, stack.enter_context(igzip.open(stream)))


def _renamed_fasta(source: Source, genome: Genome, folder: Path) -> Path:
    """The genome under the file's contig names, which takes only another index."""
    rows = dict(line.split("\t", 1) for line in Path(f"{genome.fasta}.fai").read_text().splitlines())
    (folder / "genome.fa").symlink_to(genome.fasta.absolute())
    found = ((name, genome.resolve(name)) for name in source.names)
    (folder / "genome.fa.fai").write_text("".join(f"{name}\t{rows[ours]}\n" for name, ours in found if ours))
    return folder / "genome.fa"


@contextmanager
def _samtools(
    source: Source, folder: Path, options: list[str], inputs: list[str], stdin: IO[bytes] | None = None
) -> Iterator[IO[bytes]]:
    reading, writing = os.pipe()
    command = [sys.executable, "-P", "-c", _SAMTOOLS, *options, "-o", f"/dev/fd/{writing}", *inputs]
    # Without REF_PATH, htslib may ask a public server for the contigs that the genome lacks.
    env = {"REF_PATH": str(folder), **os.environ}
    with tempfile.TemporaryFile() as log, os.fdopen(reading, "rb") as stream:
        process = subprocess.Popen(command, stdin=stdin, stdout=log, stderr=log, pass_fds=[writing], env=env)
        os.close(writing)
        try:
            yield stream
        finally:
            # A stream that was read to its end may have ended because the program failed.
            finished = not stream.peek(1)
            if not finished:
                process.kill()
            if process.wait() and finished:
                log.seek(0)
                lines = log.read().decode(errors="replace").splitlines()
                cause = " ".join([line for line in lines if line.startswith("[E::")][:2] or lines[-1:])
                remedy = "Give the genome that it was written with, or copy" if source.format == "cram" else "Copy"
                raise InputError(
                    f"{source.path} could not be read ({cause}). {remedy} it again and renew its index; "
                    "sorting also needs room in TMPDIR."
                ) from None


def _after_header(path: Path, inflated: IO[bytes]) -> Iterator[bytes]:
    def number() -> int:
        if len(field := inflated.read(4)) < 4:
            raise corrupt(path, "the header is cut short")
        return int.from_bytes(field, "little")

    with decompressing(path):
        number()  # the magic
        inflated.read(number())  # the text
        for _ in range(number()):
            inflated.read(number() + 4)  # a contig's name and length
        while piece := inflated.read(BATCH_BYTES):
            yield piece
