import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib.genome.overlap import Coverage, pairs_inside

INTERVALS = st.lists(st.builds(lambda at, size: (at, at + size), st.integers(0, 40), st.integers(1, 12)), min_size=1)


@given(INTERVALS, INTERVALS)
def test_count_is_the_number_of_intervals_that_share_a_base(intervals, queries):
    expected = [sum(bool(set(range(*one)) & set(range(*query))) for one in intervals) for query in queries]
    assert Coverage(*np.array(intervals).T).count(*np.array(queries).T).tolist() == expected


@given(INTERVALS, st.integers(0, 5))
def test_merging_fills_only_gaps_up_to_the_limit(intervals, gap):
    bases = sorted({base for one in intervals for base in range(*one)})
    runs = np.split(bases, np.flatnonzero(np.diff(bases) - 1 > gap) + 1)
    assert Coverage(*np.array(intervals).T).merged(gap) == [(run[0], run[-1] + 1) for run in runs]


@given(INTERVALS, st.lists(st.integers(0, 55)))
def test_every_position_pairs_with_each_interval_around_it(intervals, positions):
    expected = [(i, j) for i, one in enumerate(intervals) for j, at in enumerate(positions) if at in range(*one)]
    found = zip(*pairs_inside(*np.array(intervals).T, np.array(positions, int)), strict=True)
    assert sorted(found) == expected
