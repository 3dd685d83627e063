import gzip
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.calls.callfiles import WRITERS, Site, as_dict, lines, merged, methylome, read, save
from workflow_lib.calls import merging, rows
from workflow_lib.calls.bedgraph import write_bedgraph
from workflow_lib.calls.cpgs import Calls, CpGCounts, write_calls
from workflow_lib.calls.reader import inspect_call_file, read_call_file
from workflow_lib.io import streams


@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=5)
@given(seed=st.integers(0, 1000), covered=st.floats(0.1, 1), shuffle=st.booleans(), bare=st.booleans())
def test_every_layout_gives_the_same_counts(scratch, sequences, genome, writer, seed, covered, shuffle, bare):
    sites = methylome(sequences, seed, covered)
    text = lines(writer, [site._replace(chrom=site.chrom[3:]) for site in sites] if bare else sites)
    if shuffle:
        text[1:] = random.Random(seed).sample(text[1:], len(text) - 1)
    notes = {}
    assert read(save(scratch / ("calls.gz" if seed % 2 else "calls"), text), genome, notes=notes) == merged(sites)
    assert notes == {"format": WRITERS[writer][0]}


@pytest.mark.parametrize("writer", WRITERS)
def test_declared_format_needs_no_genome_if_both_strands_are_listed(tmp_path, sequences, writer):
    sites = methylome(sequences, covered=1)
    assert read(save(tmp_path / "calls", lines(writer, sites)), None, format=WRITERS[writer][0]) == merged(sites)


def test_declared_format_without_a_genome_keeps_lone_cytosines(tmp_path):
    rows = "".join(f"chr1\t{pos}\t{pos}\t25\t1\t3\n" for pos in (11, 12, 13, 14, 20, 31, 32, 33))
    (tmp_path / "calls").write_text(rows)
    notes = {}
    (block,) = read_call_file(tmp_path / "calls", genome=None, format="bismark-cov", notes=notes)
    assert (block.pos.tolist(), block.depth.tolist()) == ([10, 12, 19, 30, 32], [8, 8, 4, 8, 4])
    assert notes["unplaced_cytosines"] == 2


def test_neighbouring_rows_prove_a_bedgraph_split(tmp_path, sequences):
    sites = methylome(sequences, covered=1)
    assert read(save(tmp_path / "calls", lines("zero cov", sites)), None) == merged(sites)


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n", 3) + "\n\n",
    "no last break": str.rstrip,
    "track": lambda text: 'browser position chr1:1-100\ntrack type="bedGraph" visibility=2\n' + text,
    "titles": lambda text: "My calls\nchr1 to chrX, 2024\n\nchrom\tstart\tend\tpercent\tM\tU\n" + text,
    "joined files": lambda text: text.replace("\nchr2", "\ntrack name=two\n# a comment\nchr2", 1),
    "spaces": lambda text: text.replace("\t", "  ").replace("\n", " \n"),
    "commas": lambda text: text.replace("\t", ","),
    "semicolons": lambda text: text.replace("\t", ";"),
    "quotes": lambda text: '"' + text.replace("\t", '"\t"').replace("\n", '"\n"')[:-1],
    "mixed naming": lambda text: text.replace("\nchr1", "\n1", 50),
}


@pytest.mark.parametrize("change", SAVED)
def test_files_as_people_save_them(tmp_path, genome, sites, change):
    (tmp_path / "calls.gz").write_bytes(SAVED[change]("\n".join(lines("cov", sites)) + "\n").encode())
    assert read(tmp_path / "calls.gz", genome) == merged(sites)


@pytest.mark.parametrize("order", ["shuffled", "minus strand first"])
def test_order_does_not_matter_across_chunks_and_on_disk(tmp_path, monkeypatch, genome, sites, order):
    for module, name, value in [
        (streams, "CHUNK_BYTES", 500),
        (rows, "BATCH_ROWS", 50),
        (merging, "SHARED_ROWS", 50),
    ]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(rows, "_IN_MEMORY_BYTES", 100)
    monkeypatch.setattr("workflow_lib.calls.recognition.SAMPLE_ROWS", 100)
    key = (lambda site: site.strand != "-") if order != "shuffled" else (lambda site: site.pos * 7919 % 101)
    assert read(save(tmp_path / "calls.gz", lines("zero cov", sorted(sites, key=key))), genome) == merged(sites)


def test_reading_a_long_file_shows_progress(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(streams, "PROGRESS_SECONDS", -1)
    (tmp_path / "long").write_bytes(b"row\n" * streams.CHUNK_BYTES)
    assert len(list(streams.line_chunks(tmp_path / "long"))) == 4
    assert "long: 50%" in caplog.text


def test_round_positions_as_r_writes_them(tmp_path):
    path = save(tmp_path / "calls", ["1\t1e+05\t100002\t50\t1\t1", "1\t2.3e+07\t23000002\t1e+02\t3\t0"])
    assert read(path, None) == {("1", 100_000): (1, 2), ("1", 23_000_000): (3, 3)}


@pytest.mark.parametrize(("writer", "deepest"), [("encode", 100), ("gembs", 99), ("biscuit -e", 300)])
def test_counts_are_recovered_from_rounded_levels(tmp_path, writer, deepest):
    counts = [(meth, depth) for depth in range(1, deepest + 1) for meth in range(depth + 1)]
    sites = [Site("chr1", 10 * number, "+", *pair) for number, pair in enumerate(counts)]
    assert read(save(tmp_path / "calls", lines(writer, sites)), None) == merged(sites)


def test_bedmethyl_depth_is_column_10_and_names_may_hold_spaces(tmp_path):
    row = 'chr1\t{0}\t{1}\t"K562 rep 1"\t1000\t+\t{0}\t{1}\t0,0,0\t{2}\t{3}'
    path = save(tmp_path / "calls", [row.format(5, 6, 4000, 25), row.format(9, 10, 0, 0)])
    assert read(path, None) == {("chr1", 5): (1000, 4000)}


def test_modkit_with_spaces_motifs_and_other_bases(tmp_path):
    row = "chr1\t{0}\t{1}\t{2}\t10\t+\t{0}\t{1}\t255,0,0\t10 {3}0.00 {3} {4} {5} 0 0 0 0"
    calls = [(5, "m,CG,0", 6, 3, 1), (5, "h,CG,0", 1, 3, 6), (5, "m,CGCG,0", 6, 3, 1), (9, "a", 5, 5, 0)]
    path, notes = (
        save(tmp_path / "calls", [row.format(p, p + 1, *rest) for p, *rest in [*calls, (20, "m,CH,0", 1, 9, 0)]]),
        {},
    )
    assert read(path, None, notes=notes) == {("chr1", 5): (7, 10)}
    assert notes["non_cpg_methylation"] == 0.1


def test_biscuit_missing_levels_and_unmerged_cytosines(tmp_path):
    text = ["1\t2\t3\t0.000\t4\tC:0.000:4,G:.:0", "1\t5\t7\t.\t0\tC:.:0,G:.:0", "1\t9\t11\t0.500\t4\tC:0.500:4,G:.:0"]
    assert read(save(tmp_path / "calls", text), None) == {("1", 9): (2, 4)}


def other_cytosines(sequences, meth=1):
    return [
        Site(chrom, pos, "+-"[base == "G"], meth, 20)
        for chrom, sequence in sequences.items()
        for pos, base in enumerate(sequence)
        if base in "CG" and "CG" not in sequence[max(pos - 1, 0) : pos + 2]
    ]


@pytest.mark.parametrize("writer", ["report", "allc", "cgmap", "cov", "modkit", "biscuit"])
def test_other_contexts_are_dropped_and_measured(tmp_path, sequences, genome, sites, writer):
    others = [line.replace("CG", "CA") for line in lines(writer, other_cytosines(sequences))]
    notes = {}
    assert read(save(tmp_path / "calls", others + lines(writer, sites)), genome, notes=notes) == merged(sites)
    assert notes == {"format": WRITERS[writer][0], "non_cpg_methylation": 0.05}


def test_spike_ins_are_measured_even_if_the_genome_lacks_them(tmp_path, genome, sites):
    controls = [Site("J02459.1", 5, "+", 1, 100), Site("pUC19", 8, "+", 97, 100)]
    notes = {}
    assert read(save(tmp_path / "calls", lines("report", controls + sites)), genome, notes=notes) == merged(sites)
    assert (notes.pop("lambda_calls"), notes.pop("puc19_calls")) == (100, 100)
    assert notes == {"format": "bismark-report", "lambda_methylation": 0.01, "puc19_methylation": 0.97}


def test_stray_rows_are_dropped_and_counted(tmp_path, sequences, genome, sites):
    stray = [*other_cytosines(sequences)[:7], Site("chrEBV", 5, "+", 1, 2), Site("chrX", 99_999, "+", 1, 2)]
    notes = {}
    assert read(save(tmp_path / "calls", lines("cov", sites + stray)), genome, notes=notes) == merged(sites)
    assert notes == {"format": "bismark-cov", "lost_not_cpg": 7, "lost_unknown_contig": 1, "lost_outside_genome": 1}


def test_inspection_names_format_base_and_contigs(tmp_path, genome, sites):
    found = inspect_call_file(save(tmp_path / "calls", lines("merged cov", sites)), genome=genome)
    assert (found.format, found.base, found.contigs) == ("bismark-merged-cov", 1, ("chr1", "chr2", "chrX"))


def test_stored_calls_keep_their_notes(tmp_path, genome, sites):
    blocks = read_call_file(save(tmp_path / "calls", lines("allc", sites)), genome=None, notes={})
    write_calls(tmp_path / "stored", blocks, {"scope": "markers", "regions_key": "abc"})
    notes = {}
    assert read(tmp_path / "stored", genome, notes=notes) == merged(sites)
    assert (notes["format"], notes["scope"], notes["regions_key"]) == ("parquet", "markers", "abc")


def test_stored_calls_by_region(tmp_path, monkeypatch):
    monkeypatch.setattr("workflow_lib.calls.cpgs.BLOCK_ROWS", 7)
    pos = np.arange(0, 200, 4)
    write_calls(tmp_path / "stored", [CpGCounts("chr1", pos, pos // 4, pos)], {})
    calls = Calls(tmp_path / "stored")
    assert as_dict([calls.read("chr1", 24, 60)]) == {("chr1", p): (p // 4, p) for p in range(24, 60, 4)}
    assert len(calls.read("chr2").pos) == len(calls.read("chr1", 500).pos) == 0


@pytest.mark.parametrize(("name", "unpack"), [("out.bedGraph", bytes), ("out.bedGraph.gz", gzip.decompress)])
def test_bedgraph_text(tmp_path, name, unpack):
    write_bedgraph(tmp_path / name, [CpGCounts("chr1", *np.array([[5, 100_000], [2, 0], [3, 7]]))])
    assert unpack((tmp_path / name).read_bytes()) == b"chr1\t5\t7\t66\t2\t1\nchr1\t100000\t100002\t0\t0\t7\n"
