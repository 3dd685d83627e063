"""The excess over controls, on simulations whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.plasma import TYPES, Plasma
from workflow_lib.errors import InputError
from workflow_lib.estimators.controls import compare_samples
from workflow_lib.estimators.controls_panel import gather, learn_panel

LIVER, LUNG = TYPES.index("liver"), TYPES.index("lung")
RARE = {"background": 0.999, "people": 0}


def learn(plasma, controls, **options):
    return learn_panel(*controls, plasma.atlas, None, range(len(TYPES)), **options)


def pooled(found):
    return gather(found, [np.arange(sum(len(part.p) for part in found))])


def assert_calibrated(found):
    assert (found.p < 0.05).mean() < 0.06
    assert (found.call == 1).any(axis=1).mean() < 0.06
    assert (found.call == -1).any(axis=1).mean() < 0.06
    assert ((found.lower < 0) & (found.upper > 0)).mean() > 0.94
    assert found.unlike.mean() < 0.03


@pytest.mark.parametrize(
    ("controls", "control_depth", "depth", "options"),
    [
        (6, 100, 100, {}),
        (10, None, None, {}),
        (10, 300, 3, {}),
        (10, 20, 2000, {}),
        (12, 100, 100, {"people": 0.05}),
        (10, 30, 30, RARE),
        (10, 30, 3, RARE),
    ],
)
def test_healthy_people_are_seldom_called(controls, control_depth, depth, options):
    cohorts = (Plasma(seed, 30, **options) for seed in range(12))
    assert_calibrated(
        pooled([compare_samples(learn(p, p.draw(controls, control_depth)), *p.draw(30, depth)) for p in cohorts])
    )


def test_heavy_tails_of_markers_and_of_people_raise_no_more_alarms():
    def draw(plasma, n):
        liver = plasma.rng.lognormal(np.log(0.02), 0.5, (n, 1))
        levels = (1 - liver) * plasma.levels(n) + liver * plasma.truth[LIVER]
        noise = 0.02 * plasma.rng.standard_t(2.5, levels.shape) * plasma.rng.lognormal(0, 0.15, (n, 1))
        return np.clip(levels + noise, 0, 1), None

    cohorts = (Plasma(seed, 30) for seed in range(15))
    assert_calibrated(pooled([compare_samples(learn(p, draw(p, 15)), *draw(p, 40)) for p in cohorts]))


@pytest.mark.parametrize("depth", [5, 30])
def test_rare_counts_keep_their_far_tail(depth):
    """A healthy sample has 0.25 or 1.5 stray reads at a type's markers, so a normal tail would be far too light."""
    plasma = Plasma(0, **RARE)
    p = compare_samples(learn(plasma, plasma.draw(60, 30)), *plasma.draw(2000, depth)).p[:, LIVER:]
    assert 0.01 < (p < 0.05).mean() < 0.06 and (p < 0.005).mean() < 0.006 and (p < 0.0005).mean() < 0.001


@pytest.mark.parametrize("depth", [100, None])
@pytest.mark.parametrize("share", [0.05, 0.69])
def test_a_rise_has_its_size_and_is_no_other_change(depth, share):
    plasma = Plasma(1)
    found = compare_samples(learn(plasma, plasma.draw(20, depth)), *plasma.draw(100, depth, liver=share))
    assert (found.call[:, LIVER] == 1).all() and found.unlike.mean() < 0.03
    assert found.excess[:, LIVER].mean() == pytest.approx(share, rel=0.02, abs=0.003)
    assert ((found.lower[:, LIVER] < share) & (share < found.upper[:, LIVER])).mean() >= 0.95
    assert np.delete(found.call, LIVER, axis=1).any(axis=1).mean() < 0.1


def test_a_small_rise_is_seen_beside_a_large_one():
    plasma = Plasma(2)
    found = compare_samples(learn(plasma, plasma.draw(20)), *plasma.draw(20, liver=0.4, lung=0.06))
    assert (found.call[:, [LIVER, LUNG]] == 1).all()
    assert found.excess[:, [LIVER, LUNG]].mean(axis=0) == pytest.approx([0.4, 0.06], abs=0.01)


def test_a_lost_type_is_lowered():
    plasma = Plasma(3)
    levels = np.tile([0.8, 0, 0.2, 0, 0, 0, 0] @ plasma.truth, (20, 1))
    found = compare_samples(learn(plasma, plasma.draw(100)), *plasma.read(levels))
    # Without its lymphocytes, which are a quarter, a sample is 4/3 of the controls less 1/3 of pure lymphocytes.
    assert found.excess[:, 1].mean() == pytest.approx(-1 / 3, abs=0.04)
    assert (found.call[:, 1] == -1).all() and (found.call == 1).any(axis=1).mean() <= 0.1


@pytest.mark.parametrize(("depth", "options"), [(10, {}), (300, {}), (30, RARE)])
def test_the_detection_limit_is_detected_and_a_quarter_of_it_is_not(depth, options):
    plasma = Plasma(4, **options)
    panel = learn(plasma, plasma.draw(30))
    limit = np.median(compare_samples(panel, *plasma.draw(10, depth)).detection_limit[:, LIVER])
    called = [
        compare_samples(panel, *plasma.draw(100, depth, liver=s)).call[:, LIVER].mean() for s in (limit, limit / 4)
    ]
    assert called[0] >= 0.93 and called[1] < 0.5


@pytest.mark.parametrize("unconverted", [0.03, 0.1])
def test_poor_conversion_is_not_taken_for_a_type_that_is_methylated_where_blood_is_not(unconverted):
    plasma = Plasma(8, background=0.98)
    for levels in (plasma.atlas, plasma.truth):
        levels[:, 150:200] = 1 - levels[:, 150:200]  # the liver's markers
        levels[:, 200:210] = 0.02
    panel = learn(plasma, plasma.draw(30, 300))
    found = compare_samples(panel, *plasma.read(unconverted + (1 - unconverted) * plasma.levels(30), 300))
    assert found.shifted.mean() > 0.9


def test_a_tumour_is_called_where_its_markers_are_the_only_low_ones():
    """As in a panel of promoters, where nothing could tell poor conversion from it."""
    plasma = Plasma(8, background=0.98)
    for levels in (plasma.atlas, plasma.truth):
        levels[:, 150:200] = 1 - levels[:, 150:200]
    found = compare_samples(learn(plasma, plasma.draw(30, 300)), *plasma.draw(30, 300, liver=0.05))
    assert (found.call[:, LIVER] == 1).mean() > 0.9 and not found.unconverted.any()


def test_sick_controls_do_not_hide_each_other_or_blunt_the_test():
    plasma = Plasma(5)
    healthy, sick, patients = plasma.draw(14), plasma.draw(2, liver=0.1), plasma.draw(5, liver=0.04)
    panel = learn(plasma, [np.vstack(both) for both in zip(sick, healthy, strict=True)])
    assert np.flatnonzero(panel.suspect).tolist() == [0, 1]
    assert np.array_equal(compare_samples(panel, *patients).p, compare_samples(learn(plasma, healthy), *patients).p)


def test_a_control_is_compared_with_the_others():
    plasma = Plasma(6)
    controls = plasma.draw(8)
    own = compare_samples(learn(plasma, controls), *controls, control=np.arange(8)).excess[:, LIVER]
    apart = [
        compare_samples(learn(plasma, [np.delete(a, n, 0) for a in controls]), *(a[n] for a in controls)).excess[
            0, LIVER
        ]
        for n in range(8)
    ]
    assert own == pytest.approx(apart, abs=0.001)


def test_markers_that_share_their_reads_count_once():
    plasma = Plasma(7)
    controls, patients = plasma.draw(20), plasma.draw(5)
    once = compare_samples(learn(plasma, controls), *patients)
    panel = learn_panel(*(a.repeat(3, 1) for a in controls), plasma.atlas.repeat(3, 1), None, range(7), redundancy=3)
    thrice = compare_samples(panel, *(a.repeat(3, 1) for a in patients))
    assert thrice.detection_limit[:, LIVER] == pytest.approx(once.detection_limit[:, LIVER], rel=0.1)


@given(st.integers(0, 999), st.integers(6, 9), st.sampled_from([0.3, 5, 1e5, None]), st.floats(0, 0.6), st.booleans())
def test_any_data_gives_a_coherent_answer_whatever_the_other_samples(seed, controls, depth, missing, alike):
    plasma = Plasma(seed, 8)
    levels = np.vstack([plasma.levels(controls), plasma.levels(2, lung=0.5), plasma.rng.integers(0, 2, (1, 48))])
    levels, reads = plasma.read(levels, depth)
    levels[plasma.rng.random(levels.shape) < missing] = np.nan
    rows = np.zeros(controls, int) if alike else np.arange(controls)

    def part(index):
        return levels[index], None if reads is None else reads[index]

    panel = learn(plasma, part(rows), groups=[[1, 1, 1, 0, 0, 0, 0], [1] * 7])
    found, alone = compare_samples(panel, *part(np.s_[-3:])), compare_samples(panel, *part([-2]))
    assert (found.lower <= found.excess).all() and (found.excess <= found.upper).all()
    assert ((found.p >= 0) & (found.p <= 1)).all() and (found.detection_limit > 0).all()
    assert (found.p[found.call == 1] < 0.05).all()
    assert alone.excess[0] == pytest.approx(found.excess[1], abs=1e-7) and (alone.call == found.call[1]).all()


def test_five_controls_are_too_few():
    with pytest.raises(InputError, match="5 controls, but the comparison needs at least 6"):
        learn(Plasma(), Plasma().draw(5))
