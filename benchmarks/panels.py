"""Designed panels against each type's top markers, at equal size, on mixtures of real donors that neither has seen."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from adaptive_panels import compositions, donor_panels
from donors import hold_out, rows_of, take_donors

from workflow_lib.analysis.panel import PanelGoal, in_turn
from workflow_lib.analysis.validate import TOLERANCE, atlas_donors
from workflow_lib.atlas.blocks import contrasts
from workflow_lib.atlas.redundancy import redundancy
from workflow_lib.estimators.adaptive import fit_adaptive
from workflow_lib.estimators.adaptive_donors import learn_donors
from workflow_lib.tables import MarkerTable

DEPTH, MOST_DONORS = 200, 6


def data_sets():
    """Each one's donors, and the budgets in kb."""
    panels = donor_panels()
    return {
        "purified": (as_probes(panels["purified, mixed"]), (5, 10, 25)),
        **{name: (panels[name], (25, 50, 100, 200)) for name in ("blood and tumours", "blood")},
        "Loyfer's blood": (as_probes(panels["Loyfer's blood"]), (2.5, 5, 10)),
    }


def as_probes(atlas):
    """Each marker stands alone, and costs what a single CpG does."""
    start = 1000 * np.arange(1, len(atlas.replicates.markers) + 1)
    probes = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + 2})
    return replace(atlas, replicates=replace(atlas.replicates, markers=probes))


def one_draw(donors, budgets, targets, rng):
    people, rest = hold_out(donors, donors.cell_types, rng)
    kept = [rng.permutation(rows_of(rest, [kind]))[:MOST_DONORS] for kind in donors.cell_types]
    atlas = take_donors(rest, np.concatenate(kept))
    table, regions, coverage = atlas.replicates, atlas.replicates.markers, donors.replicates.depth.mean(axis=0)
    truth = np.vstack([compositions(len(people), rng) for _ in range(2)])
    reads = rng.poisson(DEPTH * coverage / coverage.mean(), (len(truth), len(coverage)))
    cohort = MarkerTable.from_counts(
        regions, range(len(truth)), rng.binomial(reads, (truth @ people).clip(0, 1)), reads
    )
    goal = PanelGoal(atlas, list(rng.choice(atlas.cell_types, targets, replace=False)), depth=DEPTH)
    model = learn_donors(*atlas_donors(atlas), unknown=False)
    gaps = contrasts(zip(atlas.type_index, table.levels, table.depth, strict=True), *model.levels.shape)
    widths = (goal.regions["end"] - goal.regions["start"]).to_numpy()
    orders = {
        "top, tim": in_turn(abs(model.levels - model.background)),
        "top, blocks": in_turn(np.fmax.reduce(gaps, initial=-1)),
        "top per base": in_turn((model.levels - model.background) ** 2 / widths),
    }
    if targets:
        orders["top of the targets"] = in_turn(abs(model.levels - model.background)[goal.matters])
    true = truth[:, goal.matters]

    def score(rows):
        arrays = (part[:, rows] for part in (cohort.levels, cohort.depth, table.levels, table.depth))
        fit = fit_adaptive(*arrays, atlas.type_index, redundancy=redundancy(regions.iloc[rows]), tolerance=TOLERANCE)
        found, lower, upper = (v[:, :-1][:, goal.matters] for v in (fit.proportions, fit.lower, fit.upper))
        return np.sqrt(np.mean((found - true) ** 2)), ((lower - 1e-4 <= true) & (true <= upper + 1e-4)).mean()

    whole = score(np.arange(len(regions)))
    for budget in budgets:
        yield budget, "designed", *score(goal.choose(model, 1000 * budget))
        yield from ((budget, name, *score(goal.footprint.fill(order, 1000 * budget))) for name, order in orders.items())
        yield budget, "whole atlas", *whole


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--targets", type=int, default=0, help="types that matter, drawn at random; by default all")
    args, rows = parser.parse_args(), []
    for name, data in data_sets().items():
        rng = np.random.default_rng(1)
        rows += [(name, draw, *row) for draw in range(args.draws) for row in one_draw(*data, args.targets, rng)]
    scores = pd.DataFrame(rows, columns=["data", "draw", "kb", "selection", "error", "covered"])
    errors = scores.pivot_table("error", ["data", "kb", "draw"], "selection", sort=False)
    table = errors.groupby(["data", "kb"], sort=False).mean()
    table["ratio to tim"] = table["designed"] / table["top, tim"]
    table["draws won"] = (errors["designed"] < errors["top, tim"]).groupby(["data", "kb"]).sum()
    for name in "designed", "top, tim":
        table[f"covered: {name}"] = scores[scores["selection"] == name].groupby(["data", "kb"])["covered"].mean()
    print(table.reindex(pd.MultiIndex.from_frame(scores[["data", "kb"]].drop_duplicates())).round(4).to_string())


if __name__ == "__main__":
    main()
