"""Time and size of the report for a small and a large simulated cohort."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from workflow_lib.analysis.results import Results
from workflow_lib.report.page import write_report
from workflow_lib.stats.against_controls import with_controls
from workflow_lib.stats.findings import StudySettings, analyse
from workflow_lib.stats.study import read_study
from workflow_lib.tables import Atlas, MarkerTable

PROVENANCE = {"settings": {"seed": 0}, "inputs": {}, "versions": {}, "multiqc": None}
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
BROWSER_FLAGS += ["--disable-background-networking", "--disable-component-update"]


def simulate(samples, cell_types, groups=("control", "case"), markers_per_type=100):
    """Results and a sheet. The first cell type is raised outside the first group, and shortens survival."""
    random = np.random.default_rng(0)
    n, k, m = len(samples), len(cell_types), len(cell_types) * markers_per_type
    group = np.arange(n) % len(groups)
    truth = random.gamma(np.linspace(0.5, 3, k) ** 2, size=(n, k))
    truth[:, 0] += 0.3 * (group > 0) * truth.sum(axis=1)
    truth /= truth.sum(axis=1, keepdims=True)
    own = np.arange(m) // markers_per_type == np.arange(k)[:, None]
    levels = np.where(own, random.beta(2, 12, (k, m)), random.beta(20, 2, (k, m)))
    markers = pd.DataFrame({"chrom": "chr1", "start": np.arange(m) * 1000, "end": np.arange(m) * 1000 + 500})
    depth = random.poisson(80, (n, m))
    counts = MarkerTable.from_counts(markers, samples, random.binomial(depth, truth @ levels), depth)
    estimates = []
    for method, width in (("adaptive", 0.01), ("nnls", np.nan)):
        shares = np.maximum(truth + random.normal(0, 0.004, (n, k)), 0)
        shares = (shares / shares.sum(axis=1, keepdims=True)).ravel()
        table = {"sample": np.repeat(samples, k), "method": method, "cell_type": np.tile(cell_types, n)}
        table |= {"proportion": shares, "lower": np.maximum(shares - width, 0), "upper": shares + width}
        estimates.append(pd.DataFrame(table).assign(verdict="ok"))
    qc = pd.DataFrame({"sample": samples, "verdict": "ok", "reasons": "", "markers_covered": m, "depth": 80.0})
    limits = estimates[0].drop(columns="method").assign(detection_limit=0.012)
    atlas = Atlas(MarkerTable(markers, tuple(cell_types), levels), tuple(cell_types))
    sheet = {"sample": samples, "group": np.array(groups)[group], "age": random.integers(30, 80, n)}
    sheet |= {"time": random.exponential(30 * np.exp(-4 * truth[:, 0])).round(1), "event": random.binomial(1, 0.7, n)}
    sheet |= {"concentration": random.lognormal(2, 0.4, n).round(1)}
    results = Results(counts, atlas, pd.concat(estimates, ignore_index=True), qc, detection_limits=limits)
    return results, pd.DataFrame(sheet, index=range(2, n + 2)).astype(str)


def monitored(results, sheet):
    """With the comparison and time courses: each subject has four draws, but each control has one."""
    patient = sheet["group"] != "control"
    draw = patient.cumsum() - 1
    sheet = sheet[["sample", "group", "concentration"]].assign(
        subject=("subject " + (draw // 4).astype(str)).where(patient, sheet["sample"]),
        day=(28 * (draw % 4)).astype(str),
    )
    return with_controls(results, {}, read_study(sheet, StudySettings())), sheet


def browse(report):
    """Print the CPU time that the page's main thread takes for each thing that a reader does."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        actions = {
            "load": lambda: page.goto(report.absolute().as_uri(), timeout=0),
            "hover": lambda: page.hover("[data-name=proportions_by_group] .plot"),
            "sort": lambda: page.click("#shares th:nth-child(4)"),
            "filter": lambda: page.fill("#shares input", "case"),
            "open a sample": lambda: page.click("#shares button.sample"),
        }
        before = 0
        for name, action in actions.items():
            action()
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
            print(f"{name}: {metrics['TaskDuration'] - before:.2f} s")
            before = metrics["TaskDuration"]


def main():
    from harness import stopwatch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[15, 1000])
    parser.add_argument("--types", type=int, default=40)
    parser.add_argument("--survival", action="store_true", help="add survival, concentration and age to the sheet")
    parser.add_argument(
        "--controls", action="store_true", help="compare with the controls, and follow subjects instead"
    )
    parser.add_argument("--out", type=Path, help="keep the reports here")
    parser.add_argument("--browser", action="store_true", help="time the last page in the chromium on PATH")
    args = parser.parse_args()
    print("samples  statistics CPU s  report CPU s  ratio to the first  MB")
    with tempfile.TemporaryDirectory() as scratch:
        # An untimed run first, so that imports are not charged to the small cohort.
        results, sheet = simulate([f"sample {i}" for i in range(20)], ["A", "B"])
        write_report(scratch, results, analyse(results, sheet, StudySettings()), PROVENANCE)
        first = None
        for n in args.samples:
            results, sheet = simulate([f"sample {i}" for i in range(n)], [f"type {i}" for i in range(args.types)])
            folder = Path(args.out or scratch, str(n))
            if args.controls:
                results, sheet = monitored(results, sheet)
            with stopwatch() as statistics:
                if args.controls:
                    findings = analyse(results, sheet, StudySettings())
                elif args.survival:
                    findings = analyse(results, sheet, StudySettings(variables=["age"]))
                else:
                    findings = analyse(results, sheet[["sample", "group"]], StudySettings())
            with stopwatch() as report:
                write_report(folder, results, findings, PROVENANCE)
            first = first or report.cpu
            size = (folder / "report.html").stat().st_size / 1e6
            print(f"{n:7}  {statistics.cpu:16.1f}  {report.cpu:12.1f}  {report.cpu / first:18.1f}  {size:.1f}")
        if args.browser:
            browse(folder / "report.html")


if __name__ == "__main__":
    main()
