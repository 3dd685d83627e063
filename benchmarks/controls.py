"""The comparison with controls on real data, and its speed. docs/controls.md has the figures."""

import argparse
import logging
from itertools import product

import numpy as np
import pandas as pd
from donors import DILUTIONS, TUMOURS, donor_atlas, healthy_plasma, hold_out
from harness import DATA, stopwatch

from workflow_lib.analysis.controls import compare_with_controls, learn_controls
from workflow_lib.analysis.deconvolution import estimate
from workflow_lib.analysis.methods import Settings
from workflow_lib.analysis.verdict import judge
from workflow_lib.api import deconvolve
from workflow_lib.atlas.marker_tables import marker_frame, read_joined, read_marker_table
from workflow_lib.atlas.matching import match_markers
from workflow_lib.tables import Atlas, MarkerTable


def compare(samples: MarkerTable, controls: MarkerTable, atlas: Atlas) -> dict[str, pd.DataFrame]:
    samples, _ = match_markers(samples, atlas)
    controls, atlas = match_markers(controls, atlas)
    return compare_with_controls(samples, learn_controls(controls, atlas, {}), judge(samples, atlas))


def raised(excess: pd.DataFrame) -> pd.Series:
    return (excess["call"] == "raised").groupby(excess["sample"]).any()


def spiked(table: MarkerTable, levels: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> MarkerTable:
    """A share of each sample's calls is replaced by calls at these levels."""
    assert table.depth is not None
    meth, depth = table.meth.round().astype(int), table.depth.round().astype(int)
    replaced = rng.binomial(depth, shares[:, None])
    meth -= rng.hypergeometric(meth + (depth == 0), depth - meth, replaced)
    return MarkerTable.from_counts(table.markers, table.names, meth + rng.binomial(replaced, levels), depth)


def spikes(rng: np.random.Generator) -> None:
    """Healthy plasma with a share of its calls from a tumour that the atlas lacks, beside NNLS with a cut-off."""
    people, whole, found, false_alarms = healthy_plasma(), donor_atlas("plasma"), [], []
    for _ in range(24):
        order, (tumours, atlas) = rng.permutation(people.names).tolist(), hold_out(whole, TUMOURS, rng)
        clean = people.take_names(order[50:])
        groups = {size: people.take_names(order[:size]) for size in (50, 20, 10)}
        learned = {size: learn_controls(controls, atlas, {}) for size, controls in groups.items()}
        cuts = {size: nnls_shares(controls, atlas).quantile(0.95) for size, controls in groups.items()}
        for size in groups:
            tables = compare_with_controls(clean, learned[size], judge(clean, atlas))
            unlike = (tables["comparison"].query("role == 'patient'")["status"] != "compared").mean()
            false_alarms.append({"controls": size, "any raised": raised(tables["excess"]).mean(), "unlike": unlike})
        for (kind, levels), share in product(zip(TUMOURS, tumours, strict=True), (0.01, 0.02, 0.05, 0.1)):
            patients = spiked(clean, levels, np.full(len(clean.names), share), rng)
            qc, plain = judge(patients, atlas), nnls_shares(patients, atlas)[kind]
            for size in groups:
                own = compare_with_controls(patients, learned[size], qc)["excess"].query("cell_type == @kind")
                found.append(
                    {"controls": size, "share": share, "p < 0.05": (own["p"] < 0.05).mean()}
                    | {"raised": (own["call"] == "raised").mean(), "NNLS": (plain > cuts[size][kind]).mean()}
                    | {"covered": ((own["lower"] <= share) & (share <= own["upper"])).mean()}
                    | {"limit": own["detection_limit"].mean()}
                )
    print(pd.DataFrame(found).groupby(["controls", "share"]).mean().round(3).to_string())
    print(pd.DataFrame(false_alarms).groupby("controls").mean().round(3).to_string())


def nnls_shares(samples: MarkerTable, atlas: Atlas) -> pd.DataFrame:
    return pd.DataFrame(estimate("nnls", samples, atlas, Settings()).values[0], columns=atlas.cell_types)


def cancers(rng: np.random.Generator) -> None:
    people = healthy_plasma()
    excess = compare(read_marker_table(DATA / "plasma/samples.tsv.gz"), people, donor_atlas("plasma"))["excess"]
    called = raised(excess[excess["cell_type"].isin(TUMOURS)])
    groups = np.where(called.index.isin(people.names), "controls", "cancers")
    print(called.groupby(groups).agg(raised="sum", of="size").to_string())


def batch(rng: np.random.Generator) -> None:
    people = healthy_plasma()
    others, controls = (people.take_names([n for n in people.names if ("GRP" in n) == own]) for own in (False, True))
    found = compare(others, controls, donor_atlas("plasma"))
    unlike = (found["comparison"]["status"][: len(others.names)] != "compared").sum()
    print(f"Of {len(others.names)} from other batches: {raised(found['excess']).sum()} raised, {unlike} unlike.")


def pregnancy(rng: np.random.Generator) -> None:
    women, reference = read_joined(DATA / "celfie/pregnancy.txt")
    excess = compare(women, women.take_names(women.names[:8]), Atlas(reference, reference.names))["excess"]
    print(excess.query("cell_type == 'placenta' or call == 'raised'").to_string(index=False))


def dilution(rng: np.random.Generator) -> None:
    atlas = donor_atlas("donors")
    for series, kind in DILUTIONS.items():
        table = read_marker_table(DATA / f"donors/dilution_{series}.tsv.gz")
        excess = compare(table, table.take_names([n for n in table.names if n.endswith("Tu0.1")]), atlas)["excess"]
        own, tumours = excess[excess["cell_type"] == kind], excess[excess["cell_type"].isin(TUMOURS)]
        called = pd.DataFrame({kind: raised(own), "any tumour": raised(tumours)})
        print(called.groupby(lambda name: float(name.split("Tu")[1])).sum().T.rename_axis(series).to_string())


def conversion(rng: np.random.Generator) -> None:
    """Healthy plasma with unconverted calls; and with a colon tumour, which looks most like that."""
    people, whole, rows = healthy_plasma(), donor_atlas("plasma"), []
    for _ in range(8):
        order, ([tumour], atlas) = rng.permutation(people.names).tolist(), hold_out(whole, ["COAD"], rng)
        controls, patients = people.take_names(order[:50]), people.take_names(order[50:])
        cases = [("unconverted", np.ones(len(tumour)), share) for share in (0, 0.005, 0.01, 0.015, 0.02, 0.03)]
        for name, levels, share in cases + [("tumour", tumour, share) for share in (0.02, 0.05, 0.1)]:
            found = compare(spiked(patients, levels, np.full(len(patients.names), share), rng), controls, atlas)
            called, doubted = raised(found["excess"]), found["uncertain"].query("cause == 'conversion'")["sample"]
            rows.append((name, share, called.mean(), (called.index.isin(doubted) & ~called).mean()))
    table = pd.DataFrame(rows, columns=["added", "share", "raised", "uncertain for conversion"])
    print(table.groupby(["added", "share"]).mean().round(2).to_string())


def sick(rng: np.random.Generator) -> None:
    """One control has a breast tumour. Is it pointed out, and are patients with 5% of it still found?"""
    people, whole, rows = healthy_plasma(), donor_atlas("plasma"), []
    for _ in range(20):
        order, ([levels], atlas) = rng.permutation(people.names).tolist(), hold_out(whole, ["BRCA"], rng)
        patients = spiked(people.take_names(order[-30:]), levels, np.full(30, 0.05), rng)
        for size in (10, 20, 50):
            for share in (0, 0.1, 0.3):
                controls = spiked(people.take_names(order[:size]), levels, share * np.eye(size)[0], rng)
                found = compare(patients, controls, atlas)
                suspect = found["comparison"].set_index("sample")["role"][order[0]] == "suspect control"
                rows.append((size, share, suspect, (found["excess"].query("cell_type == 'BRCA'")["p"] < 0.05).mean()))
    table = pd.DataFrame(rows, columns=["controls", "its tumour", "pointed out", "patients found"])
    print(table.groupby(["controls", "its tumour"]).mean().round(2).to_string())


def arrays(rng: np.random.Generator) -> None:
    blood = read_marker_table(DATA / "arrays/EpiDISH_LiuDataSub.tsv.gz")
    reference = read_marker_table(DATA / "arrays/EpiDISH_centDHSbloodDMC.tsv.gz")
    purified = donor_atlas("purified")
    for kind in ("whole blood", "blood_cells", "msc", "fibroblasts"):
        for size in (10, 25):
            found = []
            for _ in range(20):
                people, atlas = blood, Atlas(reference, reference.names)
                if kind != "whole blood":
                    table, labels = purified.replicates, np.array(purified.labels)
                    own = rng.permutation(np.flatnonzero(labels == kind))[5:]
                    people = table.take_names(np.array(table.names)[own].tolist())
                    kept = table.take_names(np.delete(table.names, own).tolist())
                    atlas = Atlas(kept, tuple(np.delete(labels, own).tolist()))
                order = rng.permutation(people.names).tolist()
                excess = compare(people.take_names(order[size:]), people.take_names(order[:size]), atlas)["excess"]
                found.append([(excess["p"] < 0.05).mean(), raised(excess).mean()])
            print("{}, {} controls: p < 0.05 in {:.3f}; any raised in {:.3f}".format(kind, size, *np.mean(found, 0)))


def monitoring(rng: np.random.Generator) -> None:
    """Each draw is another healthy person's plasma with the same tumour, which is harder than true replicates are."""
    people, whole = healthy_plasma(), donor_atlas("plasma")
    courses = {"course": [0.3, 0.15, 0.03, 0.001, 0.001, 0.001, 0.05, 0.2]} | {s: [s] * 8 for s in (0, 0.03, 0.3)}
    rows = []
    for kind in TUMOURS * 5:
        order, ([levels], atlas) = rng.permutation(people.names).tolist(), hold_out(whole, [kind], rng)
        shares = np.concatenate(list(courses.values()))
        draws = spiked(people.take_names(order[-len(shares) :]), levels, shares, rng)
        sheet = {"sample": draws.names, "subject": np.repeat(list(courses), 8), "day": np.arange(len(shares)) % 8}
        found = deconvolve(
            marker_frame(draws),
            marker_frame(atlas.replicates),
            cell_types=dict(zip(atlas.replicates.names, atlas.labels, strict=True)),
            methods="nnls",
            controls=marker_frame(people.take_names(order[:50])),
            sheet=pd.DataFrame(sheet),
        ).monitoring
        assert found is not None
        own = found.query("subject == 'course' and cell_type == @kind").set_index(["day", "against"])["call"]
        flat = found.query("subject != 'course'")
        changed = flat["call"].isin(["risen", "fallen"]).groupby(flat["sample"]).any().mean()
        rows.append([own["3", "first"] == "fallen", "risen" in (own["6", "previous"], own["7", "previous"]), changed])
    print("Response called in {:.2f}, relapse in {:.2f}; steady draws changed in {:.3f}".format(*np.mean(rows, 0)))


def speed(rng: np.random.Generator) -> None:
    atlas = donor_atlas("donors").take_markers(np.arange(3000))
    is_tumour, levels = np.isin(atlas.cell_types, TUMOURS), np.nan_to_num(atlas.pooled.levels, nan=0.5)

    def cohort(prefix: str, tumour: np.ndarray) -> MarkerTable:
        shares = rng.dirichlet(np.where(is_tumour, 1e-9, 8), len(tumour)) * (1 - tumour[:, None])
        shares[np.arange(len(tumour)), rng.choice(np.flatnonzero(is_tumour), len(tumour))] += tumour
        depth, names = rng.poisson(50, (len(tumour), 3000)), [f"{prefix}{n}" for n in range(len(tumour))]
        meth = rng.binomial(depth, np.clip(shares @ levels, 0, 1))
        return MarkerTable.from_counts(atlas.pooled.markers, names, meth, depth)

    samples, controls = cohort("p", rng.uniform(-0.3, 0.3, 1000).clip(0)), cohort("c", np.zeros(100))
    qc = judge(samples, atlas)
    with stopwatch() as adaptive:
        estimate("adaptive", samples, atlas, Settings())
    with stopwatch() as comparison:
        compare_with_controls(samples, learn_controls(controls, atlas, {}), qc)
    print(f"adaptive: {adaptive.cpu:.2f} s; the comparison: {comparison.cpu:.2f} s")


if __name__ == "__main__":
    every = (spikes, cancers, batch, pregnancy, dilution, conversion, sick, arrays, monitoring, speed)
    tasks = {task.__name__: task for task in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=tasks)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.disable()
    for name in args.tasks:
        tasks[name](np.random.default_rng(args.seed))
