"""The lowest share of a rare cell type that each method detects on simulated fragments, and UXM against its authors'.

The simulation is not the estimator's model: CpGs have levels of their own, and follow a Markov chain along a fragment.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from workflow_lib.atlas.uxm_atlas import read_uxm_atlas
from workflow_lib.calls.fragments import Fragments
from workflow_lib.estimators.adaptive import fit_adaptive
from workflow_lib.estimators.fragment import fit_fragments, learn_patterns
from workflow_lib.estimators.uxm import build_uxm_atlas, count_classes, fit_uxm
from workflow_lib.tables import Atlas, MarkerTable

TYPES, PER_TYPE, CPGS = 8, 25, 12
MARKERS = TYPES * PER_TYPE
BACKGROUND = np.array([0.55, 0.25, 0.1, 0.05, 0.03, 0.02, 0.0, 0.0])  # the last type is the rare one
SHARES = [0.0, 0.003, 0.005, 0.007, 0.01, 0.014, 0.02, 0.028, 0.04, 0.056]


@dataclass(frozen=True)
class Biology:
    persistence: tuple[float, float]  # the range, over markers, of the chance that a CpG copies its neighbour
    donor_sd: float  # of a marker's level, in logits


SCENARIOS = {
    "independent CpGs": Biology((0.0, 0.0), 0.0),
    "correlated CpGs": Biology((0.0, 0.6), 0.0),
    "correlated CpGs, donors differ": Biology((0.0, 0.6), 0.4),
    "nearly whole molecules": Biology((0.9, 1.0), 0.4),
}


def draw(logits, persistence, donor_sd, proportions, per_marker, rng):
    """One donor's fragments, each covering a run of its marker's CpGs, with 0.5% conversion errors each way."""
    levels = expit(logits + rng.normal(0, donor_sd, (TYPES, MARKERS, 1)))
    marker = rng.integers(MARKERS, size=per_marker * MARKERS)
    origin = rng.choice(TYPES, len(marker), p=proportions)
    state = rng.random((len(marker), CPGS)) < levels[origin, marker]
    copies = rng.random(state.shape) < persistence[marker, None]
    for cpg in range(1, CPGS):
        state[:, cpg] = np.where(copies[:, cpg], state[:, cpg - 1], state[:, cpg])
    state ^= rng.random(state.shape) < 0.005
    length = rng.integers(3, 10, len(marker))
    offset = np.arange(CPGS) - rng.integers(1 - length, CPGS)[:, None]
    called = (offset >= 0) & (offset < length[:, None])
    return Fragments.tally(marker, called.sum(axis=1), (state & called).sum(axis=1))


def sums(fragments):
    return [
        np.bincount(fragments.marker, fragments.count * n, MARKERS) for n in (fragments.methylated, fragments.called)
    ]


def one_cpg_each(fragments):
    """The same calls without their grouping, for which the fragment model is CelFiE's with a fixed atlas."""
    meth, depth = sums(fragments)
    return Fragments.tally(np.tile(np.arange(MARKERS), 2), 1, np.repeat([1, 0], MARKERS), np.r_[meth, depth - meth])


def estimates(biology, repeats, per_marker, rng):
    """By method, the rare type's estimates, (len(SHARES), repeats)."""
    own = np.arange(MARKERS) // PER_TYPE == np.arange(TYPES)[:, None]
    logits = logit(np.where(own, rng.uniform(0.05, 0.25, own.shape), rng.uniform(0.85, 0.95, own.shape)))
    logits = logits[..., None] + rng.normal(0, 0.4, (1, MARKERS, CPGS))
    nature = logits, rng.uniform(*biology.persistence, MARKERS), biology.donor_sd
    labels = tuple(f"type{number}" for number in range(TYPES)) * 3
    references = [draw(*nature, np.eye(TYPES)[number % TYPES], per_marker, rng) for number in range(len(labels))]
    markers = pd.DataFrame({"chrom": "chr1", "start": 1000 * np.arange(MARKERS)}).eval("end = start + 300")
    table = MarkerTable.from_counts(markers, labels, *np.stack([sums(part) for part in references], axis=1))
    atlas, uxm = Atlas(table, labels), build_uxm_atlas(markers, references, labels)
    patterns = learn_patterns(references, labels, atlas)
    methods = {
        "summed counts, binomial": lambda sample: fit_fragments(one_cpg_each(sample), atlas),
        "uxm": lambda sample: fit_uxm(sample, uxm),
        "fragment, U shares": lambda sample: fit_fragments(sample, uxm),
        "fragment, counts only": lambda sample: fit_fragments(sample, atlas),
        "fragment, references' fragments": lambda sample: fit_fragments(sample, atlas, patterns=patterns),
    }
    mixtures = [np.r_[BACKGROUND[:-1] * (1 - share), share] for share in SHARES]
    samples = [draw(*nature, mixture, per_marker, rng) for mixture in mixtures for _ in range(repeats)]
    meth, depth = np.stack([sums(sample) for sample in samples], axis=1)
    adaptive = fit_adaptive(meth / depth, depth, table.levels, table.depth, atlas.type_index, unknown=False)
    found = {"summed counts, adaptive": adaptive.proportions[:, TYPES - 1]}
    found |= {name: np.array([fit(sample).proportions[-1] for sample in samples]) for name, fit in methods.items()}
    return {name: values.reshape(len(SHARES), repeats) for name, values in found.items()}


def detection_limit(values):
    """The share at which 90% of samples exceed the 95th percentile of the blanks, by interpolation."""
    detected = (values > max(np.quantile(values[0], 0.95), 1e-4)).mean(axis=1)
    above = np.flatnonzero(detected < 0.9).max() + 1
    if above == len(SHARES):
        return np.inf
    return np.interp(0.9, detected[above - 1 : above + 1], SHARES[above - 1 : above + 1])


def against_uxm_deconv(checkout, rng):
    """The largest difference from the authors' solver, which reads its atlas itself, on the same fragment counts."""
    sys.path.insert(0, str(checkout / "src"))
    import deconv

    for name in ("Atlas.U25.l4.hg38.tsv", "Atlas.U250.l4.hg19.tsv"):
        atlas = read_uxm_atlas(checkout / "supplemental" / name)
        theirs, cell_types = deconv.load_atlas(str(checkout / "supplemental" / name))
        keys = atlas.markers.assign(name=[f"{c}:{s + 1}-{e}" for c, s, e in atlas.markers.to_numpy()[:, :3]])
        keys, worst = keys[["name", "direction"]], 0.0
        for depth in (2, 10, 30, 100) * 5:
            marker = np.repeat(np.arange(len(keys)), rng.poisson(rng.gamma(4, depth / 4, len(keys))))
            share = rng.dirichlet(np.full(len(cell_types), 0.2)) @ atlas.shares
            sample = Fragments.tally(marker, 6, np.where(rng.random(len(marker)) < share[marker], 0, 6))
            hits, total = count_classes(sample, atlas)
            observed = keys.assign(sample=pd.Series(hits) / total)
            frame = theirs[["name", "direction", *cell_types]]
            expected = deconv.decon_single_samp(observed, frame, keys.assign(sample=total), False)
            worst = max(worst, np.abs(fit_uxm(sample, atlas).proportions - expected).max())
        print(f"{name}: largest difference from UXM_deconv over 20 samples {worst:.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=60, help="samples at each share")
    parser.add_argument("--fragments", type=int, default=60, help="per marker; 60 is about 20 reads per CpG")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--uxm-deconv", type=Path, help="a checkout of nloyfer/UXM_deconv")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    for scenario, biology in SCENARIOS.items():
        print(f"{scenario:36} limit, %   mean estimate, %, at 0 and at {SHARES[6]:.1%}")
        for method, values in estimates(biology, args.repeats, args.fragments, rng).items():
            means = 100 * values.mean(axis=1)
            print(f"  {method:34}{100 * detection_limit(values):7.2f} {means[0]:10.2f} {means[6]:6.2f}", flush=True)
    if args.uxm_deconv:
        against_uxm_deconv(args.uxm_deconv, rng)


if __name__ == "__main__":
    main()
