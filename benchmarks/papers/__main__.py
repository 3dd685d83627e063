"""Repeat the experiments of the CelFiE and EMeth papers: python -m benchmarks.papers

Writes summary.tsv, with the papers' figures beside ours, and one picture for each experiment.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.papers import celfie, emeth, methods
from workflow_lib.io.spreadsheet import write_table

EXPERIMENTS = {function.__name__: function for module in (celfie, emeth, methods) for function in module.EXPERIMENTS}
KEYS = ["measure", "setting", "series"]


def draw(title: str, summary: pd.DataFrame, path: Path) -> None:
    panels = summary.groupby("measure", sort=False)
    figure = Figure(figsize=(5.5 * len(panels), 4.5), layout="constrained")
    figure.suptitle(title, wrap=True)
    for axes, (measure, panel) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        settings = pd.Index(panel["setting"].unique())
        for number, (series, rows) in enumerate(panel.groupby("series", sort=False)):
            x = settings.get_indexer(rows["setting"]) + 0.5 * ((number + 0.5) / panel["series"].nunique() - 0.5)
            axes.errorbar(x, rows["mean"], rows["sd"].fillna(0), fmt="o", ms=4, color=f"C{number}", label=series)
            axes.plot(x, rows["paper"], "x", color=f"C{number}")
        axes.set_xticks(range(len(settings)), settings, rotation=60, ha="right")
        axes.set_ylabel(measure)
        axes.legend(title="mean ± sd; crosses: paper", fontsize="small", title_fontsize="small")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--replicates", type=int, default=10, help="the papers have 50 and 25")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "output" / "papers")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    published = pd.read_csv(Path(__file__).with_name("published.tsv"), sep="\t", dtype={"setting": str})
    summaries = []
    for name in args.only:
        experiment = EXPERIMENTS[name]
        rows = pd.DataFrame(experiment(np.random.default_rng(args.seed), args.replicates), columns=[*KEYS, "value"])
        summary = rows.groupby(KEYS, sort=False)["value"].agg(mean="mean", sd="std", n="count").reset_index()
        summary.insert(0, "experiment", name)
        summary = summary.merge(published, how="left")
        print(summary.to_string(index=False, float_format="{:.3g}".format, na_rep=""), flush=True)
        draw(experiment.__doc__.splitlines()[0], summary, args.out / f"{name}.png")
        summaries.append(summary)
    write_table(args.out / "summary.tsv", pd.concat(summaries))


if __name__ == "__main__":
    main()
