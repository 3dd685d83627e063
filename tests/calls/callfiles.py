"""A small methylome, and writers of each format from its producer's description."""

import gzip
import re
from collections import namedtuple
from functools import partial

import numpy as np

from workflow_lib.calls.reader import read_call_file

# One cytosine; `pos` is 0-based.
Site = namedtuple("Site", "chrom pos strand meth depth")


def random_sequences(seed, lengths=(("chr1", 6000), ("chr2", 4000), ("chrX", 2000))):
    rng = np.random.default_rng(seed)
    return {name: "".join(rng.choice(list("ACGT"), length)) for name, length in lengths}


def write_fasta(path, sequences):
    path.write_text("".join(f">{name}\n{bases}\n" for name, bases in sequences.items()))
    return path


def cpgs_of(sequence):
    return [match.start() for match in re.finditer("CG", sequence)]


def methylome(sequences, seed=0, covered=0.8, max_depth=45):
    rng, sites = np.random.default_rng(seed), []
    for chrom, sequence in sequences.items():
        for p in cpgs_of(sequence):
            for pos, strand in ((p, "+"), (p + 1, "-")):
                if rng.random() < covered:
                    depth = int(rng.integers(1, max_depth + 1))
                    sites.append(Site(chrom, pos, strand, int(rng.integers(0, depth + 1)), depth))
    return sites


def merged(sites):
    """{(chrom, p): (meth, depth)}"""
    sums = {}
    for site in sites:
        key = site.chrom, site.pos - (site.strand == "-")
        meth, depth = sums.get(key, (0, 0))
        sums[key] = meth + site.meth, depth + site.depth
    return {key: value for key, value in sums.items() if value[1]}


def as_dict(blocks):
    blocks = list(blocks)
    assert all((np.diff(block.pos) > 0).all() for block in blocks)
    assert len({block.chrom for block in blocks}) == len(blocks)
    return {(b.chrom, int(p)): (int(m), int(d)) for b in blocks for p, m, d in zip(b.pos, b.meth, b.depth, strict=True)}


def read(path, genome, *more, notes=None, **options):
    return as_dict(read_call_file(path, *more, genome=genome, notes={} if notes is None else notes, **options))


def _bed9(c, p, s, d, name="."):
    return f"{c} {p} {p + 1} {name} {min(d, 1000)} {s} {p} {p + 1} 0,255,0"


def _modkit(c, p, s, m, d):
    h = m // 3
    return "\n".join(
        f"{_bed9(c, p, s, d, code)} {d} {100 * own / d:.2f} {own} {d - m} {m - own} 0 1 0 2"
        for code, own in (("h", h), ("m", m - h))
    )


def _modbam2bed(c, p, s, m, d, columns):
    """Its depth includes filtered reads. Only 16 columns tell 5hmC from unmodified C, or from 5mC with --combine."""
    filtered, h = p % 4, m // 3 * (columns == 16)
    total, end = d + filtered, p + 1 + (s == ".")
    row = f"{c} {p} {end} 5mC {1000 * d // total} {s} {p} {end} 0,0,0 {total} {100 * (m - h) / d:.2f}"
    return " ".join(f"{row} {d - m} {m - h} {filtered} 0 {h}".split()[:columns])


def _rastair(c, p, s, m, d):
    return f"{c} {p} {p + 1} . {m / d:.2f} {s} {d - m} {m} 7 0 {d + 7} {_base(s)}/{_base(s)} 99 21"


def _base(strand):
    return "C" if strand == "+" else "G"


# Name: the format, whether strands are merged, and a row from chrom, 0-based position, strand, methylated and depth.
WRITERS = {
    "methyldackel": ("bedgraph", False, lambda c, p, s, m, d: f"{c} {p} {p + 1} {100 * m // d} {m} {d - m}"),
    "methyldackel merged": (
        "bedgraph-merged",
        True,
        lambda c, p, s, m, d: f"{c} {p} {p + 2} {100 * m // d} {m} {d - m}",
    ),
    "cov": ("bismark-cov", False, lambda c, p, s, m, d: f"{c} {p + 1} {p + 1} {100 * m / d:.15g} {m} {d - m}"),
    "zero cov": ("bedgraph", False, lambda c, p, s, m, d: f"{c} {p} {p + 1} {100 * m / d:.15g} {m} {d - m}"),
    "merged cov": (
        "bismark-merged-cov",
        True,
        lambda c, p, s, m, d: f"{c} {p + 1} {p + 2} {100 * m / d:f} {m} {d - m}",
    ),
    "report": ("bismark-report", False, lambda c, p, s, m, d: f"{c} {p + 1} {s} {m} {d - m} CG CGA"),
    "zero report": ("bismark-report-zero", False, lambda c, p, s, m, d: f"{c} {p} {s} {m} {d - m} CG CGA"),
    "encode": ("encode", False, lambda c, p, s, m, d: f"{_bed9(c, p, s, d)} {d} {int(100 * m / d + 0.5)}"),
    "gembs": ("encode-gembs", False, lambda c, p, s, m, d: f"{_bed9(c, p, s, d)} {d} {int(100 * (m / d))} CG CG 77"),
    "modkit": ("modkit", False, _modkit),
    "modkit combined": ("modkit", True, lambda c, p, s, m, d: _modkit(c, p, ".", m, d)),
    "biscuit": ("biscuit", False, lambda c, p, s, m, d: f"{c} {p} {p + 1} {m / d:.3f} {d}"),
    "biscuit -e": ("biscuit", False, lambda c, p, s, m, d: f"{c} {p} {p + 1} {_base(s)} CG CG AACGT {m / d:.3f} {d}"),
    "biscuit -e -c": (
        "biscuit",
        False,
        lambda c, p, s, m, d: f"{c} {p} {p + 1} {_base(s)} CG CG AACGT {round(100 * m / d)} {m} {d - m}",
    ),
    "mergecg": (
        "biscuit-merged",
        True,
        lambda c, p, s, m, d: f"{c} {p} {p + 2} {m / d:.3f} {d} C:{m / d:.3f}:{d},G:.:0",
    ),
    "mergecg -c": (
        "biscuit-merged",
        True,
        lambda c, p, s, m, d: f"{c} {p} {p + 2} {round(100 * m / d)} {m} {d - m} C:{m / d:.3f}:{d},G:.:0",
    ),
    "celfie": ("celfie", True, lambda c, p, s, m, d: f"{c} {p} {p + 1} {m:.1f} {d:.1f}"),
    "methylkit": (
        "methylkit",
        False,
        lambda c, p, s, m, d: f"{c}.{p + 1} {c} {p + 1} {'FR'[s == '-']} {d} {100 * m / d:.2f} {100 - 100 * m / d:.2f}",
    ),
    "cgmap": ("cgmap", False, lambda c, p, s, m, d: f"{c} {_base(s)} {p + 1} CG CG {m / d:.2f} {m} {d}"),
    "allc": ("allc", False, lambda c, p, s, m, d: f"{c} {p + 1} {s} CGT {m} {d} 1"),
    "dss": ("dss", False, lambda c, p, s, m, d: f"{c} {p + 1} {d} {m}"),
    "nanopolish": ("nanopolish", True, lambda c, p, s, m, d: f"{c} {p} {p} 1 {d} {m} {m / d:.3f} AATTACGTTAA"),
    "rastair 1": ("rastair", False, _rastair),
    "rastair 2": ("rastair", False, lambda *site: _rastair(*site) + " REF"),
    **{f"modbam2bed {n}": ("modbam2bed", False, partial(_modbam2bed, columns=n)) for n in (11, 14, 15, 16)},
    "modbam2bed --aggregate": ("modbam2bed", True, lambda c, p, s, m, d: _modbam2bed(c, p, ".", m, d, 16)),
    "pacbio model": (
        "pb-cpg-tools",
        True,
        lambda c, p, s, m, d: f"{c} {p} {p + 1} {3 + 90 * m / d:.1f} Total {d} {m} {d - m} {100 * m / d:.1f}",
    ),
    "pacbio count": (
        "pb-cpg-tools",
        True,
        lambda c, p, s, m, d: f"{c} {p} {p + 1} {100 * m / d:.1f} Total {d} {m} {d - m} {0.912 if m else '.'} .",
    ),
    "biomodal bedmethyl": ("encode", False, lambda c, p, s, m, d: f"{_bed9(c, p, s, d, 'modC')} {d} {100 * m / d:.2f}"),
    "evoc": ("biomodal-evoc", False, lambda c, p, s, m, d: f"{c} {p + 1} {s} {m - m // 3} {m // 3} {d - m} CG CGA {d}"),
}


def lines(writer, sites):
    _, is_merged, row = WRITERS[writer]
    if is_merged:
        sites = [Site(chrom, pos, "+", *counts) for (chrom, pos), counts in merged(sites).items()]
    header = ["chr\tpos\tN\tX"] * (writer == "dss")
    return header + [line.replace(" ", "\t") for site in sites for line in row(*site).split("\n")]


def save(path, rows, end="\n"):
    text = "".join(row + end for row in rows).encode()
    path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)
    return path
