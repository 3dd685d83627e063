"""How often the reference checks stop sound real atlases, and how many planted faults they catch."""

import argparse
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA

from workflow_lib.analysis.atlas_doubts import atlas_doubts
from workflow_lib.analysis.deconvolution import estimate
from workflow_lib.analysis.methods import Settings
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.atlas.matching import drop_repeats, match_markers
from workflow_lib.errors import InputError
from workflow_lib.tables import Atlas, Floats, MarkerTable

# Each panel's references, and the samples on which a missed fault's harm is measured.
REPLICATED = {
    "donors": ("donors/donors.tsv.gz", "donors/dilution_Colo.tsv.gz"),
    "plasma": ("plasma/donors.tsv.gz", "plasma/samples.tsv.gz"),
    "purified": ("purified/donors.tsv.gz", "purified/samples.tsv.gz"),
}
FINISHED = {
    "celfie": "celfie/tim_matrix.txt",
    "moss": "reads/atlas.tsv",
    "pooled": "donors/pooled_atlas.tsv.gz",
    "mixtures": "mixtures/reference.tsv.gz",
    "arrays": "arrays/EpiDISH_centDHSbloodDMC.tsv.gz",
    "emeth": "emeth/reference.tsv",
}
MAX_SWAPS = 800
KINDS = ("any", "related types", "two replicates", "few markers", "shallow")
OUTCOMES = ("stop", "fail", "warn")
Planted = Callable[[Atlas, int, np.random.Generator], Atlas]


def alarm(atlas: Atlas) -> str:
    try:
        check_references(atlas)
    except InputError as error:
        return f"stop: {error}"
    return "; ".join(f"{'fail' if doubt.grave else 'warn'}: {doubt.text}" for doubt in atlas_doubts(atlas))


def panels(data: Path) -> Iterator[tuple[str, Atlas]]:
    for name, path in ({name: paths[0] for name, paths in REPLICATED.items()} | FINISHED).items():
        table = drop_repeats(read_marker_table(data / path), "atlas")
        yield name, Atlas(table, tuple(n.rsplit("-", 1)[0] for n in table.names) if name in REPLICATED else table.names)


def part(atlas: Atlas, kind: str, rng: np.random.Generator) -> Atlas:
    """Some of the types, with up to seven replicates each, at half of the markers or more; or harder, by `kind`."""
    types = rng.permutation(len(atlas.cell_types))[: rng.integers(3, len(atlas.cell_types) + 1)]
    if kind == "related types":
        types = np.argsort(np.nanmean((atlas.pooled.levels - atlas.pooled.levels[types[0]]) ** 2, axis=1))
        types = types[: rng.integers(2, 8)]
    sizes = rng.integers(1, 3 if kind == "two replicates" else 8, len(atlas.cell_types))
    rows = [row for k in types for row in rng.permutation(np.flatnonzero(atlas.type_index == k))[: sizes[k]]]
    table = atlas.replicates.take_names([atlas.replicates.names[row] for row in rows])
    n_markers = rng.uniform(5, 15) * len(types) if kind == "few markers" else rng.uniform(0.5, 1) * len(table.markers)
    table = table.take_markers(rng.permutation(len(table.markers))[: int(n_markers)])
    if kind == "shallow":
        reads = rng.poisson(rng.uniform(2, 10, (len(rows), 1)) * np.isfinite(table.levels))
        meth = rng.binomial(reads, np.nan_to_num(table.levels).clip(0, 1))
        table = MarkerTable.from_counts(table.markers, table.names, meth, reads)
    return Atlas(table, tuple(atlas.labels[row] for row in rows))


def changed(atlas: Atlas, row: int, levels: Floats) -> Atlas:
    table, values = atlas.replicates, atlas.replicates.levels.copy()
    values[row] = levels if table.depth is None else np.where(table.depth[row] > 0, levels, np.nan)
    depth = None if table.depth is None else table.depth * np.isfinite(values)
    return replace(atlas, replicates=MarkerTable(table.markers, table.names, values, depth))


def half_another(atlas: Atlas, row: int, rng: np.random.Generator) -> Atlas:
    other = rng.choice(np.flatnonzero(atlas.type_index != atlas.type_index[row]))
    return changed(atlas, row, atlas.replicates.levels[[row, other]].mean(axis=0))


FAULTS: dict[str, Planted] = {
    "inverted": lambda atlas, row, rng: changed(atlas, row, 1 - atlas.replicates.levels[row]),
    "shuffled": lambda atlas, row, rng: changed(atlas, row, rng.permutation(atlas.replicates.levels[row])),
    "5% covered": lambda atlas, row, rng: changed(
        atlas, row, np.where(rng.random(len(atlas.replicates.markers)) < 0.05, atlas.replicates.levels[row], np.nan)
    ),
    "copied": lambda atlas, row, rng: changed(atlas, row, atlas.replicates.levels[row - 1]),
    "half another type": half_another,
}


def swaps(atlas: Atlas, samples: MarkerTable, rng: np.random.Generator) -> dict[str, float]:
    """Harm is the largest change in a proportion by `adaptive`: the real samples' mean, or a 30% share of one type."""
    pairs = [(a, b) for a, b in combinations(range(len(atlas.labels)), 2) if atlas.labels[a] != atlas.labels[b]]
    pairs = rng.permutation(pairs)[: MAX_SWAPS if len(atlas.labels) < 100 else 100]
    samples = samples.take_names(list(rng.permutation(samples.names)[:24]))

    pooled = atlas.pooled
    rich = MarkerTable(pooled.markers, pooled.names, 0.3 * pooled.levels + 0.7 * pooled.levels.mean(axis=0))

    def shares(atlas: Atlas) -> pd.DataFrame:
        real, made = (estimate("adaptive", *match_markers(t, atlas), Settings()).values[0] for t in (samples, rich))
        return pd.DataFrame(np.vstack([real.mean(axis=0), made])[:, : len(pooled.names)], columns=atlas.cell_types)

    before, harms, named, outcomes = shares(atlas), [], 0, Counter()
    for a, b in pairs:
        labels = list(atlas.labels)
        labels[a], labels[b] = labels[b], labels[a]
        swapped = replace(atlas, labels=tuple(labels))
        if text := alarm(swapped):
            outcomes[text[:4]] += 1
            named += any(f"'{atlas.replicates.names[row]}'" in text for row in (a, b))
        else:
            harms.append((shares(swapped) - before).abs().max(axis=None))
            print(f"Missed: {atlas.replicates.names[a]} and {atlas.replicates.names[b]}, harm {harms[-1]:.3f}")
    counts = {"swaps": len(pairs), **{key: outcomes[key] for key in OUTCOMES}, "one or both named": named}
    return counts | {"median harm": np.median(harms or [0]), "largest harm": max(harms, default=0)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["sound", "faults", "swaps"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.getLogger("workflow_lib").setLevel(logging.ERROR)
    rng, rows = np.random.default_rng(options.seed), {}
    for name, atlas in panels(options.data):
        if options.part == "sound":
            rows[name] = {"whole": alarm(atlas)[:4] or "ok"}
            for kind in KINDS:
                alarms = [alarm(part(atlas, kind, rng))[:4] for _ in range(100)]
                rows[name][kind] = " ".join(f"{key} {alarms.count(key)}" for key in OUTCOMES if key in alarms) or "ok"
        elif options.part == "faults":
            chosen = rng.permutation(len(atlas.labels))[:40]
            rows[name] = {
                fault: f"{sum(bool(alarm(plant(atlas, row, rng))) for row in chosen)}/{len(chosen)}"
                for fault, plant in FAULTS.items()
            }
        elif name in REPLICATED:
            rows[name] = swaps(atlas, read_marker_table(options.data / REPLICATED[name][1]), rng)
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
