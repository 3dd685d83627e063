import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, nnls

from tests.estimators.tissues import donor, markers, rmse, sequence
from workflow_lib.atlas.marker_tables import read_joined
from workflow_lib.errors import InputError
from workflow_lib.estimators.adaptive import fit_adaptive

FIELDS = ("proportions", "lower", "upper", "detection_limits")


@pytest.mark.parametrize(("depth", "width"), [(30, 7), (1000, 5)])
def test_an_exact_atlas_does_as_well_as_the_binomial_likelihood(depth, width):
    rng = np.random.default_rng(1)
    atlas, truth = markers(rng), rng.dirichlet(np.full(5, 2), 30)
    levels, reads = sequence(rng, truth @ atlas, depth)

    def most_likely(y, n):
        def cost(p):
            return -(n * (y * np.log(p @ atlas) + (1 - y) * np.log(1 - p @ atlas))).sum() / n.sum()

        total = {"type": "eq", "fun": lambda p: p.sum() - 1}
        return minimize(cost, np.full(5, 0.2), bounds=[(0, 1)] * 5, constraints=total, tol=1e-13).x

    best = rmse(np.array([most_likely(*sample) for sample in zip(levels, reads, strict=True)]), truth)
    fit = fit_adaptive(levels, reads, atlas, None, range(5), unknown=False)
    assert rmse(fit.proportions, truth) < 1.05 * best
    assert np.mean((fit.lower <= truth) & (truth <= fit.upper)) > 0.9
    # A shallow sample cannot quite rule out that its donor differs.
    assert np.mean(fit.upper - fit.lower) < width * best


@pytest.mark.parametrize("replicates", [1, 3])
def test_new_donors_are_fitted_better_than_by_nnls_and_lie_in_the_intervals(replicates):
    rng, ours, theirs, inside = np.random.default_rng(2), [], [], []
    for _ in range(12):
        base, truth = markers(rng), rng.dirichlet(np.ones(5), 4)
        reference = np.array([donor(rng, base) for _ in range(replicates)])
        levels, reads = sequence(rng, truth @ donor(rng, base), 100)
        fit = fit_adaptive(levels, reads, np.vstack(reference), None, np.tile(range(5), replicates), unknown=False)
        plain = np.array([nnls(reference.mean(axis=0).T, y)[0] for y in levels])
        ours.append(fit.proportions - truth)
        theirs.append(plain / plain.sum(axis=1, keepdims=True) - truth)
        inside.append((fit.lower <= truth) & (truth <= fit.upper))
    assert rmse(np.array(ours), 0) < rmse(np.array(theirs), 0)
    assert np.mean(inside) > 0.9


def test_a_type_that_the_atlas_lacks_goes_to_the_unknown():
    rng = np.random.default_rng(3)
    atlas = markers(rng, 6)
    levels, reads = sequence(rng, np.array([[0.3, 0.2, 0.1, 0.1, 0, 0.3], [0.4, 0.3, 0.2, 0.1, 0, 0]]) @ atlas, 200)
    fit = fit_adaptive(levels, reads, atlas[:5], None, range(5))
    assert fit.proportions[0] == pytest.approx([0.3, 0.2, 0.1, 0.1, 0, 0.3], abs=0.08)
    assert fit.proportions[1, -1] < 0.02


def test_a_type_at_its_detection_limit_is_detected_and_an_absent_one_is_not():
    rng = np.random.default_rng(4)
    atlas = markers(rng)

    def fit(share):
        truth = np.tile([*np.full(4, (1 - share) / 4), share], (100, 1))
        return fit_adaptive(*sequence(rng, truth @ atlas, 100), atlas, None, range(5), unknown=False)

    blank = fit(0)
    limit = np.median(blank.detection_limits[:, 4])
    assert np.mean(blank.lower[:, 4] > 0) <= 0.05
    assert np.mean(fit(limit).lower[:, 4] > 0) >= 0.85
    assert np.mean(fit(limit / 3).lower[:, 4] > 0) < 0.5


def test_identical_types_are_uncertain_but_their_group_is_not():
    rng = np.random.default_rng(5)
    atlas = markers(rng, 4)[[0, 0, 1, 2, 3]]
    sample = sequence(rng, np.tile([0.5, 0, 0.2, 0.2, 0.1], (30, 1)) @ atlas, 300)
    fit = fit_adaptive(*sample, atlas, None, range(5), groups=[[1, 1, 0, 0, 0]])
    assert fit.proportions[0, 0] == pytest.approx(fit.proportions[0, 1], abs=1e-3)
    assert fit.upper[0, 0] - fit.lower[0, 0] > 0.45
    assert np.mean((fit.group_lower < 0.5) & (fit.group_upper > 0.5)) > 0.85
    assert np.median(fit.group_upper - fit.group_lower) < 0.05


def test_levels_without_noise_are_recovered():
    atlas, truth = markers(np.random.default_rng(6)), np.array([[0.5, 0.3, 0.19, 0.01, 0], [0, 0, 1, 0, 0]])
    fit = fit_adaptive(truth @ atlas, None, atlas, None, range(5))
    assert fit.proportions[:, :5] == pytest.approx(truth, abs=0.002)


@given(
    seed=st.integers(0, 10_000),
    n_types=st.sampled_from([2, 3, 8, 45]),
    n_markers=st.sampled_from([1, 2, 20, 150]),
    replicates=st.integers(1, 3),
    depth=st.sampled_from([None, 1, 30, 1e6]),
    ref_depth=st.sampled_from([None, 3, 1e6]),
    extreme=st.booleans(),
    unknown=st.booleans(),
)
def test_any_input_gives_proportions_that_depend_only_on_the_sample(
    seed, n_types, n_markers, replicates, depth, ref_depth, extreme, unknown
):
    rng = np.random.default_rng(seed)
    index = np.tile(range(n_types), replicates)

    def table(rows, depth):
        levels = rng.random((rows, n_markers)).round(0 if extreme else 3)
        levels[:, 1:][rng.random((rows, n_markers - 1)) < 0.2] = np.nan
        return levels, None if depth is None else 1 + rng.poisson(depth - 1, levels.shape)

    def columns(pair, index):
        return [None if values is None else values[index] for values in pair]

    samples, reference = table(3, depth), table(len(index), ref_depth)
    fit = fit_adaptive(*samples, *reference, index, unknown=unknown)
    assert fit.proportions.sum(axis=1) == pytest.approx(1)
    assert ((fit.lower >= 0) & (fit.lower <= fit.proportions) & (fit.proportions <= fit.upper) & (fit.upper <= 1)).all()
    assert ((fit.detection_limits > 0) & (fit.detection_limits <= 1)).all()

    alone = fit_adaptive(*columns(samples, [1]), *reference, index, unknown=unknown)
    order = np.s_[:, rng.permutation(n_markers)]
    shuffled = fit_adaptive(*columns(samples, order), *columns(reference, order), index, unknown=unknown)
    for field in FIELDS:
        assert getattr(alone, field)[0] == pytest.approx(getattr(fit, field)[1], abs=1e-4)
        assert getattr(shuffled, field) == pytest.approx(getattr(fit, field), abs=1e-4)


def test_an_uncovered_sample_is_empty_and_leaves_the_others_alone():
    rng = np.random.default_rng(7)
    atlas = markers(rng)
    levels, reads = sequence(rng, np.full((2, 5), 0.2) @ atlas, 100)
    reads[0] = 0
    fit = fit_adaptive(levels, reads, atlas, None, range(5), unknown=False)
    assert np.isnan(fit.proportions[0]).all()
    assert fit.proportions[1] == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("levels", "reference", "index", "message"),
    [
        ([[50, 80]], [[0, 1], [1, 0]], [0, 1], "percentages"),
        ([[0.5, 0.5, 0.5]], [[0, 1], [1, 0]], [0, 1], "same markers"),
        ([[0.5, 0.5]], [[0, 1], [1, 0]], [0, 0], "one cell type"),
        ([[0.5, 0.5]], [[0, 1], [np.nan, np.nan]], [0, 1], "Cell type 2"),
    ],
)
def test_bad_input_is_refused(levels, reference, index, message):
    with pytest.raises(InputError, match=message):
        fit_adaptive(levels, None, reference, None, index)


def test_placenta_marks_the_pregnant_women(data):
    women, tissues = read_joined(data / "celfie/pregnancy.txt")
    fit = fit_adaptive(women.levels, women.depth, tissues.levels, tissues.depth, range(len(tissues.names)))
    found = fit.proportions[:, tissues.names.index("placenta")] >= 0.03
    assert list(found) == [name.startswith("preg") for name in women.names]


def test_repeating_a_marker_adds_no_certainty():
    rng = np.random.default_rng(0)
    reference, depth = rng.random((3, 60)), np.full((1, 60), 30.0)
    levels = rng.binomial(30, [0.2, 0.3, 0.5] @ reference)[None] / 30
    once = fit_adaptive(levels, depth, reference, None, range(3), unknown=False)
    levels, depth, reference = (values.repeat(5, axis=1) for values in (levels, depth, reference))
    repeated = fit_adaptive(levels, depth, reference, None, range(3), unknown=False, redundancy=5)
    assert repeated.upper - repeated.lower == pytest.approx(once.upper - once.lower, rel=0.05)


@pytest.mark.parametrize("noise", [0, 0.03])
def test_the_unknown_takes_nothing_from_a_mixture_of_two_types(noise):
    rng = np.random.default_rng(0)
    atlas = np.where(np.arange(120) % 2 == [[0], [1]], 0.15, 0.85) + rng.normal(0, noise, (2, 120))
    truth, depth = np.array([[0.25, 0.75], [0.5, 0.5], [1, 0]]), np.full((3, 120), 1000)
    fit = fit_adaptive(rng.binomial(depth, truth @ atlas) / depth, depth, atlas, None, [0, 1])
    assert fit.proportions == pytest.approx(np.pad(truth, ((0, 0), (0, 1))), abs=0.01)
    assert (fit.upper - fit.lower).max() < 0.2
