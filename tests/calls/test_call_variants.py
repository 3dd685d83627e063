"""What is particular to one caller's output, to 5hmC, and to tables whose columns the user names."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.calls.callfiles import Site, cpgs_of, lines, merged, methylome, read, save
from workflow_lib.api import deconvolve
from workflow_lib.errors import InputError
from workflow_lib.project.check import check_project
from workflow_lib.project.kinds import file_kind
from workflow_lib.project.loading import load_project

NANOPOLISH = "chromosome start end num_motifs_in_group called_sites called_sites_methylated methylated_frequency x"


def table(path, *rows):
    return save(path, [row.replace(" ", "\t") for row in rows])


@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_each_cpg_of_a_nanopolish_group_gets_the_groups_reads(scratch, sequences, genome, seed):
    rng, rows, expected = np.random.default_rng(seed), [NANOPOLISH], {}
    for chrom, sequence in sequences.items():
        cpgs = np.array([pos for pos in cpgs_of(sequence) if pos >= 5])
        for group in np.split(cpgs, np.flatnonzero(np.diff(cpgs) > 10) + 1):
            n, depth = len(group), int(rng.integers(1, 30))
            meth, bases = int(rng.integers(depth + 1)), sequence[group[0] - 5 : group[-1] + 6]
            rows.append(f"{chrom} {group[0]} {group[-1]} {n} {n * depth} {n * meth} {meth / depth:.3f} {bases}")
            expected |= {(chrom, int(pos)): (meth, depth) for pos in group}
    path = table(scratch / "frequency.tsv", *rows)
    assert read(path, genome) == read(path, None) == expected
    assert file_kind(str(path)) == "calls"


def test_nanopolish_groups_that_overlap_add_up(tmp_path):
    rows = ["1 10 14 2 8 2 0.250 TTTTTCGAACGTTTT", "1 14 14 1 1 1 1.000 TCGAACGTTTT", "1 50 50 1 3 0 0.000 split-group"]
    assert read(table(tmp_path / "a", *rows), None) == {("1", 10): (1, 4), ("1", 14): (2, 5), ("1", 50): (0, 3)}


def test_rastair_leaves_out_variants_and_takes_an_empty_beta(tmp_path):
    header = "#chr start end name beta_est strand unmod mod no_snp snp coverage genotype gt_p_score gt_conf_score cpg"
    row = "1 {0} {1} . {2} + 3 9 7 0 19 {3} 99 21 {4}"
    calls = [(5, "", "C/C", "REF"), (9, 0.5, "C/T", "REF"), (20, 0, "T/T", "REF"), (30, 0.75, "C/C", "NEW")]
    path = table(tmp_path / "a", header, *(row.format(p, p + 1, *rest) for p, *rest in calls))
    assert read(path, None) == {("1", 5): (9, 12)}
    assert file_kind(str(path)) == "calls"


@pytest.mark.parametrize("extended", ["", " 0 0 2 0 0"])
def test_modbam2bed_sites_without_a_call(tmp_path, extended):
    rows = [
        f"1 2 3 5mC {2**63} + 2 3 0,0,0 0 nan{extended}",
        f"1 5 6 5mC 0 + 5 6 0,0,0 2 -nan{extended}",
        "1 9 11 5mC 666 . 9 11 0,0,0 6 75.00" + (extended and " 1 3 2 0 0"),
        "1 21 22 5mC 1000 - 21 22 0,0,0 1 0.00" + (extended and " 1 0 0 0 0"),
    ]
    assert read(table(tmp_path / "a", *rows), None) == {("1", 9): (3, 4), ("1", 20): (0, 1)}


def test_pacbio_3_has_a_header(tmp_path):
    header = "#chrom begin end mod_score type cov est_mod_count est_unmod_count discretized_mod_score"
    path = table(tmp_path / "a", "##pb-cpg-tools-version=3.0.0", header, "1 5 6 91.3 Total 10 10 0 100.0")
    assert read(path, None) == {("1", 5): (10, 10)}
    assert file_kind(str(path)) == "calls"


def test_dss_as_r_writes_it_and_from_a_bed_file(tmp_path, genome, sites):
    counts = merged(sites)
    rows = [f'"{chrom}" {pos} {depth} {meth}' for (chrom, pos), (meth, depth) in counts.items()]
    assert read(save(tmp_path / "a", ['"chr" "pos" "N" "X"', *rows]), genome) == counts
    rows = [f'"{chrom}:{pos}",{meth},{depth},"{chrom}",{pos + 1}' for (chrom, pos), (meth, depth) in counts.items()]
    assert read(save(tmp_path / "a", ['"","X","N","chr","pos"', *rows]), genome) == counts
    with pytest.raises(InputError, match="nothing says what the last two numbers"):
        read(path := save(tmp_path / "a", lines("dss", sites)[1:]), genome)
    assert read(path, genome, format="dss") == counts


@pytest.mark.parametrize(
    ("writer", "code", "other"),
    [
        ("biomodal bedmethyl", "modC", "hmC"),
        ("biomodal bedmethyl", "modC", "h"),
        ("modbam2bed 11", "5mC", "5hmC"),
        ("modbam2bed 14", "5mC", "5hmC"),
        ("modbam2bed 16", "5mC", "5hmC"),
        ("modkit", "m", "h"),
    ],
)
def test_5hmc_rows_are_never_read_as_5mc(tmp_path, sequences, genome, sites, writer, code, other):
    own = [line for line in lines(writer, sites) if f"\t{code}\t" in line]
    others = [line.replace(code, other) for line in lines(writer, methylome(sequences, 5)) if f"\t{code}\t" in line]
    assert read(save(tmp_path / "both", others + own), genome) == merged(sites)
    with pytest.raises(InputError, match="5hmC, but none for 5mC"):
        read(save(tmp_path / "alone", others), genome)


@pytest.mark.parametrize("code", ["5hmc", "HMC", "5-hmC", "C+h", "5hmC_CpG", "hydroxymethyl"])
def test_5hmc_in_other_spellings(tmp_path, genome, sites, code):
    with pytest.raises(InputError, match="none for 5mC"):
        read(save(tmp_path / "a", [row.replace("modC", code) for row in lines("biomodal bedmethyl", sites)]), genome)


def islands_and_lone_cpgs(in_islands, elsewhere, depth=20):
    rng = np.random.default_rng(0)
    pos = np.cumsum([4] * 500 + [150] * 3000)
    meth = rng.binomial(depth, np.append(np.resize(in_islands, 500), np.resize(elsewhere, 3000)))
    return [Site("chr1", int(p), "+", int(m), depth) for p, m in zip(pos, meth, strict=True)]


@pytest.mark.parametrize(
    ("in_islands", "elsewhere", "depth"),
    [(0.01, [0.02] * 9 + [0.85], 20), (0.01, 0.1, 1), (0.003, 0.003, 20), (0.03, 0.03, 20)],
    ids=["promoter capture", "shallow RRBS", "unmethylated control", "poorly converted control"],
)
def test_a_low_level_alone_is_no_sign_of_5hmc(tmp_path, in_islands, elsewhere, depth):
    low = islands_and_lone_cpgs(in_islands, elsewhere, depth)
    assert read(save(tmp_path / "a", lines("methyldackel merged", low)), None) == merged(low)


@pytest.mark.parametrize("score", [lambda m, d: 1000 * m // d, lambda m, d: min(10 * d, 1000), lambda m, d: 2000])
def test_a_bedmethyl_with_another_score_is_not_modbam2beds(tmp_path, genome, sites, score):
    rows = (f"{c} {p} {p + 1} 5mC {score(m, d)} {s} 1 2 0,0,0 {d} {100 * m / d:.2f}" for c, p, s, m, d in sites if d)
    assert read(table(tmp_path / "a", *rows), genome) == merged(sites)


def test_headings_overrule_a_formats_shape(tmp_path, genome, sites):
    for counts in ("unmethylated methylated", "methylated coverage"):
        with pytest.raises(InputError, match="Name the columns"):
            read(table(tmp_path / "a", f"chr pos strand {counts} context tri", *lines("report", sites)), genome)
    path = table(tmp_path / "a", "chr pos strand meth_cov unmeth_cov context tri", *lines("report", sites))
    assert read(path, genome) == merged(sites)
    # Without its genotypes, rastair's table has the shape of a bedMethyl.
    rows = (f"{c} {p} {p + 1} . 0.5 {s} {d - m} {m} 7 2 {d + 9}" for c, p, s, m, d in sites)
    header = "#chr start end name beta_est strand unmod mod no_snp snp coverage"
    assert read(table(tmp_path / "a", header, *rows), genome) == merged(sites)
    assert read(save(tmp_path / "a", ["Chr Position N X", *lines("dss", sites)[1:]]), genome) == merged(sites)


def test_biomodals_5hmc_is_known_by_its_name_or_its_level(tmp_path, genome, sites):
    for name in ("a.CG.num_hmc_cxreport.txt.gz", "a.genome.hmc_bismark.bed.gz", "a.CG.hmc.bed"):
        with pytest.raises(InputError, match="5hmC, by its name"):
            read(save(tmp_path / name, lines("report", sites)), genome)
    for name in ("a.CG.num_modc_cxreport.txt.gz", "HMC_1.cov", "5hmC_study.cov", "hmc_bismark_bt2.bismark.cov"):
        assert read(save(tmp_path / name, lines("report", sites)), genome) == merged(sites)
    with pytest.raises(InputError, match="'n_5hmc' counts 5hmC"):
        read(table(tmp_path / "a", "chr start end percent n_5hmC n_C", *lines("cov", sites)), genome)
    low = islands_and_lone_cpgs(0.005, 0.04)
    with pytest.raises(InputError, match="as in a file of 5hmC"):
        read(path := save(tmp_path / "renamed", lines("methyldackel merged", low)), None)
    assert read(path, None, format="bedgraph-merged") == merged(low)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 10 10 1 4 2 0.500 AAAAAGCAAAA", "not of GpC"),
        ("1 10 14 2 7 2 0.286 TTTTTCGAACGTTTT", "no multiple"),
        ("chromosome strand start end read_name log_lik_ratio\n1 + 10 10 r1 -5.5", "row for each read"),
    ],
)
def test_nanopolish_faults(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        read(table(tmp_path / "a", row), None)


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "format",
    [
        "chrom=Contig pos=Site meth=mC reads + hmC depth=all reads",
        "chrom=2, start=3, strand=5, meth=6+7, unmeth=8",
        "chrom=contig; pos=site; percent=% mod; depth=9",
    ],
)
def test_named_columns(tmp_path, genome, sites, delimiter, format):
    rows = [["gene", "Contig", "from", "Site", "strand", "mC reads", "hmC", "C", "all reads", "% mod"]]
    for c, p, s, m, d in sites:
        rows.append(["a gene" * (p % 2), c, p, p + 1, s, m - m // 3, m // 3, d - m, d, round(100 * m / d, 1)])
    rows.append(["", "chr1", 0, 1, "+", "NA", "NA", "", "", "NA"])
    path = save(tmp_path / "a", [delimiter.join(map(str, row)) for row in rows])
    assert read(path, genome, format=format) == merged(sites)
    assert file_kind(str(path), format) == "calls"


@pytest.mark.parametrize(
    ("format", "cause"),
    [
        (None, "name their columns"),
        ("chrom=chr pos=at meth=mc", "one pair of"),
        ("chrom=chr pos=at meth=mc deph=n", "Did you mean 'depth'"),
        ("chrom=chr pos=at meth=m depth=n", "no single column 'm'. Its headings are chr, at, x, mc, hmc, n"),
        ("chrom=chr pos=at meth=n depth=n", "a column twice"),
        ("chrom=chr pos=at meth=n depth=mc", "more methylated reads"),
        ("chrom=chr pos=at meth=hmc depth=n", "counts 5hmC"),
        ("chrom=chr start=at meth=mc depth=n", "wrong coordinate base"),
    ],
)
def test_named_columns_faults(tmp_path, genome, sites, format, cause):
    rows = [f"{c} {p + 1} x {m} 0 {d}" for c, p, _, m, d in sites]
    with pytest.raises(InputError, match=cause):
        read(table(tmp_path / "a", "chr at x mc hmc n", *rows), genome, format=format)


def test_named_columns_in_the_api_and_in_a_sheet(tmp_path, monkeypatch, sites):
    monkeypatch.chdir(tmp_path)
    counts = [(chrom, pos) for chrom, pos in merged(sites)][:60]
    table(tmp_path / "atlas", "chrom start end a b", *(f"{c} {p} {p + 2} {p % 2} {1 - p % 2}" for c, p in counts))
    table(tmp_path / "s", "chrom start end all mod", *(f"{c} {p} {p + 2} 40 {30 if p % 2 else 10}" for c, p in counts))
    format = "chrom=chrom start=start meth=mod depth=all"
    results = deconvolve("s", "atlas", methods="nnls", format=format)
    assert results.proportions["proportion"].tolist() == pytest.approx([0.75, 0.25])
    table(tmp_path / "dss", *lines("dss", sites))
    for samples, reference, cause in [("dss", "atlas", "Give the genome"), ("atlas", "dss", "one sample's calls")]:
        with pytest.raises(InputError, match=cause):
            deconvolve(samples, reference)
    save(tmp_path / "samples.tsv", ["sample\tfile\tformat", f"one\ts\t{format}"])
    assert not check_project(load_project({"samples": "samples.tsv", "atlas": "atlas"}))
