import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib.atlas.redundancy import redundancy


@given(st.lists(st.tuples(st.sampled_from("12"), st.integers(0, 40), st.integers(1, 20)), min_size=1, max_size=12))
def test_redundancy_is_the_mean_cover_of_a_markers_bases(spans):
    markers = [(chrom, start, start + width) for chrom, start, width in spans]
    expected = [
        sum(c == chrom and s <= base < e for base in range(start, end) for c, s, e in markers) / (end - start)
        for chrom, start, end in markers
    ]
    assert redundancy(pd.DataFrame(markers, columns=["chrom", "start", "end"])).tolist() == pytest.approx(expected)
