"""Files from the real producers, against counts taken from them with plain Python."""

import gzip
import math
from collections import defaultdict

import pytest

from tests.calls.callfiles import Site, merged, read
from workflow_lib.errors import InputError
from workflow_lib.genome.fasta import open_genome


def fields(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as handle:
        return [line.split() for line in handle if not line.startswith(("track", "chrBase"))]


def report(f):
    return f[5] == "CG" and Site(f[0], int(f[1]) - 1, f[2], int(f[3]), int(f[3]) + int(f[4]))


LABELLED = {
    "allcools_Cell01.allc.tsv.gz": lambda f: f[3][:2] == "CG" and Site(f[0], int(f[1]) - 1, f[2], int(f[4]), int(f[5])),
    "bsbolt_4.CGmap.gz": lambda f: Site(f[0], int(f[2]) - 1, "+-"[f[1] == "G"], int(f[6]), int(f[7])),
    "encode_ENCSR156JXJ.bedMethyl.gz": lambda f: Site(
        f[0], int(f[1]), f[5], math.ceil(int(f[9]) * int(f[10]) / 100), int(f[9])
    ),
    "methylKit_test1.myCpG.txt": lambda f: Site(
        f[1], int(f[2]) - 1, "+-"[f[3] == "R"], round(int(f[4]) * float(f[5]) / 100), int(f[4])
    ),
    "modkit_HG002.bed.gz": lambda f: Site(f[0], int(f[1]), "+", int(f[11]), int(f[9])),
    "bismark_test_data.CpG_report.txt.gz": report,
}


@pytest.mark.parametrize("name", LABELLED)
def test_files_with_strands(data, name):
    path = data / "formats" / name
    expected = merged(filter(None, map(LABELLED[name], fields(path))))
    assert read(path, None, format="bismark-report" if "report" in name else None) == expected


def test_dragen_report_on_its_genome(data):
    path, notes = data / "formats" / "dragen-pe.CX_report.txt.gz", {}
    genome = open_genome(data / "formats" / "aligners_with_ref" / "reference.fasta.gz")
    assert read(path, genome, notes=notes) == merged(filter(None, map(report, fields(path))))
    others = [(int(f[3]), int(f[4])) for f in fields(path) if f[5] != "CG"]
    assert notes["non_cpg_methylation"] == sum(meth for meth, _ in others) / sum(map(sum, others))


def test_methyldackel_on_its_genome(data):
    path = data / "reads" / "SRR14580504_expected.bedGraph.gz"
    expected = {(f[0], int(f[1])): (int(f[4]), int(f[4]) + int(f[5])) for f in fields(path)}
    assert read(path, open_genome(data / "reads" / "genome.fa.gz")) == expected


@pytest.mark.parametrize(
    ("name", "parse"),
    [
        ("biscuit_MCF7_chr11p15.bed.gz", lambda f: (int(f[1]), round(float(f[3]) * int(f[4])), int(f[4]))),
        ("bismark_test_data.cov.gz", lambda f: (int(f[1]) - 1, int(f[4]), int(f[4]) + int(f[5]))),
    ],
)
def test_files_without_strands(data, tmp_path, genome_of, name, parse):
    """hg19 is not at hand, so a genome is made to fit each file, and a chain stands in for its empty stretches."""
    by_chrom = defaultdict(list)
    for f in fields(data / "formats" / name):
        by_chrom[f[0]].append(parse(f))
    sites, chain, sequences = [], "", {}
    for chrom, rows in by_chrom.items():
        cpgs = []
        for pos, meth, depth in sorted(rows):
            if not (minus := bool(cpgs) and cpgs[-1] == pos - 1):
                cpgs.append(pos)
            sites.append(Site(chrom, 2 * (len(cpgs) - 1) + minus, "+-"[minus], meth, depth))
        sequences[chrom], size = "CG" * len(cpgs), 2 * len(cpgs)
        chain += f"chain 1 {chrom} 300000000 + {cpgs[0]} {cpgs[-1] + 2} {chrom} {size} + 0 {size} 1\n"
        chain += "".join(f"2 {cpgs[at + 1] - cpgs[at] - 2} 0\n" for at in range(len(cpgs) - 1)) + "2\n"
    (tmp_path / "chain").write_text(chain)
    assert read(data / "formats" / name, genome_of(sequences), chain=tmp_path / "chain") == merged(sites)


def test_real_builds_and_the_real_chain(data):
    hg38, folder = open_genome(data / "genome" / "hg38_chr1_1-1000000.fa.gz"), data / "formats"
    chain, on_hg19, on_hg38 = (
        folder / name
        for name in ("hg19ToHg38.over.chain.gz", "bismark_test_data.cov.gz", "encode_ENCSR156JXJ.bedMethyl.gz")
    )
    # The chain moves this stretch of chr1 up by 64,620 bases.
    assert read(on_hg19, hg38, chain=chain) == {("chr1", p - 1 + 64_620): (1, 1) for p in (910_856, 910_868, 910_870)}
    assert read(on_hg38, hg38) == {key: value for key, value in read(on_hg38, None).items() if key[1] < 999_999}
    with pytest.raises(InputError, match="another build"):
        read(on_hg19, hg38)
    with pytest.raises(InputError, match="already on the genome's build"):
        read(on_hg38, hg38, chain=chain)
