import pandas as pd

from tests.workflow.projects import BISMARK, cytosift, table, write_project
from workflow_lib.caller.usable import CORRECTIONS

RUNS = ("SRR14580504", "SRR14580505")


def real_reads(folder, data, **config):
    files = {
        column: [str(data / f"reads/{run}_{mate}.fastq.gz") for run in RUNS]
        for mate, column in [(1, "file"), (2, "file2")]
    }
    settings = {"genome": str(data / "reads/genome.fa.gz"), "atlas": str(data / "reads/atlas.tsv"), "build": "panel"}
    write_project(folder, {"sample": RUNS, **files}, **settings, **config)
    cytosift(folder, "run", "results/proportions.tsv")
    assert (
        table(folder / "results/proportions.tsv")
        .groupby(["sample", "method"])["proportion"]
        .sum()
        .between(0.999, 1.001)
        .all()
    )
    for run in RUNS:
        names = ["chrom", "pos", "end", "percent", "meth", "unmeth"]
        expected = pd.read_csv(data / f"reads/{run}_expected.bedGraph.gz", sep="\t", names=names, skiprows=1)
        expected["depth"] = expected["meth"] + expected["unmeth"]
        yield pd.read_parquet(folder / f"results/calls/{run}.parquet").merge(expected, "outer", ["chrom", "pos"])


def test_fast_agrees_with_the_papers_chain_on_real_reads(tmp_path, data):
    for both in real_reads(tmp_path, data, protocol="fast"):
        deep = both.query("depth_x >= 10 and depth_y >= 10")
        assert len(deep) > 1000
        assert (deep["meth_x"] / deep["depth_x"]).corr(deep["meth_y"] / deep["depth_y"]) >= 0.99
    qc = table(tmp_path / "results/qc.tsv")
    assert set(qc["verdict"]) == {"warn"}
    assert qc["reasons"].str.contains("non-CpG methylation").all()


def test_bismark_reproduces_the_expected_calls(tmp_path, data, need):
    need(*BISMARK)
    uncorrected = {"kit_overrides": {"mask_r2": 0}, "calling": dict.fromkeys(CORRECTIONS, False)}
    for both in real_reads(tmp_path, data, protocol="bismark", **uncorrected):
        assert both.eval("meth_x == meth_y and depth_x == depth_y").all()


def test_an_array_study_with_purity(tmp_path, data):
    sheet = table(data / "emeth/purity.tsv").assign(file=str(data / "emeth/samples.tsv"))
    write_project(tmp_path, sheet, atlas=str(data / "emeth/reference.tsv"), methods=["emeth", "qp"])
    cytosift(tmp_path, "run", "results/proportions.tsv")
    found = table(tmp_path / "results/proportions.tsv").query("method == 'emeth'")
    found = found.pivot(index="sample", columns="cell_type", values="proportion")
    truth = pd.read_csv(data / "emeth/true_proportions.tsv", sep="\t", index_col=0)
    assert ((found - truth) ** 2).to_numpy().mean() ** 0.5 <= 0.027
    assert len(table(tmp_path / "results/emeth/tumour_levels.tsv")) == 1214
