"""Caggiano et al. 2021."""

from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import norm, truncnorm, ttest_ind

from benchmarks.harness import DATA
from benchmarks.papers.common import Rows, as_levels, correlation, fit, rmse, sequence
from workflow_lib.atlas.marker_tables import read_joined, read_marker_table
from workflow_lib.atlas.selection import MarkerSettings, select_from_table
from workflow_lib.estimators.celfie import fit_celfie
from workflow_lib.tables import Atlas, Floats, MarkerTable

COMPARED = ("celfie", "nnls", "ls", "projection")


def with_first(rng: np.random.Generator, first: Floats, n_types: int = 10) -> Floats:
    """Proportions whose first columns are given, and whose others are uniform draws that fill the rest."""
    rest = rng.random((len(first), n_types - first.shape[1]))
    return np.hstack([first, rest / rest.sum(axis=1, keepdims=True) * (1 - first.sum(axis=1, keepdims=True))])


def around(rng: np.random.Generator, means: list[float], n_samples: int) -> Floats:
    mean = np.array(means)
    return truncnorm.rvs(-mean / 0.1, (0.5 - mean) / 0.1, mean, 0.1, (n_samples, len(means)), random_state=rng)


def simulate(rng: np.random.Generator, truth: Floats, levels: Floats, depth: float, hidden: int = 0) -> tuple:
    """The samples' reads, and the levels and depth of a reference without the first `hidden` types."""
    reference = sequence(rng, levels[hidden:], depth)
    return sequence(rng, truth @ levels, depth), as_levels(reference), reference[1]


def figure_1(rng: np.random.Generator, replicates: int) -> Rows:
    """CelFiE, Figure 1: 25 types, 6,000 CpGs, depth 10."""
    truth = np.arange(1, 26)[None] / 325
    for _ in range(replicates):
        data = simulate(rng, truth, rng.random((25, 6000)), 10)
        for method in COMPARED:
            proportions = fit(method, *data).proportions
            yield "r", "25 types", method, correlation(proportions, truth)
            if method in ("celfie", "nnls"):
                yield from (("estimate", f"{t:.3f}", method, p) for t, p in zip(truth[0], proportions[0], strict=True))


def figure_2(rng: np.random.Generator, replicates: int) -> Rows:
    """CelFiE, Figure 2: one type from 0 to 100% by number of CpGs, and its learned levels by depth."""
    for n_markers, share, _ in product((100, 1000, 10_000), (0, 0.1, 0.25, 0.5, 0.75, 1), range(replicates)):
        truth = with_first(rng, np.array([[share]]))
        result = fit("celfie", *simulate(rng, truth, rng.random((10, n_markers)), 10))
        yield "estimate", f"{share:.0%}", f"{n_markers} CpGs", result.proportions[0, 0]
        yield "r of proportions", f"{n_markers} CpGs", "celfie", correlation(result.proportions, truth)
    for depth, _ in product((1, 5, 10, 100), range(replicates)):
        levels = rng.random((10, 1000))
        result = fit("celfie", *simulate(rng, with_first(rng, rng.random((1, 1))), levels, depth))
        yield "r of levels", f"depth {depth}", "celfie", correlation(result.levels[0], levels[0])


def figure_3(rng: np.random.Generator, replicates: int) -> Rows:
    """CelFiE, Figure 3: a rare type in five cases and not in five controls. 'Run on' is 5,000 iterations."""
    for share, depth, _ in product((0.001, 0.005, 0.01, 0.05), (5, 10, 100, 1000), range(replicates)):
        truth = with_first(rng, np.repeat([[share], [0.0]], 5, axis=0))
        samples, *reference = simulate(rng, truth, rng.random((10, 1000)), depth)
        for suffix, limits in {"": {}, ", run on": {"max_iterations": 5000, "tolerance": 0}}.items():
            result = fit_celfie(*samples, *reference, unknowns=0, restarts=1, **limits)
            cases, controls = np.split(result.proportions[:, 0], 2)
            keys = f"depth {depth}", f"{share:.1%}{suffix}"
            yield "cases", *keys, cases.mean()
            yield "controls", *keys, controls.mean()
            yield "share of studies with p < 0.05", *keys, float(ttest_ind(cases, controls).pvalue < 0.05)


def figure_4(rng: np.random.Generator, replicates: int) -> Rows:
    """CelFiE, Figure 4: one or two unknown types, by number of people."""
    for means, people, _ in product(([0.2], [0.2, 0.1]), (10, 50, 100, 500, 1000), range(max(1, replicates // 2))):
        hidden, levels = len(means), rng.random((10, 1000))
        truth = with_first(rng, around(rng, means, people))
        result = fit("celfie", *simulate(rng, truth, levels, 10, hidden), unknowns=hidden)
        likeness = np.corrcoef(levels[:hidden], result.levels[-hidden:])[:hidden, hidden:]
        for true, learned in zip(*linear_sum_assignment(likeness, maximize=True), strict=True):
            keys = f"{people} people", f"unknown {true + 1} of {hidden}"
            yield "MSE", *keys, rmse(result.proportions[:, learned - hidden], truth[:, true]) ** 2
            yield "r of levels", *keys, likeness[true, learned]


def correlated_types(rng: np.random.Generator, replicates: int) -> Rows:
    """CelFiE, Figure S2: two types with correlated levels, depth 100."""
    for r, _ in product((0, 0.5, 0.9, 0.99, 1), range(replicates)):
        scores = rng.standard_normal((10, 1000))
        scores[1] = r * scores[0] + np.sqrt(1 - r**2) * scores[1]
        truth = with_first(rng, np.array([[0.3, 0.1]]))
        error = (fit("celfie", *simulate(rng, truth, norm.cdf(scores), 100)).proportions - truth)[0, :2]
        yield "absolute error", f"r = {r}", "each", np.abs(error).mean()
        yield "absolute error", f"r = {r}", "their sum", abs(error.sum())


def missing_type(rng: np.random.Generator, replicates: int) -> Rows:
    """CelFiE, Figures S4 and S5: how much a missing type inflates the others. 100 people, depth 100."""
    for mean, _ in product((0.2, 0.1), range(replicates)):
        truth = with_first(rng, around(rng, [mean], 100))
        data = simulate(rng, truth, rng.random((10, 1000)), 100, hidden=1)
        results = {method: fit(method, *data) for method in COMPARED}
        for name, result in (results | {"celfie, one unknown": fit("celfie", *data, unknowns=1)}).items():
            # The median, since a few true proportions near zero would decide a mean of ratios.
            excess = np.median(result.proportions[:, :9] / truth[:, 1:]) - 1
            yield "relative excess", f"{mean:.0%} missing", name, excess


def site_choice(rng: np.random.Generator, replicates: int) -> Rows:
    """CelFiE, Figures S8 and S9: TIMs against random sites, single or summed over 250 bases each way.

    The ten deepest tissues of the authors' 10,000 CpGs have no replicates, so half of each one's reads make the
    reference and the other half the levels that are mixed.
    """
    table = read_marker_table(DATA / "celfie/tim_input.txt.gz")
    table = table.take_names(np.array(table.names)[np.argsort(-np.median(table.depth, axis=1))[:10]].tolist())
    position = table.markers["start"].to_numpy()
    counts = np.rint([table.meth, table.depth - table.meth]).astype(int).clip(0)
    for _ in range(replicates):
        half = rng.binomial(counts, 0.5)
        rest = counts - half
        reference = MarkerTable.from_counts(table.markers, table.names, half[0], half.sum(axis=0))
        chosen, _ = select_from_table(Atlas(reference, table.names), MarkerSettings(per_type=20, min_depth=8))
        tims = chosen.replicates.markers["start"].to_numpy()
        deep = (np.median(reference.depth, axis=0) >= 8) & (reference.depth > 0).all(axis=0)
        truth = with_first(rng, around(rng, [0.2, 0.1], 100))
        samples = sequence(rng, truth @ ((rest[0] + 0.5) / (rest.sum(axis=0) + 1)), 10)
        sites = {"TIMs": tims, "random sites": rng.choice(position[deep], len(tims), replace=False)}
        for (name, centres), (setting, reach) in product(sites.items(), {"single": 0, "summed": 250}.items()):
            member = (np.abs(position[:, None] - centres) <= reach).astype(float)
            summed = reference.meth @ member, reference.depth @ member
            result = fit("celfie", (samples[0] @ member, samples[1] @ member), as_levels(summed), summed[1])
            yield "r", setting, name, correlation(result.proportions, truth)


def pregnancy(rng: np.random.Generator, _: int) -> Rows:
    """CelFiE, Figure 7: plasma of seven pregnant and eight other women."""
    samples, reference = read_joined(DATA / "celfie/pregnancy.txt")
    reads = samples.meth, samples.depth
    results = {
        "celfie": fit_celfie(*reads, reference.levels, reference.depth, seed=int(rng.integers(1000))),
        "celfie, no unknown": fit_celfie(*reads, reference.levels, reference.depth, unknowns=0),
    } | {method: fit(method, reads, reference.levels) for method in COMPARED[1:]}
    for method, result in results.items():
        for name, proportions in zip(samples.names, result.proportions, strict=True):
            shares = dict(zip((*reference.names, "unknown"), proportions, strict=False))
            group = "pregnant" if name.startswith("preg") else "not pregnant"
            yield from ((kind, group, method, shares[kind]) for kind in ("placenta", "unknown") if kind in shares)
            yield "erythroblast", "all", method, shares["erythroblast"]


EXPERIMENTS = (figure_1, figure_2, figure_3, figure_4, correlated_types, missing_type, site_choice, pregnancy)
