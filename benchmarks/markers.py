"""Marker selection: agreement with CelFiE's selector, speed, memory, blocks against TIMs, and the sex chromosomes."""

import argparse
import itertools
import logging
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, run, stopwatch
from scipy.optimize import nnls
from simulated_methylomes import Panel

from workflow_lib.atlas.marker_tables import read_joined, read_marker_table
from workflow_lib.atlas.selection import MarkerSettings, select_from_table, select_markers
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.atlas.sums import sum_calls
from workflow_lib.calls.cpgs import CpGCounts, write_calls
from workflow_lib.errors import InputError
from workflow_lib.estimators.adaptive import fit_adaptive
from workflow_lib.estimators.celfie import fit_celfie
from workflow_lib.io.spreadsheet import write_table
from workflow_lib.tables import REGION, Atlas, MarkerTable

METHODS = ("tim", "blocks")
FRAGMENT = 167  # bases
SELECT = """import sys
from workflow_lib.atlas.selection import MarkerSettings, select_markers
method, *paths = sys.argv[1:]
select_markers(paths, paths, MarkerSettings(method=method))"""


def agreement(options, folder):
    atlas = read_atlas(options.data / "celfie/tim_input.txt.gz")
    expected = pd.read_csv(options.data / "celfie/tim_expected.txt", sep="\t")
    theirs = set(zip(expected["start"], expected["tissue number"], strict=True))
    settings, table = MarkerSettings(max_missing=1, window=0), atlas.replicates
    pos = table.markers["start"].to_numpy()
    paths = [
        store(folder, [CpGCounts("chr1", pos[depth > 0], *np.rint([meth, depth])[:, depth > 0].astype(int))])
        for meth, depth in zip(table.meth, table.depth, strict=True)
    ]
    for route, markers in (
        ("fractional counts, as published", select_from_table(atlas, settings)[1]),
        ("counts rounded, as stored calls", select_markers(paths, atlas.labels, settings)),
    ):
        markers["tissue"] = markers["cell_type"].map(atlas.labels.index)
        alone = markers.drop_duplicates("start", keep=False)
        ours = set(zip(alone["start"], alone["tissue"], strict=True))
        print(
            f"{route}: {len(markers)} choices, {len(markers) - len(alone)} of them at CpGs that several tissues chose."
            f" Of the other {len(ours)}, {len(ours & theirs)} are among the authors' {len(theirs)}."
        )
        for start, tissue in sorted(ours ^ theirs):
            levels = table.levels[:, np.searchsorted(pos, start)]
            past_cut = np.abs(levels - np.nanmedian(levels)) - markers.groupby("tissue")["score"].min().to_numpy()
            nearest = np.nanargmin(np.abs(past_cut))
            print(
                f"  only {'ours' if (start, tissue) in ours else 'theirs'}: {start}, tissue {tissue}; "
                f"for tissue {nearest} it scores {past_cut[nearest]:+.5f} from the 100th place"
            )


def speed(options, folder):
    """The same simulated counts: as the authors' text matrix, and as stored calls."""
    rng = np.random.default_rng(0)
    panel = Panel.draw(options.cpgs, 19, rng)
    matrix, paths = {"chrom": "chr1", "start": panel.pos, "end": panel.pos + 1}, []
    for cell_type in range(19):
        calls = panel.donor(cell_type, 30, rng)
        paths.append(store(folder, [calls]))
        for name in ("meth", "depth"):
            matrix[f"{cell_type}_{name}"] = pd.Series(getattr(calls, name), calls.pos).reindex(panel.pos).to_numpy()
    write_table(folder / "named.tsv", pd.DataFrame(matrix).fillna(0))
    (folder / "matrix.tsv").write_bytes((folder / "named.tsv").read_bytes().partition(b"\n")[2])
    with stopwatch() as call:
        select_markers(paths, list(map(str, paths)), MarkerSettings())
    process = run([sys.executable, "-c", SELECT, "tim", *paths])
    print(f"{options.cpgs:,} CpGs x 19 types, CPU s: selection {call.cpu:.2f}, with start-up {process.cpu:.2f}")
    if options.celfie:
        script = options.celfie / "TIMs/tim.py"
        peer = run([sys.executable, script, folder / "matrix.tsv", folder / "tims.txt", "100", "19", "15", "1"])
        print(f"tim.py {peer.cpu:.1f}: {peer.cpu / call.cpu:.0f} and {peer.cpu / process.cpu:.0f} times as long")


def memory(options, folder):
    """One simulated contig under many names, since simulating a genome takes longer than selecting from it."""
    rng = np.random.default_rng(0)
    panel = Panel.draw(1_400_000, 20, rng)
    donors = (panel.donor(cell_type, 30, rng) for cell_type in range(20))
    paths = [store(folder, (replace(d, chrom=f"chr{n + 1}") for n in range(options.contigs))) for d in donors]
    code = SELECT.replace("(paths, paths", f"(paths * {options.replicates}, paths * {options.replicates}")
    for method in METHODS:
        cost = run([sys.executable, "-c", code, method, *paths])
        size = f"{1.4 * options.contigs:.1f} million CpGs x 20 types x {options.replicates} replicates"
        print(f"{method}, {size}: {cost.cpu:.0f} CPU s, {cost.peak_mb:.0f} MB")


def accuracy(options, folder):
    """Markers and atlas come from some donors, and the mixtures from others."""
    rng = np.random.default_rng(0)
    trials = {"simulated, 1 replicate": simulated(folder, 1, rng), "simulated, 3 replicates": simulated(folder, 3, rng)}
    trials["real regions, blood"] = real_regions(options.data, rng, tumours=False)
    trials["real regions, all"] = real_regions(options.data, rng, tumours=True)
    if options.uxm:
        trials["real CpGs"] = real_cpgs(options.uxm, folder)
    rows = [
        {"references": name, "method": method, **errors(atlas, held_out, np.random.default_rng(trial // len(METHODS)))}
        for name, found in trials.items()
        for trial, (method, atlas, held_out) in enumerate(found)
    ]
    print(pd.DataFrame(rows).groupby(["references", "method"], sort=False).mean().round(4))


def simulated(folder, replicates, rng):
    for _ in range(3):
        panel = Panel.draw(300_000, 10, rng)
        types = list(range(10)) * (replicates + 1)
        paths = [store(folder, [panel.donor(cell_type, 30, rng)]) for cell_type in types]
        labels = list(map(str, types))
        yield from both_methods(paths[10:], labels[10:], paths[:10], labels[:10])


def real_cpgs(uxm, folder):
    """Roadmap tissues from UXM's tutorial. CpGs are numbered there, so they are spread evenly over each region."""
    regions = pd.read_csv(uxm / "tutorial/Markers.U25.bed", sep="\t", header=None).sort_values(3)
    donors = {}
    for path in sorted(uxm.glob("tutorial/data/*.pat.gz")):
        reads = pd.read_csv(path, sep="\t", header=None).itertuples(index=False)
        calls = [(first + n, c == "C", k) for _, first, text, k in reads for n, c in enumerate(text) if c in "CT"]
        cpg, methylated, count = np.array(calls).T
        cpgs, column = np.unique(cpg, return_inverse=True)
        meth, depth = (np.bincount(column, weights).astype(int) for weights in (methylated * count, count))
        blocks = []
        for chrom, own in regions.groupby(0):
            number = np.concatenate([np.arange(first, last) for first, last in own[[3, 4]].to_numpy()])
            pos = np.concatenate([np.linspace(s - 1, e - 2, b - a) for s, e, a, b in own[[1, 2, 3, 4]].to_numpy()])
            _, placed, covered = np.intersect1d(number, cpgs, return_indices=True)
            blocks.append(CpGCounts(chrom, pos[placed].astype(int), meth[covered], depth[covered]))
        donors.setdefault(path.name.partition("_STL")[0], []).append(store(folder, blocks))
    paired = [tissue for tissue, paths in donors.items() if len(paths) == 2]
    for held_out in itertools.product(*(donors[tissue] for tissue in paired)):
        kept = [path for paths in donors.values() for path in paths if path not in held_out]
        yield from both_methods(kept, list(donors), held_out, paired)


def real_regions(data, rng, *, tumours):
    """Counts over regions, so only the two criteria are compared: there are no runs of CpGs to find."""
    table = read_marker_table(data / "donors/donors.tsv.gz")
    types = pd.Series([name.rpartition("-")[0] for name in table.names], table.names)
    types = types[tumours | types.str.islower()]
    for _ in range(8):
        held_out = types.groupby(types).sample(1, random_state=rng)
        kept = types.drop(held_out.index)
        references = Atlas(table.take_names(kept.index), tuple(kept))
        try:
            atlases = {method: select_from_table(references, MarkerSettings(method=method))[0] for method in METHODS}
        except InputError as error:
            print(f"A split is left out for both methods. {str(error).partition('. ')[0]}")
            continue
        for method, atlas in atlases.items():
            rows = atlas.replicates.markers.merge(table.markers.reset_index(), on=REGION)["index"]
            yield method, atlas, Atlas(table.take_names(held_out.index).take_markers(rows), tuple(held_out))


def both_methods(paths, labels, held_out, held_out_labels, **settings):
    def summed(paths, labels, regions):
        meth, depth = np.stack([sum_calls(path, regions) for path in paths], axis=1)
        return Atlas(MarkerTable.from_counts(regions, list(map(str, paths)), meth, depth), tuple(labels))

    for method in METHODS:
        markers = select_markers(paths, labels, MarkerSettings(method=method, **settings))
        regions = markers[REGION].drop_duplicates(ignore_index=True)
        yield method, summed(paths, labels, regions), summed(held_out, held_out_labels, regions)


def errors(atlas, held_out, rng, n_samples=20, coverage=30):
    """Each estimator's RMSE. A fragment is one draw, however many CpGs it has, so wide markers get no false credit."""
    shares = rng.dirichlet(np.full(len(held_out.labels), 0.5), n_samples)
    truth = shares @ (np.array(held_out.labels)[:, None] == np.array(atlas.cell_types))
    covered = np.flatnonzero(np.isfinite(np.vstack([held_out.pooled.levels, atlas.pooled.levels])).all(axis=0))
    atlas, held_out = atlas.take_markers(covered), held_out.take_markers(covered)
    pooled, replicates = atlas.pooled, atlas.replicates
    width = (pooled.markers["end"] - pooled.markers["start"]).to_numpy()
    depth = 1 + rng.poisson(coverage * (1 + width / FRAGMENT), (n_samples, len(width)))
    meth = rng.binomial(depth, (shares @ held_out.pooled.levels).clip(0, 1))
    least_squares = np.array([nnls(pooled.levels.T, levels)[0] for levels in meth / depth])
    adaptive = fit_adaptive(meth / depth, depth, replicates.levels, replicates.depth, atlas.type_index, unknown=False)
    estimates = {
        "nnls": least_squares / least_squares.sum(axis=1, keepdims=True),
        "celfie": fit_celfie(meth, depth, pooled.levels, pooled.depth, unknowns=0, restarts=1).proportions,
        "adaptive": adaptive.proportions,
    }
    return {"markers": len(width), **{name: np.sqrt(np.mean((p - truth) ** 2)) for name, p in estimates.items()}}


def sex(options, folder):
    sex_in_plasma(options.data)
    rng, rows, labels = np.random.default_rng(0), [], list(map(str, range(10)))
    for trial in range(6):
        # A third of the references are female, and so is every other trial's plasma. The last 5% of CpGs are chrX.
        panel, first_x, paths = Panel.draw(200_000, 10, rng), 190_000, []
        for number, female in enumerate([*(rng.permutation(10) < 3), *[trial % 2] * 10]):
            calls = panel.donor(number % 10, 30, rng, first_x if female else None)
            on_x = calls.pos >= panel.pos[first_x]
            parts = {"chr1": ~on_x, "chrX": on_x}.items()
            paths.append(store(folder, [CpGCounts(c, calls.pos[k], calls.meth[k], calls.depth[k]) for c, k in parts]))
        for kept in (False, True):
            for method, atlas, held_out in both_methods(paths[:10], labels, paths[10:], labels, sex_chromosomes=kept):
                share = (atlas.replicates.markers["chrom"] == "chrX").mean()
                found = errors(atlas, held_out, np.random.default_rng(trial))
                rows.append({"method": method, "sex_chromosomes": kept, "on chrX": share, **found})
    print(pd.DataFrame(rows).groupby(["method", "sex_chromosomes"]).mean().round(4))


def sex_in_plasma(data):
    """Real plasma of 15 women against CelFiE's atlas, fitted on the autosomes and on every window."""
    samples, reference = read_joined(data / "celfie/pregnancy.txt")
    on_x = (samples.markers["chrom"] == "chrX").to_numpy()
    known = np.isfinite(reference.levels).all(axis=0)
    for name, used in (("autosomes", known & ~on_x), ("every window", known)):
        print(f"Fitted on {name}:")
        shares = []
        for levels in samples.levels:
            seen = used & np.isfinite(levels)
            weights = nnls(reference.levels[:, seen].T, levels[seen])[0]
            shares.append(weights / weights.sum())
        residual = samples.levels - np.array(shares) @ reference.levels
        for part, where in (("autosomes", ~on_x), ("chrX", on_x)):
            print(f"  RMS residual on {part}: {np.sqrt(np.nanmean(residual[:, where] ** 2)):.3f}")
        placenta = np.array(shares)[:, reference.names.index("placenta")]
        for group, values in (("not pregnant", placenta[:8]), ("pregnant", placenta[8:])):
            print(f"  placenta, {group}: {values.min():.3f}-{values.max():.3f}, mean {values.mean():.3f}")


def store(folder, blocks):
    path = folder / f"{len(list(folder.iterdir()))}.parquet"
    write_calls(path, blocks, {})
    return path


def main():
    parts = {part.__name__: part for part in (agreement, speed, memory, accuracy, sex)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--celfie", type=Path, help="a checkout of CelFiE, whose selector needs bottleneck")
    parser.add_argument("--uxm", type=Path, help="a checkout of UXM_deconv, for its tutorial's reads")
    parser.add_argument("--cpgs", type=int, default=2_000_000, help="for speed")
    parser.add_argument("--contigs", type=int, default=20, help="for memory; 1.4 million CpGs each")
    parser.add_argument("--replicates", type=int, default=1, help="for memory")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](options, Path(folder))


if __name__ == "__main__":
    main()
