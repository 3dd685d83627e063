"""Checks of libraries as `init` sets them up, on a genome whose Y is mostly copies of other places."""

import os
import re

import numpy as np
import pandas as pd
import pytest

from tests.libraries import mutated
from tests.workflow.projects import cytosift, table, write_project
from workflow_lib.demo.reads import BASES, simulate_fragments, write_bam, write_fastq
from workflow_lib.fastq.sex_windows import sex_windows
from workflow_lib.genome.fasta import open_genome

SIZE = 120_000
OWN_Y = 80_000  # where Y's own sequence starts


@pytest.fixture(scope="module")
def chromosomes(tmp_path_factory):
    rng = np.random.default_rng(0)
    first, x, y = (rng.choice(BASES, SIZE, p=[0.29, 0.21, 0.21, 0.29]) for _ in range(3))
    y[:OWN_Y] = np.concatenate([x[:20_000], mutated(x[20_000:60_000], 0.01, rng), np.tile(first[:500], 40)])
    sequences, fasta = {"1": first, "X": x, "Y": y}, tmp_path_factory.mktemp("sex") / "genome.fa"
    fasta.write_bytes(b"".join(b">%b\n%b\n" % (name.encode(), bases.tobytes()) for name, bases in sequences.items()))
    return sequences, fasta


def test_windows_avoid_what_x_and_y_share_and_need_an_x(chromosomes, tmp_path):
    starts = sex_windows(open_genome(chromosomes[1]), 0).groupby("chrom")["start"]
    assert starts.size().min() >= 15 and starts.min()["Y"] >= OWN_Y and starts.min()["X"] >= 60_000
    for text in (">1\nACGT\n>Z\nACGT\n", ">1\nACGT\n>X\nACGT\n"):
        (fasta := tmp_path / f"{text[-7]}.fa").write_text(text)
        assert sex_windows(open_genome(fasta), 0).empty


@pytest.fixture(scope="module")
def project(chromosomes, tmp_path_factory):
    """Its folder, and an environment with a MultiQC that fails."""
    (sequences, fasta), rng, tmp_path = chromosomes, np.random.default_rng(1), tmp_path_factory.mktemp("swapped")

    def library(*copies):
        regions = [(chrom, 0, SIZE) for chrom in copies]
        return simulate_fragments(sequences, [dict.fromkeys(sequences, 0.7)], [1], 30_000, rng, regions=regions)

    write_fastq(library("1", "1", "X", "X"), tmp_path / "woman.fq", None, rng)
    write_bam(library("1", "1", "X", "Y"), tmp_path / "man.bam", dict.fromkeys(sequences, SIZE), rng, paired=False)
    atlas = pd.DataFrame({"chrom": "1", "start": [2000, 9000], "end": [2500, 9500], "a": [0, 1], "b": [1, 0]})
    atlas.to_csv(tmp_path / "atlas.tsv", sep="\t", index=False)
    samples = {"sample": ["woman", "man"], "file": ["woman.fq", "man.bam"], "sex": ["M", "F"]}
    settings = {"genome": str(fasta), "atlas": "atlas.tsv", "build": "test", "methods": ["nnls"]}
    write_project(tmp_path, samples, protocol="fast", scope="markers", **settings)
    (tmp_path / "multiqc").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "multiqc").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert "MultiQC failed" in cytosift(tmp_path, "run", "results/qc.tsv", "results/multiqc.html", env=env)
    return tmp_path, env


def test_a_multiqc_that_failed_is_tried_again_and_nothing_else_is(project):
    plan = cytosift(project[0], "run", "--dry-run", "--quiet", "rules", "--", "results/multiqc.html", env=project[1])
    assert re.findall(r"^(\w+) +1$", plan, re.M)[:2] == ["multiqc", "publish_multiqc"]


def test_a_swap_is_found_in_reads_and_in_alignments(project):
    folder, _ = project
    qc = table(folder / "results/qc.tsv")
    assert list(qc["inferred_sex"]) == ["female", "male"] and qc["reasons"].str.contains("the sheet says").all()
    assert qc[["chrx_coverage", "chry_coverage"]].to_numpy().ravel() == pytest.approx([1, 0, 0.5, 0.5], abs=0.15)
    assert set(pd.read_parquet(folder / "results/calls/man.parquet")["chrom"]) == {"1"}
