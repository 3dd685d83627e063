"""Alignments whose truth is known, and a slow pileup to compare with."""

import random
from collections import Counter, defaultdict

import pysam

from workflow_lib.caller.counts import call_alignments
from workflow_lib.caller.usable import CORRECTIONS
from workflow_lib.fastq.kits import Kit
from workflow_lib.genome.fasta import open_genome

_random = random.Random(0)
SEQUENCES = {
    name: "".join(_random.choices(["A", "C", "G", "T", "CG"], [5, 4, 4, 5, 1], k=length))[:length]
    for name, length in {"chr1": 3000, "chr2": 2000, "chrM": 400}.items()
}
PLAIN = Kit()
UNCORRECTED = dict.fromkeys(CORRECTIONS, False)


def make_genome(folder, sequences=SEQUENCES):
    fasta = folder / "genome.fa"
    fasta.write_text("".join(f">{name}\n{bases}\n" for name, bases in sequences.items()))
    return open_genome(fasta)


def cpgs(chrom, start=0, end=None, sequences=SEQUENCES):
    bases = sequences[chrom]
    return [at for at in range(max(start, 0), end or len(bases)) if bases[at : at + 2] == "CG"]


def write(path, lines, sequences=SEQUENCES, header="", sort=True, **options):
    """`lines` are SAM records as lists of fields."""
    text = "@HD\tVN:1.6\tSO:coordinate\n" + "".join(f"@SQ\tSN:{n}\tLN:{len(s)}\n" for n, s in sequences.items())
    head = pysam.AlignmentHeader.from_text(text + header)
    reads = [pysam.AlignedSegment.fromstring("\t".join(map(str, line)), head) for line in lines]
    if sort:
        reads.sort(key=lambda read: (read.reference_id < 0, read.reference_id, read.reference_start))
    mode = {".bam": "wb", ".cram": "wc", ".sam": "w"}[path.suffix]
    with pysam.AlignmentFile(str(path), mode, header=head, **options) as out:
        for read in reads:
            out.write(read)
    return path


def record(name, flag, chrom, pos, bases, *tags, cigar=None, mate=None, mapq=60, qualities=None):
    pairing = ["*", 0] if mate is None else ["=", mate + 1]
    cigar, qualities = cigar or f"{len(bases)}M", qualities or "I" * len(bases)
    return [name, flag, chrom, pos + 1, mapq, cigar, *pairing, 0, bases, qualities, *tags]


def converted(chrom, start, end, top, methylated, chemistry="bisulfite", sequences=SEQUENCES):
    """A molecule's bases as on the plus strand, given the positions of its methylated CpGs."""
    cytosine, thymine = "CT" if top else "GA"
    changes = {"bisulfite": lambda m: not m, "taps": lambda m: m, "none": lambda m: False}[chemistry]
    return "".join(
        thymine if base == cytosine and changes(at - (not top) in methylated) else base
        for at, base in enumerate(sequences[chrom][start:end], start)
    )


def library(
    n=150, seed=0, tags=("XG:Z:CT", "XG:Z:GA"), original=1.0, chemistry="bisulfite", sequences=SEQUENCES, level=0.7
):
    """Error-free 60-base pairs, and each fragment's contig and calls. `original` is the share with read 1 converted."""
    rng, lines, truth = random.Random(seed), [], []
    for number in range(n):
        chrom, size, top = rng.choice(list(sequences)), rng.randint(60, 160), rng.random() < 0.5
        start = rng.randint(0, len(sequences[chrom]) - size)
        states = {at: rng.random() < level for at in cpgs(chrom, start - 1, start + size, sequences)}
        bases = converted(chrom, start, start + size, top, {at for at in states if states[at]}, chemistry, sequences)
        flags = (99, 147) if top == (rng.random() < original) else (163, 83)
        tag, right = [tags[not top]] if tags else [], start + size - 60
        lines.append(record(f"r{seed}.{number}", flags[0], chrom, start, bases[:60], *tag, mate=right))
        lines.append(record(f"r{seed}.{number}", flags[1], chrom, right, bases[-60:], *tag, mate=start))
        seen = {*range(start, start + 60), *range(right, right + 60)}
        truth.append((chrom, {at: state for at, state in states.items() if at + (not top) in seen}))
    return lines, truth


def summed(truth):
    meth, depth = Counter(), Counter()
    for chrom, calls in truth:
        for at, state in calls.items():
            meth[chrom, at] += state
            depth[chrom, at] += 1
    return {site: (meth[site], depth[site]) for site in depth}


def call(paths, genome, kit=PLAIN, notes=None, **options):
    paths = paths if isinstance(paths, list) else [paths]
    blocks = list(call_alignments(paths, genome, kit, notes={} if notes is None else notes, **options))
    sites = [(block.chrom, at) for block in blocks for at in block.pos.tolist()]
    assert sites == sorted(set(sites), key=lambda site: (list(genome.lengths).index(site[0]), site[1]))
    return dict(zip(sites, (pair for b in blocks for pair in zip(b.meth, b.depth, strict=True)), strict=True))


def pileup(path, sequences, is_top):
    """Each fragment's contig and calls, from pysam's aligned pairs."""
    bases = defaultdict(lambda: defaultdict(list))
    with pysam.AlignmentFile(str(path)) as alignments:
        for read in alignments:
            if read.flag & 0xF04 or read.mapping_quality < 10:
                continue
            top = is_top(read)
            # pysam takes padding for an insertion.
            read.cigartuples = [pair for pair in read.cigartuples if pair[0] != pysam.CPAD]
            for index, at in read.get_aligned_pairs(matches_only=True):
                at -= not top
                if at >= 0 and sequences[read.reference_name][at : at + 2] == "CG":
                    base = read.query_sequence[index]
                    state = dict(zip("CT" if top else "GA", (True, False), strict=True)).get(base, base)
                    bases[read.query_name, read.reference_name][at].append((read.query_qualities[index], state))
    truth = []
    for (_, chrom), sites in bases.items():
        calls = {}
        for at, seen in sites.items():
            (quality, state), *other = sorted(seen, key=lambda pair: -pair[0])
            for other_quality, other_state in other:
                quality = int(1.2 * quality) if other_state == state else quality - other_quality
            if quality >= 5 and state in (True, False):
                calls[at] = state
        truth.append((chrom, calls))
    return truth
