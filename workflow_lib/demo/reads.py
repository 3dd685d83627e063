"""Simulated bisulfite libraries, for the demo, the tests and the benchmarks."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from xopen import xopen

from workflow_lib.files import StrPath, atomic

ADAPTERS = (b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC", b"AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGT")
BASES = np.frombuffer(b"ACGT", np.uint8)
_A, _C, _G, _T = BASES
_COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)
_SHORTEST = 30
_BLOCK = 20_000
_SWAPPED_SHARE = {"directional": 0.0, "non_directional": 0.5, "pbat": 1.0}


@dataclass(frozen=True, eq=False)
class Library:
    """Converted fragments in random order. Slice it to make lanes."""

    chrom: NDArray[np.str_]
    start: NDArray[np.int64]
    length: NDArray[np.int64]
    top: NDArray[np.bool_]  # which strand was converted
    cell_type: NDArray[np.int64]
    bases: NDArray[np.uint8]  # (n, longest), as on the plus strand; meaningless past `length`

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: slice | NDArray) -> "Library":
        return Library(*(column[rows] for column in vars(self).values()))


def find_cpgs(sequence: NDArray[np.uint8]) -> NDArray[np.intp]:
    return np.flatnonzero((sequence[:-1] == _C) & (sequence[1:] == _G))


def simulate_fragments(
    sequences: Mapping[str, NDArray[np.uint8]],
    levels: Sequence[Mapping[str, ArrayLike]],
    proportions: ArrayLike,
    n: int,
    rng: np.random.Generator,
    *,
    regions: Sequence[tuple[str, int, int]] | None = None,
    mean_length: int = 170,
    sd_length: int = 40,
    conversion: float = 0.997,
    duplicates: float = 0.0,
    jagged: float = 0.0,
    unconverted: float = 0.0,
    non_cpg: Mapping[str, float] | None = None,
) -> Library:
    """Draw `n` fragments, each from one cell type and one strand.

    `sequences` are upper-case ASCII. `levels[type][chrom]` is the methylated fraction at each of the contig's CpGs,
    or one number for all. Fragments are centred inside `regions` (chrom, start, end), or else anywhere.
    A share `duplicates` of them are PCR copies of the others, and a share `unconverted` escape conversion whole.
    `jagged` is the mean length that end repair fills with unmethylated bases at the strand's 3' end; lengths are
    geometric. `non_cpg` gives the methylation of cytosines by the base that follows, as in {"A": 0.1} for neurons.
    """
    names = list(sequences)
    sizes = np.array([len(sequence) for sequence in sequences.values()])
    offsets = np.cumsum(sizes) - sizes
    longest = mean_length + 4 * sd_length
    genome = np.concatenate([*sequences.values(), np.zeros(longest, np.uint8)])
    found = [find_cpgs(sequence) for sequence in sequences.values()]
    cpgs = np.concatenate([*(at + offset for at, offset in zip(found, offsets, strict=True)), [len(genome)]])
    # The last column belongs to the sentinel above, which keeps every search inside the array.
    level = np.zeros((len(levels), len(cpgs)), np.float32)
    for row, by_chrom in zip(level, levels, strict=True):
        row[:-1] = np.concatenate([np.broadcast_to(by_chrom[c], len(at)) for c, at in zip(names, found, strict=True)])

    targets = [(name, 0, size) for name, size in zip(names, sizes, strict=True)] if regions is None else regions
    contigs, starts, ends = np.array([(names.index(chrom), start, end) for chrom, start, end in targets]).T
    distinct = n - int(n * duplicates)
    target = rng.choice(len(targets), distinct, p=(ends - starts) / (ends - starts).sum())
    contig = contigs[target]
    length = rng.normal(mean_length, sd_length, distinct).astype(int).clip(_SHORTEST, sizes[contig].clip(max=longest))
    start = (rng.integers(starts[target], ends[target]) - length // 2).clip(0, sizes[contig] - length)
    top = rng.random(distinct) < 0.5
    cell_type = rng.choice(len(levels), distinct, p=np.divide(proportions, np.sum(proportions)))

    # From a stream of their own, so that a seed gives the same molecules with and without these faults.
    (faults,) = rng.spawn(1)
    filled, escaped = faults.geometric(1 / (1 + jagged), distinct) - 1, faults.random(distinct) < unconverted
    by_next_base = np.zeros(256)
    by_next_base[[ord(base) for base in non_cpg or {}]] = list((non_cpg or {}).values())

    bases = sliding_window_view(genome, longest)[offsets[contig] + start]
    for first in range(0, distinct, _BLOCK):
        block = slice(first, first + _BLOCK)
        rows, columns = np.nonzero(bases[block] == np.where(top[block], _C, _G)[:, None])
        rows += first
        position = offsets[contig[rows]] + start[rows] + columns - ~top[rows]
        methylated = (genome[position] == _C) & (genome[position + 1] == _G)
        at = np.flatnonzero(methylated)
        methylated[at] = rng.random(len(at)) < level[cell_type[rows[at]], np.searchsorted(cpgs, position[at])]
        if non_cpg:
            following = np.where(top[rows], genome[position + 1], _COMPLEMENT[genome[position]])
            methylated |= faults.random(len(rows)) < by_next_base[following]
        methylated &= np.where(top[rows], length[rows] - 1 - columns, columns) >= filled[rows]
        converted = ~methylated & ~escaped[rows] & (rng.random(len(rows)) < conversion)
        bases[rows[converted], columns[converted]] = np.where(top[rows[converted]], _T, _A)
    order = rng.permutation(np.concatenate([np.arange(distinct), rng.integers(distinct, size=n - distinct)]))
    return Library(np.array(names)[contig], start, length, top, cell_type, bases)[order]


def write_fastq(
    library: Library,
    path1: StrPath,
    path2: StrPath | None,
    rng: np.random.Generator,
    *,
    read_length: int = 100,
    error_rate: float = 0.002,
    direction: str = "directional",
    name: str = "read",
) -> None:
    """Sequence the library; files that end in .gz are compressed. Read `name`.N is the library's row N."""
    with ExitStack() as stack:
        partials = [stack.enter_context(atomic(path)) for path in (path1, path2) if path is not None]
        handles = [stack.enter_context(xopen(path, "wb", compresslevel=1, threads=0)) for path in partials]
        for first in range(0, len(library), _BLOCK):
            block = library[first : first + _BLOCK]
            read1_is_left = block.top ^ (rng.random(len(block)) < _SWAPPED_SHARE[direction])
            for mate, handle in enumerate(handles):
                reads = _read_ends(block, read1_is_left ^ bool(mate), ADAPTERS[mate], read_length)
                qualities = _add_errors(reads, error_rate, rng)
                handle.writelines(
                    b"@%b.%d %d:N:0:1\n%b\n+\n%b\n" % (name.encode(), row, mate + 1, read.tobytes(), quality.tobytes())
                    for row, (read, quality) in enumerate(zip(reads, qualities, strict=True), first)
                )


def write_bam(
    library: Library,
    path: StrPath,
    lengths: Mapping[str, int],
    rng: np.random.Generator,
    *,
    read_length: int = 100,
    error_rate: float = 0.002,
    paired: bool = True,
    name: str = "read",
) -> None:
    """Sequence a directional library, and write the reads, without adapters, sorted by their true places."""
    import pysam

    contig = np.array([*map({chrom: number for number, chrom in enumerate(lengths)}.get, library.chrom.tolist())])
    size, records = library.length.clip(max=read_length), []
    starts = np.array([library.start, library.start + library.length - size])  # of the left and the right read
    for mate in range(1 + paired):
        right = (library.top == bool(mate)).astype(int)
        own, other = starts[right, np.arange(len(library))], starts[1 - right, np.arange(len(library))]
        columns = (own - library.start)[:, None] + np.arange(read_length)
        reads = np.take_along_axis(library.bases, columns.clip(max=library.bases.shape[1] - 1), axis=1)
        reads[reads == 0] = _A
        qualities = _add_errors(reads, error_rate, rng)
        flags = 16 * right + paired * (3 + 32 * (1 - right) + (64 << mate))
        for row, n in enumerate(size.tolist()):
            pairing = f"=\t{other[row] + 1}\t{library.length[row] * (1 - 2 * right[row])}" if paired else "*\t0\t0"
            line = (
                f"{name}.{row}\t{flags[row]}\t{library.chrom[row]}\t{own[row] + 1}\t60\t{n}M\t{pairing}\t"
                f"{reads[row, :n].tobytes().decode()}\t{qualities[row, :n].tobytes().decode()}\t"
                f"XG:Z:{'CT' if library.top[row] else 'GA'}"
            )
            records.append((int(contig[row]), int(own[row]), line))
    header = pysam.AlignmentHeader.from_references(list(lengths), list(map(int, lengths.values())))
    with atomic(path) as partial, pysam.AlignmentFile(str(partial), "wb0", header=header) as out:
        for _, _, line in sorted(records):
            out.write(pysam.AlignedSegment.fromstring(line, header))


def _read_ends(block: Library, from_left: NDArray[np.bool_], adapter: bytes, read_length: int) -> NDArray[np.uint8]:
    cycle = np.arange(read_length)
    past_end = cycle - block.length[:, None]
    columns = np.where(from_left[:, None], cycle, -1 - past_end).clip(0, block.bases.shape[1] - 1)
    reads = np.take_along_axis(block.bases, columns, axis=1)
    reads[~from_left] = _COMPLEMENT[reads[~from_left]]
    reads[past_end >= 0] = np.frombuffer(adapter.ljust(read_length, b"A"), np.uint8)[past_end[past_end >= 0]]
    return reads


def _add_errors(reads: NDArray[np.uint8], rate: float, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Substitute bases in place, and return qualities in the bins of current Illumina instruments."""
    bins = np.frombuffer(b"F" * 93 + b":" * 5 + b"," * 2, np.uint8)
    qualities = bins[rng.integers(len(bins), size=reads.shape, dtype=np.uint8)]
    wrong = rng.integers(reads.size, size=rng.binomial(reads.size, rate))
    reads.flat[wrong] = BASES[(np.searchsorted(BASES, reads.flat[wrong]) + rng.integers(1, 4, len(wrong))) % 4]
    qualities.flat[wrong] = rng.choice(np.frombuffer(b",:F", np.uint8), len(wrong))
    return qualities
