import bz2
import gzip
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib.errors import InputError
from workflow_lib.fastq import lanes
from workflow_lib.fastq.blocks import LaneReader
from workflow_lib.fastq.inspection import inspect_fastq, is_fastq
from workflow_lib.fastq.kits import KITS, Kit, check_kit
from workflow_lib.fastq.lanes import Subsample, split_lane
from workflow_lib.fastq.parts import part_files
from workflow_lib.io.streams import open_bytes


def record(name, bases=b"ATTG"):
    return b"@%b\n%b\n+\n%b\n" % (name, bases, b"I" * len(bases))


def save(folder, *texts):
    files = [folder / f"{mate}.fq" for mate in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_bytes(text)
    return files


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), min_size=1, max_size=40), st.integers(160, 700))
def test_blocks_hold_every_record_wherever_they_are_cut(tmp_path_factory, lengths, block_bytes):
    texts = [b"".join(record(b"r%d x" % i, b"A" * pair[mate]) for i, pair in enumerate(lengths)) for mate in (0, 1)]
    with patch("workflow_lib.fastq.blocks.BLOCK_BYTES", block_bytes):
        blocks = list(reader := LaneReader(save(tmp_path_factory.mktemp("cut"), *texts), threads=2))
    assert [b"".join(pair[mate].records(slice(None)) for pair in blocks) for mate in (0, 1)] == texts
    assert reader.verbatim


@given(st.lists(st.sampled_from([b"@", b"+", b"\n", b"\r", b"A", b" ", b"\xff", b"@r\nA\n+\nI\n"])).map(b"".join))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        info = inspect_fastq(*save(tmp_path_factory.mktemp("fuzz"), text), None, Kit())
    except InputError as error:
        assert "0.fq" in str(error)
    else:
        assert info.read_length < len(text)


@pytest.mark.parametrize(
    "habit",
    [
        gzip.compress,
        bz2.compress,
        lambda text: gzip.compress(text.replace(b"\n", b"\r\n")),
        lambda text: gzip.compress(text.rstrip()),
        lambda text: gzip.compress(text + b"\n\n"),
        lambda text: gzip.compress(text[:100]) + gzip.compress(text[100:]),
        lambda text: gzip.compress(text.replace(b"\n@", b"\n\n@")),
    ],
)
@pytest.mark.parametrize("chunks", [1, 3, 12])
def test_chunks_hold_the_clean_lane_in_order(tmp_path, habit, chunks):
    texts = [b"".join(record(b"r%d" % i, bases) for i in range(10)) for bases in (b"ATTG", b"CAAT")]
    metrics = split_lane(save(tmp_path, *map(habit, texts)), Kit(), chunks, tmp_path / "parts")
    parts = zip(*(part_files(tmp_path / "parts", str(chunk), True) for chunk in range(chunks)), strict=True)
    assert [b"".join(gzip.decompress(file.read_bytes()) for file in mate) for mate in parts] == texts
    assert (metrics["reads"], metrics["mean_quality"]) == (10, 40)


def test_a_large_lane_is_read_once_into_even_chunks_whatever_the_threads(tmp_path):
    rng = np.random.default_rng(0)
    reads = rng.choice(np.frombuffer(b"AGT", np.uint8), (60_000, 150))
    text = b"".join(record(b"r%d" % row, read.tobytes()) for row, read in enumerate(reads))
    files = save(tmp_path, gzip.compress(text, 1) * 5)
    sizes = []
    for threads in (1, 3):
        with patch("workflow_lib.fastq.blocks.open_bytes", wraps=open_bytes) as opened:
            split_lane(files, Kit(), 3, folder := tmp_path / str(threads), threads)
        assert opened.call_count == 2  # the other only looks at the first reads
        parts = (part_files(folder, str(chunk), False)[0] for chunk in range(3))
        sizes.append([gzip.decompress(part.read_bytes()).count(b"@") for part in parts])
    assert sizes[0] == sizes[1] == pytest.approx([100_000] * 3, rel=0.2)


@pytest.mark.parametrize(("second", "written"), [(b"r/2", b"r/2"), (b"r.2", b"r.1")])
def test_numbered_mates_pair(tmp_path, second, written):
    files = save(tmp_path, gzip.compress(record(second[:-1] + b"1")), gzip.compress(record(second, b"CAAT")))
    split_lane(files, Kit(), 1, tmp_path / "parts")
    assert gzip.decompress((tmp_path / "parts/parts_0_2.fq.gz").read_bytes()) == record(written, b"CAAT")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([record(b"a") + record(b"b")[:-3]], "truncated in read 2"),
        ([gzip.compress(record(b"a") * 99)[:-9]], "truncated or damaged"),
        ([b"@a\nAC\nGT\n+\nII\nII\n"], "read 1 is not four lines"),
        ([b"@a\nACG\n+\nII\n" + record(b"b")], "different number of bases"),
        ([record(b"a", b"A" * 1001)], "over 1000 bases"),
        ([gzip.compress(b"")], "no reads"),
        ([record(b"a") + record(b"b"), record(b"a", b"C")], "1.fq ends after 1 reads"),
        ([record(b"a") + record(b"b"), record(b"a", b"C") + record(b"c")], "read 2 is 'b' in .* but 'c'"),
        ([record(b"a"), record(b"a")], "the same reads"),
        ([record(b"a/1") + record(b"a/2")], "both mates in turn"),
        ([b"@a\nACG\n+\nBfh\n"], r"Phred\+64"),
    ],
)
def test_faults_are_named_and_leave_nothing(tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        split_lane(save(tmp_path, *texts), Kit(), 1, tmp_path / "parts")
    assert not (tmp_path / "parts").exists()


def test_sam_is_not_taken_for_fastq(tmp_path):
    files = save(tmp_path, gzip.compress(record(b"a")), b"@HD\tVN:1.6\n", b"chr1\t1\t2\n")
    assert [is_fastq(file) for file in files] == [True, False, False]


@pytest.mark.parametrize("direction", ["directional", "pbat", "non_directional"])
def test_direction_is_checked_against_the_kit(fragments, lane, direction):
    files = lane(fragments(400, level=1, mean_length=90), direction=direction)
    assert inspect_fastq(*files, Kit(direction=direction)).direction == direction
    with pytest.raises(InputError, match=f"choose a {direction} kit"):
        inspect_fastq(*files, Kit(direction="pbat" if direction == "directional" else "directional"))


def test_conversion_is_checked_against_the_kit(fragments, lane):
    plain, converted = lane(fragments(400, conversion=0), "plain"), lane(fragments(400))
    assert inspect_fastq(*plain, KITS["taps"]).direction is None
    for files, kit, message in ((plain, "standard", "not converted"), (converted, "taps", "no TAPS")):
        with pytest.raises(InputError, match=message):
            inspect_fastq(*files, KITS[kit])


def test_the_adapter_is_recognised(tmp_path):
    text = b"".join(record(b"r%d" % i, b"ATTGATTGCTGTCTCTTATACA") for i in range(9))
    assert inspect_fastq(*save(tmp_path, text), None, Kit()).adapter == "nextera"


@pytest.mark.parametrize(("kit", "protocol"), [("pbat", "fast"), ("zymo-pico", "fast"), ("taps", "bismark")])
def test_a_kit_that_the_protocol_cannot_align_points_to_the_other(kit, protocol):
    other = "fast" if protocol == "bismark" else "bismark"
    check_kit(KITS[kit], other)
    with pytest.raises(InputError, match=f"protocol: {other}"):
        check_kit(KITS[kit], protocol)


@pytest.mark.parametrize("block_bytes", [200, 9000])
def test_the_subsample_spans_the_lane(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr("workflow_lib.fastq.blocks.BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(lanes, "SUBSAMPLE_READS", 10)
    subsample = Subsample()
    for blocks in LaneReader(save(tmp_path, b"".join(record(b"%d" % i) for i in range(1217)))):
        subsample.add(blocks)
    assert [int(text.split()[0][1:]) for text in subsample.mates()[0]] == [*range(0, 1025, 128), 1216]
