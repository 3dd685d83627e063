import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib.errors import InputError
from workflow_lib.io import streams
from workflow_lib.io.columns import read_chunks, read_head

NUMBERS = {"7": 7, "1e+05": 100_000, "0.25": 0.25, "NA": np.nan, "-1": np.nan, "x": np.nan}
ROWS = st.tuples(
    st.sampled_from(["", "\n", " \t\n", "# a note\n", "#chr1\t1\t2\t+\n", "track name=a\n"]),
    st.sampled_from(["chr1", "NA", "hap#1", "track1"]),
    st.sampled_from(list(NUMBERS)),
    st.sampled_from(["\t", " ", "\t\t", '"\t"']),
    st.sampled_from(["\n", "\r\n", "\t\n"]),
)


@given(rows=st.lists(ROWS, min_size=1, max_size=8), chunk_bytes=st.sampled_from([1, 30, 1000]))
def test_values_and_line_numbers_survive_any_spacing(tmp_path_factory, rows, chunk_bytes):
    text, lines = "title\nchr1\t1\t7\t+\n", [2]
    for above, chrom, number, gap, end in rows:
        lines.append((text + above).count("\n") + 1)
        text += above + gap.join([chrom, "1", number, "+"]) + end
    path = tmp_path_factory.mktemp("columns") / "calls"
    path.write_bytes(text.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "CHUNK_BYTES", chunk_bytes)
        chunks = list(read_chunks(read_head(path), contig=0, numbers=[2]))
    values = np.concatenate([chunk.numbers[2] for chunk in chunks])
    np.testing.assert_array_equal(values, [7, *(NUMBERS[row[2]] for row in rows)])
    names = [name for chunk in chunks for name in chunk.words[0].map(bytes.decode)]
    assert names == ["chr1", *(row[1] for row in rows)]
    places = [(chunk, row) for chunk in chunks for row in np.eye(len(chunk.numbers[2]), dtype=bool)]
    for line, (chunk, row) in zip(lines, places, strict=True):
        with pytest.raises(InputError, match=f"line {line}:"):
            chunk.refuse(row, "is wrong")


def test_only_ragged_rows_may_differ_in_width(tmp_path):
    (tmp_path / "a").write_text("chr1\t1\t2\textra\nchr1\t3\t4\nchr1\t5\t6\ta\tb\n")
    (chunk,) = read_chunks(read_head(tmp_path / "a"), contig=0, numbers=[2], ragged=True)
    assert chunk.numbers[2].tolist() == [2, 4, 6]
    with pytest.raises(InputError, match=r"line 2.*3 columns, not 4"):
        list(read_chunks(read_head(tmp_path / "a"), contig=0, numbers=[2]))


def test_reading_calls_loads_neither_numba_nor_pandas(tmp_path):
    (tmp_path / "a").write_text("chr1\t10\t12\t50\t2\t2\n")
    code = """import sys
from workflow_lib.calls.reader import read_call_file
print(len(list(read_call_file(sys.argv[1], genome=None, notes={}))), {"numba", "pandas"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "a"], text=True) == "1 set()\n"
