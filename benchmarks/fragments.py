"""What fragments add to counts of CpGs: on a simulation fitted to real reads, and on mixtures of those reads."""

import argparse
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from labelled_reads import PLASMA, fit_simulation, read_labelled

from workflow_lib.analysis.fragment_methods import classes_as_counts, shares_as_levels
from workflow_lib.atlas.evidence import CPGS, choose_evidence, count_evidence, counted_as, with_fragments
from workflow_lib.atlas.uxm_atlas import UxmAtlas, read_uxm_atlas
from workflow_lib.calls.fragments import Fragments
from workflow_lib.estimators.adaptive import fit_adaptive
from workflow_lib.estimators.controls import compare_samples
from workflow_lib.estimators.controls_panel import learn_panel
from workflow_lib.estimators.fragment import fit_fragments, learn_patterns
from workflow_lib.estimators.uxm import build_uxm_atlas, count_classes, fit_uxm
from workflow_lib.tables import REGION, Atlas, MarkerTable

RARE = ("Colon-Ep", "Lung-Ep-Alveo", "Pancreas-Duct", "Breast-Luminal-Ep")  # that healthy plasma lacks
SHARES = (0.003, 0.006, 0.009, 0.012, 0.016, 0.021, 0.028, 0.04)
GROUP = 25  # markers of one type that are pooled, for an atlas made of the real reads


class Reference:
    """An atlas built from fragments, and each way of counting and fitting samples with it."""

    def __init__(self, markers, references, labels):
        names, n_markers = [str(row) for row in range(len(labels))], len(markers)
        table = MarkerTable.from_counts(markers[REGION], names, *np.stack([r.sums(n_markers) for r in references], 1))
        atlas = Atlas(with_fragments(table, dict(zip(names, references, strict=True))), tuple(labels))
        pairs, uxm = choose_evidence(atlas), build_uxm_atlas(markers, references, labels)
        self.ways = {
            "CpGs": (atlas, partial(count_evidence, kinds=np.full(n_markers, CPGS))),
            "UXM's classes": (shares_as_levels(uxm), partial(classes_as_counts, atlas=uxm)),
            "pairs": (counted_as(atlas, pairs), partial(count_evidence, kinds=pairs)),
        }
        patterns = learn_patterns(references, labels, atlas)
        self.methods = {
            "uxm": partial(fit_uxm, atlas=uxm),
            "fragment": partial(fit_fragments, atlas=atlas, patterns=patterns),
        }

    def measure(self, samples, methods=("uxm", "fragment")):
        """By way of counting, the samples' levels and depth; by method, their proportions."""
        found = {name: [] for name in (*self.ways, *methods)}
        for sample in samples:
            for name, rows in found.items():
                rows.append(self.ways[name][1](sample) if name in self.ways else self.methods[name](sample).proportions)
        counts = {way: np.stack(found.pop(way), axis=1) for way in self.ways}
        tables = {way: (meth / np.where(depth > 0, depth, np.nan), depth) for way, (meth, depth) in counts.items()}
        return tables, {method: np.array(rows) for method, rows in found.items()}

    def arrays(self, way):
        atlas = self.ways[way][0]
        return atlas.replicates.levels, atlas.replicates.depth, atlas.type_index

    def proportions(self, samples):
        tables, found = self.measure(samples)
        return found | {
            f"adaptive, {way}": fit_adaptive(*table, *self.arrays(way), unknown=False).proportions
            for way, table in tables.items()
        }


def simulated_reference(simulation, depth, rng):
    """Three donors of each type."""
    pure = np.tile(np.eye(len(simulation.types)), (3, 1))
    return Reference(simulation.markers, [simulation.draw(row, depth, rng) for row in pure], simulation.types * 3)


def limit(found):
    """The share that is found 19 times in 20, by interpolation; `found` has the rate at each of SHARES."""
    above = np.flatnonzero(np.r_[0, found] < 0.95).max()
    if above == len(SHARES):
        return np.inf
    return np.interp(0.95, np.r_[0, found][above : above + 2], np.r_[0, SHARES][above : above + 2])


def detection(simulation, args, rng):
    reference, rare = simulated_reference(simulation, 30, rng), [simulation.types.index(name) for name in RARE]
    spiked, shares = np.resize(rare, args.repeats * len(SHARES)), np.repeat(SHARES, args.repeats)
    healthy = args.controls + args.healthy
    truth = np.array([simulation.plasma(rng) for _ in range(healthy + len(shares))])
    truth[healthy:] = truth[healthy:] * (1 - shares[:, None]) + np.eye(truth.shape[1])[spiked] * shares[:, None]
    sources = [simulation] * args.controls + [simulation.shortened(args.shortened, rng)] * len(truth)
    samples = (source.draw(row, args.depth, rng) for source, row in zip(sources, truth, strict=False))
    tables, estimates = reference.measure(samples, args.methods)
    controls, blanks, own = (
        np.s_[: args.controls],
        np.s_[: args.healthy],
        (args.healthy + np.arange(len(shares)), spiked),
    )

    def exact(scores):
        """Limits with thresholds from the healthy samples: 5% false alarms for one type named beforehand, or in all."""
        z = (scores - np.median(scores[blanks], axis=0)) / (scores[blanks].std(axis=0) + 1e-12)
        cuts = np.quantile(z[blanks][:, rare], 0.95), np.quantile(z[blanks].max(axis=1), 0.95)
        return {name: 100 * limit(rate(z[own] > cut)) for name, cut in zip(("one type", "any type"), cuts, strict=True)}

    def rate(found):
        return found.reshape(len(SHARES), -1).mean(axis=1)

    bounds = [simulation.least_error(truth[:healthy].mean(axis=0), kind, args.depth) for kind in rare]
    rows = {"counting alone allows": {"one type": 100 * 2 * 1.645 * np.mean(bounds)}}
    rows |= {method: exact(values[args.controls :]) for method, values in estimates.items()}
    for way, (levels, depth) in tables.items():
        panel = learn_panel(levels[controls], depth[controls], *reference.arrays(way))
        found = compare_samples(panel, levels[args.controls :], depth[args.controls :])
        rows[f"comparison, {way}"] = exact(found.excess) | {
            "as called": 100 * limit(rate(found.call[own] > 0)),
            "as stated": 100 * np.median(found.detection_limit[blanks][:, rare]),
            "false alarms": 100 * ((found.call > 0).any(axis=1) & ~found.unlike)[blanks].mean(),
            "unlike": 100 * found.unlike.mean(),
            "coverage": 100 * ((found.lower[own] <= shares) & (shares <= found.upper[own])).mean(),
        }
    print(f"Detection limits at {args.depth:g}x, {len(simulation.types)} types, {args.controls} controls; all in %")
    print(pd.DataFrame(rows).T.to_string(float_format="{:.2f}".format, na_rep=""), flush=True)


def errors(found, truth):
    return {name: 100 * np.sqrt(((values - truth) ** 2).mean()) for name, values in found.items()}


def accuracy(simulation, args, rng):
    simulation = simulation.take([*PLASMA, *RARE], 80)
    short, shortest = simulation.shortened(0.3, rng), simulation.shortened(0.12, rng)
    # As in some tumours: a type's own markers are half methylated, CpG by CpG.
    own = simulation.markers["cell_type"].to_numpy(str) == np.array(simulation.types)[:, None]
    disordered = replace(simulation, weights=np.where(own[..., None], [0, 1, 0, 0], [0, 0, 0.4, 0.6]))
    scenarios = {
        "30x": (simulation, 30, simulation, 30),
        "2x": (simulation, 30, simulation, 2),
        "references 4x": (simulation, 4, simulation, 30),
        "short reads": (short, 30, short, 30),
        "shorter than the atlas's": (simulation, 30, shortest, 30),
        "disordered": (disordered, 30, disordered, 30),
    }
    rows = {}
    for name, (pure, pure_depth, mixed, depth) in scenarios.items():
        truth = np.array([0.9 * simulation.plasma(rng) for _ in range(args.repeats)])
        truth += 0.1 * rng.dirichlet(np.full(truth.shape[1], 0.2), args.repeats)
        samples = (mixed.draw(row, depth, rng) for row in truth)
        rows[name] = errors(simulated_reference(pure, pure_depth, rng).proportions(samples), truth)
    print("Simulated plasma, RMSE in points", pd.DataFrame(rows).round(2).to_string(), sep="\n", flush=True)


def real_mixtures(reads, args, rng):
    """Half of the reads make the atlas, and the other half the mixtures. No read is drawn twice for one mixture."""
    types = reads.cut["origin"].value_counts().index[:12]
    names = [reads.types[origin] for origin in types]
    markers = reads.markers[reads.markers["cell_type"].isin(names)]
    group = markers.groupby(["cell_type", markers.groupby("cell_type").cumcount() // GROUP]).ngroup()
    cut = reads.cut[reads.cut["origin"].isin(types)].join(group.rename("group"), on="marker", how="inner")
    cut = cut.join(pd.Series(range(len(markers)), markers.index, name="row"), on="marker")
    pooled = markers.groupby(group).first()
    described = markers[REGION].reset_index(drop=True).assign(direction="U")
    published = UxmAtlas(described, tuple(names), reads.shares[np.ix_(types, markers.index)], 4)

    def tally(rows, marker="group"):
        return Fragments.tally(rows[marker], rows["called"], rows["methylated"])

    rows = []
    for _ in range(args.repeats // 2):
        held = rng.random(cut["read"].max() + 1)[cut["read"]] < 0.5
        reference = Reference(pooled, [tally(cut[~held & (cut["origin"] == origin)]) for origin in types], names)
        pools = [cut[held & (cut["origin"] == origin)] for origin in types]
        sizes = (rng.beta(0.5, 0.5, (10, len(types))) * [len(pool) for pool in pools]).astype(int)
        truth = sizes / sizes.sum(axis=1, keepdims=True)
        mixtures = [pd.concat(p.sample(n, random_state=rng) for p, n in zip(pools, row, strict=True)) for row in sizes]
        found = reference.proportions(map(tally, mixtures))
        found["uxm, published shares"] = np.array(
            [fit_uxm(tally(own, "row"), published).proportions for own in mixtures]
        )
        rare = errors({name: values[truth < 0.02] for name, values in found.items()}, truth[truth < 0.02])
        rows.append(pd.DataFrame({"all types": errors(found, truth), "those under 2%": rare}))
    print(f"Mixtures of about {sizes.sum(axis=1).mean():,.0f} held-out real reads, RMSE in points")
    print(pd.concat(rows).groupby(level=0, sort=False).agg(["mean", "sem"]).round(2), flush=True)


def likeness(reads, simulation, rng):
    """The simulation beside the reads that it was fitted to."""
    real = reads.cut.assign(count=1, own=reads.own[reads.cut["origin"], reads.cut["marker"]])
    drawn = []
    for row in range(len(reads.types)):
        own = simulation.draw(np.eye(len(reads.types))[row], 60 * np.mean(real["origin"] == row), rng)
        drawn.append(pd.DataFrame(vars(own)).assign(own=reads.own[row, own.marker]))
    rows = {}
    for source, table in (("real", real), ("simulated", pd.concat(drawn))):
        for own, part in table.groupby("own"):
            n, k, count = part["called"], part["methylated"], part["count"]
            none = {f"none of {size}": np.average(k == 0, weights=count * (n == size)) for size in (1, 2, 4, 6)}
            rows["own markers" if own else "others'", source] = {"level": k @ count / (n @ count), **none}
    print("Shares of methylated CpGs, and of fragments with none", pd.DataFrame(rows).T.sort_index().round(3), sep="\n")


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
    parser.add_argument("parts", nargs="*", default=["likeness", "real", "accuracy", "detection"])
    parser.add_argument("--repeats", type=int, default=40, help="samples at each share")
    parser.add_argument("--controls", type=int, default=30)
    parser.add_argument("--healthy", type=int, default=200, help="further healthy samples, for the false alarms")
    parser.add_argument("--depth", type=float, default=30)
    parser.add_argument(
        "--shortened", type=float, default=1, help="what patients' fragments keep of the controls' CpGs"
    )
    parser.add_argument("--methods", nargs="*", default=["uxm"], help="to set beside it; fragment is slow")
    parser.add_argument("--all-types", action="store_true", help="31 types instead of 12; several times slower")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--uxm-deconv", type=Path, help="a checkout of nloyfer/UXM_deconv")
    args = parser.parse_args()
    rng, reads = np.random.default_rng(args.seed), read_labelled()
    simulation = fit_simulation(reads, rng)
    if "likeness" in args.parts:
        likeness(reads, simulation, rng)
    if "real" in args.parts:
        real_mixtures(reads, args, rng)
    if "accuracy" in args.parts:
        accuracy(simulation, args, rng)
    if "detection" in args.parts:
        detection(simulation if args.all_types else simulation.take([*PLASMA, *RARE], 250), args, rng)
    if args.uxm_deconv:
        against_uxm_deconv(args.uxm_deconv, rng)


if __name__ == "__main__":
    main()
