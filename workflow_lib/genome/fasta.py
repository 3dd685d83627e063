"""A genome, prepared once per content: a plain indexed FASTA and the positions of its CpGs."""

import codecs
import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, cache_root, cached_folder, content_key
from workflow_lib.genome.contigs import ContigNames, spike_in
from workflow_lib.genome.overlap import Coverage, on_line
from workflow_lib.io.signatures import refuse_other_kind
from workflow_lib.io.streams import open_bytes
from workflow_lib.logs import Progress

log = logging.getLogger(__name__)

FILES = ("genome.fa", "genome.fa.fai", "cpgs.int32", "contigs.json")
LINE = 60
_READ_BYTES = 1 << 20
CHR1_LENGTHS = {248_956_422: "hg38", 249_250_621: "hg19"}
_UPPER = bytes(range(256)).upper()


class Genome:
    """A folder that holds FILES."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        self.fasta = self.folder / "genome.fa"
        self._contigs: dict[str, dict[str, int]] = json.loads((self.folder / "contigs.json").read_text())
        self.lengths = {name: contig["length"] for name, contig in self._contigs.items()}
        self._names = ContigNames(self.lengths)

    @property
    def key(self) -> str:
        """Identifies the source's content."""
        return self.fasta.resolve().parent.name

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Where each contig starts, counting through them all."""
        return dict(zip(self.lengths, accumulate(self.lengths.values(), initial=0), strict=False))

    def merged(
        self, starts: NDArray[np.int64], ends: NDArray[np.int64], padding: int | NDArray[np.int64]
    ) -> list[tuple[str, int, int]]:
        """Intervals that count through the contigs, padded within their own and merged, as contig, start and end."""
        names, edges = list(self.lengths), np.cumsum([0, *self.lengths.values()])
        own = np.searchsorted(edges, starts, "right") - 1
        # Adding the contig's number keeps neighbouring contigs apart.
        padded = np.maximum(starts - padding, edges[own]) + own, np.minimum(ends + padding, edges[own + 1]) + own
        merged, edges = np.array(Coverage(*padded).merged(0)), edges + np.arange(len(edges))
        own = np.searchsorted(edges, merged[:, 0], "right") - 1
        return [(names[n], *bounds) for n, bounds in zip(own, (merged - edges[own, None]).tolist(), strict=True)]

    @property
    def build(self) -> str | None:
        """If it is a human build that the length of chr1 gives away."""
        return CHR1_LENGTHS.get(self.lengths.get(self.resolve("chr1") or "", 0))

    def resolve(self, name: str) -> str | None:
        """This genome's name for a contig, or None if it has no such contig."""
        return self._names.resolve(name)

    def cpgs(self, chrom: str) -> NDArray[np.int32]:
        """Sorted 0-based positions of the plus-strand Cs."""
        contig = self._contigs[chrom]
        return np.fromfile(self.folder / "cpgs.int32", np.int32, contig["cpgs"], offset=4 * contig["first_cpg"])

    def cpgs_on_line(self, chroms: Sequence[str]) -> NDArray[np.int64]:
        """The CpGs of several small contigs, each numbered by its place in `chroms`. See `on_line`."""
        contigs = [self._contigs[chrom] for chrom in chroms]
        with (self.folder / "cpgs.int32").open("rb") as file:
            data = b"".join(os.pread(file.fileno(), 4 * c["cpgs"], 4 * c["first_cpg"]) for c in contigs)
        return on_line(np.repeat(np.arange(len(contigs)), [c["cpgs"] for c in contigs]), np.frombuffer(data, np.int32))

    def cpg_count(self, chrom: str) -> int:
        return self._contigs[chrom]["cpgs"]

    def sequence(self, chrom: str, start: int = 0, end: int | None = None) -> NDArray[np.uint8]:
        """Upper-case ASCII bases, cut to the contig."""
        length = self.lengths[chrom]
        start, end = max(start, 0), length if end is None else min(end, length)
        return np.frombuffer(bytearray(self.stretches([(chrom, start, max(start, end))])), np.uint8)

    def stretches(self, places: Iterable[tuple[str, int, int]]) -> bytes:
        """The bases of each (contig, start, end), one after the other, with N beyond a contig's ends."""
        parts = []
        with self.fasta.open("rb") as file:
            for chrom, start, end in places:
                contig = self._contigs[chrom]
                first, last = max(start, 0), min(end, contig["length"])
                at = first + first // LINE
                text = os.pread(file.fileno(), max(last + last // LINE - at, 0), contig["offset"] + at)
                parts.append((b"N" * (min(first, end) - start) + text.replace(b"\n", b"")).ljust(end - start, b"N"))
        return b"".join(parts)

    def bases(self, chrom: str, pos: NDArray[np.integer]) -> NDArray[np.uint8]:
        """The bases at a few scattered positions, which must lie inside the contig."""
        at = pos.astype(np.int64)
        return np.asarray(np.memmap(self.fasta, np.uint8, "r")[self._contigs[chrom]["offset"] + at + at // LINE])


def open_genome(fasta: StrPath, *spike_ins: StrPath) -> Genome:
    """Open a plain or gzipped FASTA through the cache, with the contigs of further FASTA files after its own."""
    if not (fasta := Path(fasta).expanduser()).is_file():
        raise InputError(f"{fasta}: the genome does not exist. Give the path of a FASTA file.")
    return Genome(cached_folder(_key(fasta, spike_ins), lambda folder: _prepare(fasta, spike_ins, folder)))


def prepared_genome(fasta: StrPath, *spike_ins: StrPath) -> Genome | None:
    """The genome, if it is in the cache already."""
    folder = cache_root() / _key(fasta, spike_ins)
    return Genome(folder) if folder.is_dir() else None


def _key(fasta: StrPath, spike_ins: Sequence[StrPath]) -> str:
    keys = [content_key(path) for path in (fasta, *_filled(spike_ins))]
    return f"genomes/{(hashlib.sha256(repr(keys).encode()).hexdigest() if keys[1:] else keys[0])[:32]}"


def _filled(paths: Sequence[StrPath]) -> list[StrPath]:
    """An empty file stands for control DNAs that could not be downloaded."""
    return [path for path in paths if Path(path).stat().st_size]


def control_records(fasta: StrPath) -> bytes:
    """The file's lambda and pUC19 alone, as FASTA text."""
    return b"".join(b">%b\n%b\n" % (name.encode(), bytes(bases)) for name, bases in _records(fasta) if spike_in(name))


def _all_records(fasta: StrPath, spike_ins: Sequence[StrPath]) -> Iterator[tuple[StrPath, str, bytearray]]:
    """A control DNA is added only once, since reads that fit two copies would count on neither."""
    controls = set()
    for number, path in enumerate((fasta, *_filled(spike_ins))):
        for name, bases in _records(path):
            control = spike_in(name)
            if number and not control:
                log.warning("%s: contig '%s' is not named as lambda or pUC19, so it checks no conversion.", path, name)
            if not (number and control and control in controls):
                yield path, name, bases
            controls.add(control)


def _records(fasta: StrPath) -> Iterator[tuple[str, bytearray]]:
    refuse_other_kind(fasta, "a genome's FASTA file", "fasta")
    name, bases = None, bytearray()
    progress = Progress(f"Preparing {fasta}", Path(fasta).stat().st_size)
    with open_bytes(fasta) as handle:
        handle.seek(3 * (handle.read(3) == codecs.BOM_UTF8))
        while chunk := handle.read(_READ_BYTES) + handle.readline():
            progress.update(os.lseek(handle.fileno(), 0, os.SEEK_CUR))
            continued, *records = (b"\n" + chunk).split(b"\n>")
            bases += continued.translate(_UPPER, b" \t\r\n")
            for record in records:
                if name is not None:
                    yield name, bases
                elif bases:
                    break
                header, _, lines = record.partition(b"\n")
                name = (header.decode(errors="replace").split() or [""])[0]
                bases = bytearray(lines.translate(_UPPER, b" \t\r\n"))
            if name is None:
                break
    if name is None:
        raise InputError(f"{fasta} does not start with '>', so it is no FASTA file. Give the genome's sequence.")
    yield name, bases


def _prepare(fasta: StrPath, spike_ins: Sequence[StrPath], folder: Path) -> None:
    contigs: dict[str, dict[str, int]] = {}
    with (folder / "genome.fa").open("wb") as out, (folder / "cpgs.int32").open("wb") as index:
        for path, name, bases in _all_records(fasta, spike_ins):
            if name in contigs or not name or not 0 < len(bases) < 2**31:
                raise InputError(
                    f"{path}: contig '{name}' is unnamed, repeated, empty or over 2 Gb. Correct or remove it."
                )
            out.write(f">{name}\n".encode())
            contig = contigs[name] = {"length": len(bases), "offset": out.tell(), "first_cpg": index.tell() // 4}
            sequence = np.frombuffer(bases, np.uint8)
            step = LINE << 13
            for first in range(0, len(sequence), step):
                part = sequence[first : first + step + 1]
                found = np.flatnonzero((part[:-1] == ord("C")) & (part[1:] == ord("G")))
                index.write((found + first).astype(np.int32).data)
                whole, rest = np.split(part[:step], [min(len(part), step) // LINE * LINE])
                lines = np.full((len(whole) // LINE, LINE + 1), ord("\n"), np.uint8)
                lines[:, :LINE] = whole.reshape(-1, LINE)
                out.writelines([lines.tobytes(), rest.tobytes(), b"\n" * (len(rest) > 0)])
            contig["cpgs"] = index.tell() // 4 - contig["first_cpg"]
    rows = (f"{name}\t{c['length']}\t{c['offset']}\t{LINE}\t{LINE + 1}\n" for name, c in contigs.items())
    (folder / "genome.fa.fai").write_text("".join(rows))
    (folder / "contigs.json").write_text(json.dumps(contigs))
