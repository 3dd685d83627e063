"""The text formats of methylation calls, as data, and the one reader that serves them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from workflow_lib.calls import nanopolish
from workflow_lib.calls.modifications import CODES, is_other_code, only_other_codes
from workflow_lib.calls.rows import BOTH, EITHER, MAX_DEPTH, MINUS, PLUS, Rows
from workflow_lib.io.columns import Chunk, Head, read_chunks

MAX_POSITION = 2**31 - 3
MAX_OTHER_ROWS = 5_000_000  # of other modifications, read in search of 5mC


@dataclass(frozen=True)
class Layout:
    """Where a format keeps each fact. Columns count from 0."""

    name: str
    shape: str  # a letter for each column: (n)umber, (t)ext, (s)trand, (b)ase or (.) anything
    base: int = 0  # the coordinate of a contig's first base
    chrom: int = 0
    pos: int = 1
    span: int | None = None  # the next column minus `pos`, in formats that have an end
    max_span: int = 0  # if rows may be wider than `span`
    strand: int | None = None
    merged: bool = False  # with no strand column: whether a row is a CpG or one cytosine
    meth: tuple[int, ...] = ()  # summed; with none, recovered from level and depth
    unmeth: int | None = None
    depth: int | None = None
    level: int | None = None
    full: int = 100  # the level of a fully methylated site
    rounding: Literal["nearest", "down"] = "nearest"  # what the producer did to the level
    context: int | None = None  # starts with CG at a CpG
    code: int | None = None  # of the modification
    lone_cytosines: bool = False  # other contexts stand among the merged CpGs, as rows of one base
    share: int | None = None  # of `depth` that has a call, in thousandths, rounded down
    genotype: int | None = None  # rows with a variant are left out
    gaps: bool = False  # a row with no counts at all is an uncovered site

    def allows(self, span: NDArray[np.float64]) -> NDArray[np.bool_]:
        assert self.span is not None
        return ((span >= self.span) & (span <= max(self.span, self.max_span))) | (self.lone_cytosines & (span == 1))


_BEDGRAPH = Layout("bedgraph", "tnnnnn", span=1, level=3, meth=(4,), unmeth=5)
_REPORT = Layout("bismark-report", "tnsnntt", base=1, strand=2, meth=(3,), unmeth=4, context=5)
_ENCODE = Layout("encode", "tnn.nsnn.nn", span=1, max_span=2, strand=5, depth=9, level=10, code=3)
_MODBAM2BED = replace(_ENCODE, name="modbam2bed", shape="tnntnsnn.n.", share=4)
_MODBAM2BED_EXTENDED = replace(_MODBAM2BED, meth=(12,), unmeth=11, depth=None, share=None)
_EVOC = Layout("biomodal-evoc", "tnsnnnttn", base=1, strand=2, meth=(3, 4), unmeth=5, context=6)
_RASTAIR = Layout("rastair", "tnn..snnnnnt..", span=1, strand=5, meth=(7,), unmeth=6, genotype=11)
_PACBIO = Layout("pb-cpg-tools", "tnnntnnnn", span=1, merged=True, meth=(6,), unmeth=7, level=8)
_DSS = Layout("dss", "tnnn", base=1, meth=(3,), depth=2)
_BISCUIT = Layout("biscuit", "tnn.n", span=1, level=3, depth=4, full=1)
_CELFIE = Layout("celfie", "tnnnn", span=1, merged=True, meth=(3,), depth=4)

# Of look-alikes that read a file identically, the first gives its name.
LAYOUTS = (
    replace(_BEDGRAPH, name="bismark-merged-cov", base=1, merged=True),
    _BEDGRAPH,
    replace(_BEDGRAPH, name="bedgraph-merged", span=2, merged=True),
    replace(_BEDGRAPH, name="bismark-cov", base=1, span=0),
    _REPORT,
    replace(_REPORT, name="bismark-report-zero", base=0),
    _EVOC,
    replace(_EVOC, name="biomodal-evoc-zero", base=0),
    _ENCODE,
    _MODBAM2BED,
    replace(_MODBAM2BED_EXTENDED, shape=_MODBAM2BED.shape + "nnn"),
    replace(_MODBAM2BED_EXTENDED, shape=_MODBAM2BED.shape + "nnnn"),
    replace(_ENCODE, name="encode-gembs", shape=_ENCODE.shape + "ttn", rounding="down", context=11, code=None),
    # Bisulfite cannot tell 5hmC from 5mC, so the other modifications (the second of `meth`) count as methylated.
    replace(_MODBAM2BED_EXTENDED, shape=_MODBAM2BED.shape + "nnnnn", meth=(12, 15), level=None),
    replace(_ENCODE, name="modkit", shape=_ENCODE.shape + "n" * 7, meth=(11, 13), level=None),
    _BISCUIT,
    replace(_BISCUIT, shape="tnnbttt.n", context=5, level=7, depth=8, strand=3),
    replace(_BEDGRAPH, name="biscuit", shape="tnnbtttnnn", context=5, level=7, meth=(8,), unmeth=9, strand=3),
    replace(_BISCUIT, name="biscuit-merged", span=2, merged=True),
    replace(_BISCUIT, name="biscuit-merged", shape="tnn.nt", span=2, merged=True, lone_cytosines=True),
    replace(_BEDGRAPH, name="biscuit-merged", shape="tnnnnnt", span=2, merged=True, lone_cytosines=True),
    _CELFIE,
    replace(_CELFIE, span=2),
    Layout("methylkit", "ttnsnnn", base=1, chrom=1, pos=2, strand=3, depth=4, level=5),
    Layout("cgmap", "tbntt.nn", base=1, pos=2, strand=1, context=3, meth=(6,), depth=7),
    Layout("allc", "tnstnnn", base=1, strand=2, context=3, meth=(4,), depth=5),
    Layout("nanopolish", "tnnnnnnt", span=0, max_span=10_000, merged=True, meth=(5,), depth=4, level=6, full=1),
    _RASTAIR,
    replace(_RASTAIR, shape=_RASTAIR.shape + "t"),
    _PACBIO,
    replace(_PACBIO, shape="tnnntnnn..", level=3),
    _DSS,
    replace(_DSS, name="dss-zero", base=0),
)
STRANDS = {"+": PLUS, "F": PLUS, "-": MINUS, "R": MINUS, ".": BOTH, "*": BOTH}
BASES = {"C": PLUS, "G": MINUS}
_STRAND_OF_LETTER = {letter.encode(): strand for letter, strand in (STRANDS | BASES).items()}
_NO_VARIANT = (b"C/C", b"G/G", b"0/0", b".")
_CPG_CODES = (*CODES, b"m,CG,0", b"C,CG,0")  # with several motifs, modkit names each


def _given(columns: Iterable[int | None]) -> list[int]:
    return [column for column in columns if column is not None]


def layout_chunks(head: Head, layout: Layout, *, level: bool = False) -> Iterator[Chunk]:
    """The columns that hold the counts and, on request, the level that only repeats them."""
    numbers = [layout.pos, *layout.meth, layout.unmeth, layout.depth, layout.share]
    numbers += [layout.pos + 1] * (layout.span is not None) + [layout.level] * (level or not layout.meth)
    words = [layout.strand, layout.context, layout.code, layout.genotype, _novelty(layout)]
    if layout.name == "nanopolish":
        numbers, words = [*numbers, nanopolish.SIZE], [nanopolish.SEQUENCE]
    for chunk in read_chunks(head, contig=layout.chrom, numbers=_given(numbers), words=_given(words)):
        if not chunk.text.endswith(b"\n"):
            _check_last_row(chunk, layout)
        yield chunk


def _novelty(layout: Layout) -> int | None:
    """rastair 2 adds a last column, which says NEW for a CpG that a variant made."""
    return len(_RASTAIR.shape) if layout.genotype and len(layout.shape) > len(_RASTAIR.shape) else None


def read_rows(head: Head, layout: Layout) -> Iterator[Rows]:
    codes: set[bytes] = set()
    any_wanted, passed = False, 0
    for chunk in layout_chunks(head, layout):
        meth, depth = counts(chunk, layout)
        table = Rows.of("", _positions(chunk, layout), _strands(chunk, layout), meth, depth).table
        if layout.name == "nanopolish":
            yield from nanopolish.split_groups(chunk, table)
            continue
        wanted, in_cpg = _contexts(chunk, layout)
        if layout.code and not (any_wanted := any_wanted or bool(wanted.any())):
            codes.update(chunk.words[layout.code].distinct)
            if (passed := passed + len(wanted)) > MAX_OTHER_ROWS:
                break
        keep, other = wanted & in_cpg & (depth > 0), wanted & ~in_cpg
        all_kept, any_other = keep.all(), other.any()
        for chrom, members in chunk.contigs:
            part, sums = table[:, members], (0, 0)
            if any_other:
                sums = tuple(part[2:].compress(other[members], axis=1).sum(axis=1, dtype=np.int64).tolist())
            yield Rows(chrom, part if all_kept else part.compress(keep[members], axis=1), sums)
    if codes and not any_wanted:
        raise only_other_codes(head.path, codes)


def counts(chunk: Chunk, layout: Layout) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Methylated reads and depth."""
    columns = chunk.numbers
    whole = _given([*layout.meth, layout.unmeth, layout.depth])
    if layout.gaps:
        empty = np.isnan([columns[column] for column in whole]).all(axis=0)
        columns = columns | {column: np.where(empty, 0, columns[column]) for column in whole}
    for column in whole:
        # CelFiE's own scripts multiply a rounded level by the depth.
        fractional = layout.name == "celfie" and column in layout.meth
        bad = _not_whole(np.rint(columns[column]) if fractional else columns[column], MAX_DEPTH)
        chunk.refuse(bad, f"has no read count in column {column + 1}, as {layout.name} should. Correct the row.")
    if layout.meth:
        meth = np.rint(sum(columns[column] for column in layout.meth))
        depth = columns[whole[-1]] if layout.unmeth is None else meth + columns[layout.unmeth]
        problem = f"has more methylated reads than its depth, if read as {layout.name}. Check the columns' meaning."
        chunk.refuse(meth > depth, problem)
        return meth, depth
    assert layout.level is not None
    depth = columns[whole[-1]]
    if layout.share is not None:
        chunk.refuse((depth > 0) & ~(columns[layout.share] <= 1000), "has no score from 0 to 1000. Correct the row.")
        depth = np.where(depth > 0, np.ceil(depth * columns[layout.share] / 1000), 0)
    level = np.where(depth > 0, columns[layout.level], 0)
    problem = f"has no level from 0 to {layout.full} in column {layout.level + 1}, as {layout.name} should. Correct it."
    chunk.refuse(~(level <= layout.full), problem)
    meth = level * depth / layout.full
    if layout.rounding == "down":
        return np.where(level == np.rint(level), np.ceil(meth), np.rint(meth)), depth
    return np.rint(meth), depth


def level_disagrees(layout: Layout, level: NDArray, meth: NDArray, depth: NDArray) -> NDArray[np.bool_]:
    """Rows whose level is not what their counts give, as a percentage or as a fraction."""
    share = meth / np.maximum(depth, 1)
    return (depth > 0) & (np.abs(level / layout.full - share) > 0.0101) & (np.abs(level - share) > 0.0101)


def _not_whole(values: NDArray[np.float64], limit: int) -> NDArray[np.bool_]:
    return (values != np.rint(values)) | (values > limit)


def _positions(chunk: Chunk, layout: Layout) -> NDArray[np.float64]:
    pos = chunk.numbers[layout.pos]
    chunk.refuse(_not_whole(pos, MAX_POSITION), f"has no position in column {layout.pos + 1}. Correct the row.")
    if layout.span is not None:
        problem = f"does not end {layout.span} after its start, as the rows above do. Give one format, a site per row."
        chunk.refuse(~layout.allows(chunk.numbers[layout.pos + 1] - pos), problem)
    return pos - layout.base


def _strands(chunk: Chunk, layout: Layout) -> NDArray[np.integer] | int:
    if layout.strand is None:
        return BOTH if layout.merged else EITHER
    strand = chunk.words[layout.strand].map(lambda word: _STRAND_OF_LETTER.get(word[:1], -1))
    chunk.refuse(strand < 0, f"has no strand in column {layout.strand + 1}. Correct the row.")
    return strand


def _contexts(chunk: Chunk, layout: Layout) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows count methylated cytosines, and which of all rows may be CpGs."""
    every = np.ones(len(chunk.numbers[layout.pos]), bool)
    if layout.context is not None:
        return every, chunk.words[layout.context].map(lambda context: context.upper().startswith((b"CG", b"CPG")))
    if layout.genotype is not None:
        # TAPS reads a methylated C as T, so a T allele would count as methylation.
        wanted = chunk.words[layout.genotype].map(lambda alleles: alleles in _NO_VARIANT)
        if novelty := _novelty(layout):
            wanted &= chunk.words[novelty].map(lambda word: word != b"NEW")
        return wanted, every
    if layout.code is not None and layout.name == "encode":
        return ~chunk.words[layout.code].map(is_other_code), every
    if layout.code is not None:
        # Each modification and each motif repeats a site's depth in a row of its own.
        codes = chunk.words[layout.code]
        in_cpg = codes.map(lambda code: code in _CPG_CODES)
        return in_cpg | codes.map(lambda code: code.startswith((b"m,CH", b"C,CH"))), in_cpg
    if layout.lone_cytosines:
        return every, chunk.numbers[layout.pos + 1] - chunk.numbers[layout.pos] == layout.span
    return every, every


def _check_last_row(chunk: Chunk, layout: Layout) -> None:
    """A row cut inside its last number still has every column, but no longer fits its level."""
    fields = chunk.text.rpartition(b"\n")[2].split(b"\t")
    try:
        level = np.array([float(fields[layout.level])] if layout.level is not None else [])
    except ValueError:
        return
    meth, depth = counts(chunk, layout)
    if level_disagrees(layout, level, meth[-1:], depth[-1:]).any():
        problem = "ends the file with counts that do not fit its level. The file is cut short: copy or write it again."
        chunk.refuse(np.arange(len(meth)) == len(meth) - 1, problem)
