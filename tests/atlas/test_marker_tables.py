import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from workflow_lib.atlas import marker_tables
from workflow_lib.atlas.manifest import read_manifest
from workflow_lib.atlas.marker_tables import (
    is_marker_table,
    read_joined,
    read_marker_table,
    read_regions,
    write_marker_table,
)
from workflow_lib.errors import InputError
from workflow_lib.io import delimited
from workflow_lib.tables import MarkerTable

COUNTS = "chrom,start,end,a_meth,a_depth\n"
JOINED = "chrom,start,end,S_1_meth,S_1_depth,chrom,start,end,small_gut_meth,small_gut_depth\n"


def test_counts_pair_up_by_name_and_may_be_fractional_or_missing(saved):
    table = read_marker_table(
        saved("CHR;Start;END;b_DEPTH;001_meth;001_depth;b_METH\n1;5;9;8;1,5;6;2\n1;1e+05;100001;0;NA;4;0")
    )
    assert table.names == ("001", "b")
    assert table.markers.to_numpy().tolist() == [["1", 5, 9], ["1", 100_000, 100_001]]
    assert_array_equal(table.levels, [[0.25, np.nan], [0.25, np.nan]])
    assert_array_equal(table.depth, [[6, 0], [8, 0]])


@pytest.mark.parametrize(
    "text",
    [
        "probe\t001\tNA\ncg0001\t0.5\t-0.2\ncg0002\tNA\t1.1\n",
        ",001,NA\ncg0001,0.5,-0.2\ncg0002,,1.1\n",
        '"001"\t"NA"\n"cg0001"\t0.5\t-0.2\n"cg0002"\tNA\t1.1\n',
        '"001" "NA"\n"cg0001" 0.5 -0.2\n"cg0002" NA 1.1\n',
        "Betas\n\nCpG site;001;NA\ncg0001;0,5;-0,2\ncg0002;#N/A;1,1\n",
        "ID_REF,001,Detection Pval,NA,Detection Pval\ncg0001,0.5,0,-0.2,0\ncg0002,null,0.3,1.1,0\n",
    ],
)
def test_levels_as_array_software_writes_them(saved, text):
    table = read_marker_table(saved(text))
    assert is_marker_table(saved(text))
    assert (table.names, list(table.markers["probe"]), table.depth) == (("001", "NA"), ["cg0001", "cg0002"], None)
    assert_array_equal(table.levels, [[0.5, np.nan], [-0.2, 1.1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("probe,a\ncg1,0.4\ncg2,85\ncg3,40\n", "line 3: 'a' has 85.*percent"),
        ("probe,a\ncg1,-3.2\ncg2,2.9\n", "M-values"),
        ("probe,a,a\ncg1,0.1,0.2\n", "more than one column is named 'a'"),
        ("probe,a\n,0.1\n", "line 2: the probe id is empty"),
        ("cg0001,0.1\ncg0002,0.2\n", "where the header should"),
        ("sample,cg0001,cg0002\na,0.1,0.2\n", "Transpose"),
        ("chrom,pos,a\nchr1,5,0.1\n", "need the columns chrom, start and end"),
        ("chrom,start,end,a_meth,b_depth\nchr1,1,2,3,4\n", "'a_meth', 'b_depth' has no partner"),
        ("chr,start,end,startCpG,endCpG,target,direction,a\nchr1,1,9,1,3,a,U,0.9\n", "UXM atlas"),
        (COUNTS, "no markers"),
        (COUNTS + "chr1,1,2,3,4\nchr1,5,6,1001,1000\n", "line 3: 'a' has 1001 of 1000"),
        (COUNTS + "chr1,1,2,-1,4\n", "negative"),
        (COUNTS + "chr1,7,7,1,4\n", "line 2.*1-based"),
        (COUNTS + "chr1,1.5,7,1,4\n", "whole numbers"),
        (COUNTS + "chr1,1,2,3,4\nchr1,5,6,1", "truncated"),
        (JOINED + "chr1,1,2,3,4,chr1,1,2,3,4\n", "joined layout"),
        ('!series_matrix_table_begin\n"ID_REF"\t"GSM1"\n"cg1"\t0.5\n', "truncated"),
    ],
)
def test_bad_table_is_refused_with_the_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_marker_table(saved(text))


def test_oversized_table_is_refused(saved, monkeypatch):
    monkeypatch.setattr(marker_tables, "MAX_VALUES", 3)
    with pytest.raises(InputError, match="over 3 values"):
        read_marker_table(saved(COUNTS + "chr1,1,2,3,4\n" * 2))


def test_joined_layout_keeps_underscores_and_compares_coordinates(saved):
    samples, reference = read_joined(saved(JOINED + "chr1,1,2,3,4,1,1,2,0.5,5\n"))
    assert (samples.names, samples.levels.tolist()) == (("S_1",), [[0.75]])
    assert (reference.names, reference.levels.tolist()) == (("small_gut",), [[0.1]])
    with pytest.raises(InputError, match=r"line 2.*chr1:1-2.*chr2:1-2"):
        read_joined(saved(JOINED + "chr1,1,2,3,4,chr2,1,2,3,4\n"))
    with pytest.raises(InputError, match="Give a reference"):
        read_joined(saved(COUNTS + "chr1,1,2,3,4\n"))


@given(st.integers(0, 1000), st.integers(1, 90), st.booleans())
def test_written_table_is_read_back_whatever_the_batch_size(tmp_path_factory, seed, n_markers, counts):
    rng = np.random.default_rng(seed)
    markers = pd.DataFrame({"chrom": "chr1", "start": np.arange(n_markers), "end": np.arange(n_markers) + 501})
    depth = rng.integers(0, 9, (4, n_markers))
    table = MarkerTable.from_counts(markers, ["=a", "NA", "Tumour, 1", "01"], rng.binomial(depth, 0.4), depth)
    table = table if counts else MarkerTable(markers, table.names, table.levels)
    path = tmp_path_factory.mktemp("written") / "table.tsv"
    write_marker_table(path, table)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BATCH_CHARACTERS", 1000)
        again = read_marker_table(path)
    assert again.names == table.names
    assert again.markers.equals(markers)
    assert_array_equal(again.levels, table.levels)
    assert_array_equal(again.depth, table.depth)


@pytest.mark.parametrize(
    "text",
    [
        "chr1\t5\t9\n2\t0\t7\n",
        "browser hide all\ntrack name=x\n# note\nchr1\t5\t9\ta\n2\t0\t7\tb\n\n",
        "chr1 5 9\n2  0 7\n",
        "#chrom\tstart\tend\nchr1\t5\t9\n2\t0\t7\n",
        "name,End,Start,Chr\na,9,5,chr1\nb,7,0,2\n",
    ],
)
def test_regions_with_or_without_a_header(saved, text):
    assert read_regions(saved(text)).to_numpy().tolist() == [["chr1", 5, 9], ["2", 0, 7]]


def test_short_first_region_is_not_taken_for_a_title(saved):
    with pytest.raises(InputError, match="line 2: 4 cells"):
        read_regions(saved("chr1\t5\t9\nchr2\t0\t7\tb\nchr3\t0\t7\tc\n"))


@pytest.mark.parametrize(
    "text",
    [
        "CpG_chrm\tCpG_beg\tCpG_end\tmask\tProbe_ID\nchr1\t99\t101\tF\tcg1\nNA\tNA\tNA\tT\tcg2\n",
        "probeID,CpG_end,CpG_beg,CpG_chrm\ncg1,101,99,chr1\n",
        "probe,chrom,start,end\ncg1,chr1,100,101\n",
        "probe,chrom,start,end\ncg1,chr1,100,100\n",
        "chr1\t99\t101\tcg1\n",
    ],
)
def test_manifests_give_bed_coordinates(saved, text):
    assert read_manifest(saved(text)).to_numpy().tolist() == [["cg1", "chr1", 99, 101]]


@pytest.mark.parametrize(
    ("rows", "message"), [("cg1,chr1,1,51\n", "two bases"), ("cg1,chr1,1,3\ncg1,chr2,1,3\n", "second position")]
)
def test_doubtful_manifest_is_refused(saved, rows, message):
    with pytest.raises(InputError, match=message):
        read_manifest(saved("probe,chrom,start,end\n" + rows))


@pytest.mark.parametrize(
    ("name", "keys", "counts"),
    [
        ("celfie/tim_matrix.txt", 3, True),
        ("donors/donors.tsv.gz", 3, True),
        ("donors/dilution_Colo.tsv.gz", 3, True),
        ("plasma/samples.tsv.gz", 3, True),
        ("emeth/samples.tsv", 1, False),
        ("arrays/EpiDISH_LiuDataSub.tsv.gz", 1, False),
        ("reads/atlas.tsv", 3, False),
        ("reads/unfit_blood_atlas.csv", 5, False),
    ],
)
def test_public_tables_hold_what_pandas_reads(data, name, keys, counts):
    values = pd.read_csv(data / name, sep="," if name.endswith("csv") else "\t").iloc[:, keys:].to_numpy().T
    table = read_marker_table(data / name)
    assert_allclose(table.meth if counts else table.levels, values[::2] if counts else values)
    assert_array_equal(table.depth, values[1::2] if counts else None)


def test_public_files_with_their_own_conventions(data):
    assert read_marker_table(data / "reads/unfit_blood_atlas.csv").markers.iloc[0].tolist() == ["chr5", 166193, 166263]
    series = read_marker_table(data / "formats/GSE41169_series_matrix_cut.txt")
    assert (series.names[0], series.levels[0, 0], series.levels[-1, -1]) == ("GSM1009660", 0.4549308, 0.06418935)
    samples, reference = read_joined(data / "celfie/pregnancy.txt")
    assert (samples.levels.shape, reference.names[-1]) == ((15, 1581), "small_intestine")
    manifest = read_manifest(data / "formats/EPIC_B5_400k_probes.tsv.gz")
    assert manifest.iloc[0].tolist() == ["cg07881041", "chr19", 5236004, 5236006]


def test_call_files_and_reads_are_no_marker_tables(data):
    files = [path for path in [*data.glob("formats/*.*"), *data.glob("reads/SRR*")] if "EPIC" not in path.name]
    assert [path.name for path in files if is_marker_table(path)] == ["GSE41169_series_matrix_cut.txt"]
