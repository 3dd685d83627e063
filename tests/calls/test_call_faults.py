import gzip
from contextlib import suppress

import numpy as np
import pysam
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.calls.callfiles import WRITERS, Site, lines, merged, methylome, random_sequences, read, save
from tests.calls.test_calls import other_cytosines
from workflow_lib.calls.cpgs import write_calls
from workflow_lib.calls.reader import inspect_call_file, read_call_file
from workflow_lib.errors import InputError


def refused(path, genome, cause, **options):
    for action in (inspect_call_file, lambda path, genome, **options: read(path, genome, **options)):
        with pytest.raises(InputError, match=cause) as error:
            action(path, genome=genome, **options)
        assert str(path) in str(error.value)


@pytest.mark.parametrize("writer", WRITERS)
def test_another_build(tmp_path, genome, writer):
    refused(save(tmp_path / "calls", lines(writer, methylome(random_sequences(2)))), genome, "another build")


@pytest.mark.parametrize("shift", [-1, 1])
@pytest.mark.parametrize("writer", ["methyldackel", "methyldackel merged", "cov", "gembs", "celfie", "allc"])
def test_wrong_coordinate_base(tmp_path, genome, sites, writer, shift):
    moved = [site._replace(pos=site.pos + shift) for site in sites if site.pos > 1]
    refused(save(tmp_path / "calls", lines(writer, moved)), genome, f"coordinate base.*moved by \\{-shift:+d}")


def test_wrong_base_in_a_tiny_file(tmp_path, genome, sites):
    for size in range(4, 12):
        moved = [site._replace(pos=site.pos + 1) for site in sites[:size]]
        refused(save(tmp_path / "calls", lines("cov", moved)), genome, "coordinate base")


def test_wrong_declared_format(tmp_path, genome, sites):
    path = save(tmp_path / "calls", lines("report", sites))
    refused(path, genome, "coordinate base", format="bismark-report-zero")
    refused(path, genome, "no row of modkit, but fits bismark-report", format="modkit")
    refused(path, genome, "no format 'bed'", format="bed")


def test_contig_mismatch(tmp_path, genome, sites):
    renamed = [site._replace(chrom="NC_" + site.chrom[3:]) for site in sites]
    refused(save(tmp_path / "calls", lines("cov", renamed)), genome, r"contig names \(NC_1.*\(chr1")


@pytest.mark.parametrize(
    ("writer", "cause"),
    [
        ("cov", "without their strand.*Give the genome"),
        ("merged cov", "bismark-merged-cov .* or bedgraph .*`format`"),
        ("report", "bismark-report .* or bismark-report-zero .*`format`"),
    ],
)
def test_nothing_is_guessed_without_a_genome(tmp_path, sites, writer, cause):
    refused(save(tmp_path / "calls", lines(writer, sites)), None, cause)


def test_five_columns_at_low_depth_need_a_format(tmp_path, sequences, genome):
    sites = [site._replace(meth=min(site.meth, 1)) for site in methylome(sequences, max_depth=2) if site.strand == "+"]
    path = save(tmp_path / "calls", lines("celfie", sites))
    refused(path, genome, "biscuit.*celfie.*`format`")
    assert read(path, genome, format="celfie") == merged(sites)


GOOD = "chr1 10 12 50 2 2\n"
BEDMETHYL = "chr1 5 6 . 4 + 5 6 0,0,0 4 {}\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("track type=bedGraph\n", "no rows"),
        ("<html>Not found</html>\n", "web page"),
        ("chr1 10 11 75\n", "no read counts"),
        ('track description="s CHH methylation levels"\nchr1 10 11 0 0 1\n', "CHH sites"),
        ("chr1 10 500 50 2 2\n", "no known format"),
        ("chr1 10 12 0 0 0\n", "no covered CpG"),
        ("chr1 10 12 75 3 4\n", "level that is not"),
        ("chr1 10 12 75 400\n", "percentage or"),
        ("chr1 10 + CGA 5 4 1\n", "line 1.*more methylated reads"),
        (BEDMETHYL.format(63), "smoothed"),
        (BEDMETHYL.format(0.75), "fraction where"),
        (BEDMETHYL.format(175), "no level from 0 to 100"),
        ("title\n\n" + GOOD + "chr1 20 22 50 NA 2\n", "line 4.*no read count in column 5"),
        (GOOD + "chr1 20 22 50 -1 2\n", "line 2.*no read count"),
        (GOOD + "chr1 20 22 50 1.5 2\n", "line 2.*no read count"),
        (GOOD + "chr1 20 22 50 1,000 2\n", "line 2.*no read count"),
        (GOOD + "chr1 20 22 50 18446744073709551617 2\n", "line 2.*no read count"),
        (GOOD + "chr1 5000000000 5000000002 50 1 1\n", "line 2.*no position"),
        (GOOD + "chr1 20 21 50 1 1\n", "line 2.*does not end 2 after"),
        (GOOD + "chr1 20 22 50 1", "line 2.*5 columns.*cut short"),
        (GOOD + "chr1 20 22 50 12 1", "line 2.*cut short"),
        (GOOD + GOOD, "duplicate rows.*chr1:11"),
        (GOOD + "chr1 11 13 50 2 2\n", "cannot both start a CpG"),
        pytest.param(GOOD + "x" * 3_000_000, "line of over", id="long line"),
        (GOOD.encode("utf-16").decode("latin-1"), "UTF-16"),
    ],
)
def test_bad_text(tmp_path, text, cause):
    (tmp_path / "calls").write_bytes(text.encode("latin-1"))
    refused(tmp_path / "calls", None, cause)


def test_missing_file(tmp_path):
    refused(tmp_path / "absent", None, "does not exist")


def test_inverted_chemistry_by_other_contexts(tmp_path, sequences, genome, sites):
    refused(save(tmp_path / "calls", lines("cov", other_cytosines(sequences, meth=19) + sites)), genome, "inverted")


def test_inverted_chemistry_by_islands(tmp_path):
    def calls(in_islands, elsewhere):
        island = [Site("chr1", 5 * number, "+", in_islands, 10) for number in range(3000)]
        lone = [Site("chr2", 200 * number, "+", elsewhere, 10) for number in range(3000)]
        return save(tmp_path / "calls", lines("methyldackel merged", island + lone))

    refused(calls(9, 2), None, "inverted")
    assert len(read(calls(1, 8), None)) == len(read(calls(5, 3), None)) == 6000


def test_truncation_leaves_no_output(tmp_path, genome, sites):
    plain = save(tmp_path / "calls", lines("cov", sites))
    pysam.tabix_compress(str(plain), str(tmp_path / "bgzip"))
    write_calls(tmp_path / "stored", read_call_file(plain, genome=genome, notes={}), {})
    for whole in (gzip.compress(plain.read_bytes()), *((tmp_path / name).read_bytes() for name in ("bgzip", "stored"))):
        for size in (20, len(whole) // 2, len(whole) - 28, len(whole) - 1):
            (tmp_path / "cut").write_bytes(whole[:size])
            with pytest.raises(InputError, match=r"truncated|not a whole"):
                write_calls(tmp_path / "out", read_call_file(tmp_path / "cut", genome=genome, notes={}), {})
    assert not (tmp_path / "out").exists()


def test_inspection_finds_a_cut_beyond_its_sample(tmp_path):
    text = "".join(f"chr1\t{pos}\t{pos + 2}\t50\t1\t1\n" for pos in range(0, 1_000_000, 4))
    (tmp_path / "calls").write_bytes(gzip.compress(text.encode(), 1)[:-100])
    refused(tmp_path / "calls", None, "truncated")


def test_damaged_stored_calls(tmp_path, genome, sites):
    write_calls(
        tmp_path / "stored", read_call_file(save(tmp_path / "a", lines("cov", sites)), genome=genome, notes={}), {}
    )
    damaged = bytearray((tmp_path / "stored").read_bytes())
    damaged[600] ^= 1
    (tmp_path / "stored").write_bytes(damaged)
    refused(tmp_path / "stored", None, "not a whole")


PIECES = st.sampled_from([b"", b"\t", b"\n", b"\r", b"-", b".", b"e", b"e999", b"9" * 30, b"#", b"\xff", b"\0", b","])
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), PIECES | st.binary(max_size=3)), min_size=1, max_size=3)


@pytest.mark.filterwarnings("error")
@settings(max_examples=400)
@given(writer=st.sampled_from(list(WRITERS)), edits=EDITS, with_genome=st.booleans())
def test_damaged_text_is_read_validly_or_refused(scratch, genome, sites, writer, edits, with_genome):
    text = bytearray("\n".join(lines(writer, sites[:6])).encode())
    for where, length, piece in edits:
        at = int(where * len(text))
        text[at : at + length] = piece
    (scratch / "damaged").write_bytes(text)
    try:
        counts = read(scratch / "damaged", genome if with_genome else None)
    except InputError as error:
        assert "damaged" in str(error)
        return
    assert all(0 <= meth <= depth > 0 and pos >= 0 for (_, pos), (meth, depth) in counts.items())
    assert not with_genome or all(np.isin(pos, genome.cpgs(chrom)) for chrom, pos in counts)


@pytest.mark.parametrize("writer", WRITERS)
def test_first_row_broken_anywhere_is_never_lost_silently(tmp_path, genome, sites, writer):
    first, *rest = lines(writer, sites[:40])
    expected = read(save(tmp_path / "calls", [first, *rest]), genome)
    for at in range(1, len(first)):
        with suppress(InputError):
            assert read(save(tmp_path / "calls", ["My calls", first[:at], first[at:], *rest]), genome) == expected


@pytest.mark.parametrize("start", ["chr2 10 +\n3 4 CG CGA", "chr1 10", "ch\nr1 10 + 3 4 CG CGA"])
def test_broken_first_row_is_named(tmp_path, start):
    (tmp_path / "calls").write_text(f"My calls\n{start}\nchr1 20 + 3 4 CG CGA\n".replace(" ", "\t"))
    refused(tmp_path / "calls", None, "line 2.*part of a row")
