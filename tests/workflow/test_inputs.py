"""Each kind of input through the whole workflow, against a known truth."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.caller import alignments
from tests.workflow.projects import cytosift, planned, table, write_project
from workflow_lib.demo.reads import find_cpgs
from workflow_lib.demo.references import write_methylome


def test_bam_cram_and_bigwig_over_the_users_own_markers(tmp_path):
    genome = alignments.make_genome(tmp_path)
    lines, truth = alignments.library(400)
    alignments.write(tmp_path / "a.bam", lines)
    alignments.write(tmp_path / "a.cram", lines, reference_filename=str(genome.fasta))
    sites = pd.DataFrame([(c, at) for c in ("chr1", "chr2") for at in alignments.cpgs(c)], columns=["chrom", "pos"])
    lengths = {chrom: len(bases) for chrom, bases in alignments.SEQUENCES.items()}
    for name, meth in {"high": 18, "low": 2}.items():
        pair = [tmp_path / f"{name}.{track}.bw" for track in ("bs_call", "bs_cov")]
        write_methylome(sites.assign(strand="+", meth=meth, depth=20), *pair, lengths)
    markers = [("chr1", start, start + 200) for start in range(100, 2800, 300)]
    pd.DataFrame(markers).to_csv(tmp_path / "mine.bed", sep="\t", header=False, index=False)
    references = [
        {"sample": name, "cell_type": name, "file": f"{name}.bs_call.bw", "file2": f"{name}.bs_cov.bw"}
        for name in ("high", "low")
    ]
    settings = {"genome": "genome.fa", "markers": {"bed": "mine.bed"}, "kit_overrides": {"mask_r2": 0}}
    samples = {"sample": ["bam", "cram"], "file": ["a.bam", "a.cram"]}
    write_project(tmp_path, samples, references, methods="nnls", **settings)
    cytosift(tmp_path, "run", "results/counts.tsv")

    calls = alignments.summed(truth)
    expected = [np.sum([calls.get((c, at), (0, 0)) for at in range(a, b)], axis=0).tolist() for c, a, b in markers]
    counts = table(tmp_path / "results/counts.tsv")
    assert counts[["bam_meth", "bam_depth"]].to_numpy().tolist() == expected
    assert counts[["cram_meth", "cram_depth"]].to_numpy().tolist() == expected
    atlas = pd.read_csv(tmp_path / "results/atlas.tsv", sep="\t", comment="#")
    assert atlas["high_meth"].tolist() == [18 * len(alignments.cpgs(*marker)) for marker in markers]


def test_taps_and_rrbs_reads_under_the_fast_protocol(genome, sequences, fragments, lane, odd_folder, rng):
    unique = [("chr1", 500, 28_000)]
    rrbs = fragments(300, level=0.25, regions=unique)
    # TAPS converts the methylated cytosines alone.
    taps = fragments(600, level=0, regions=unique, conversion=0)
    bases, cpgs = taps.bases.copy(), set(find_cpgs(sequences["chr1"]))
    for row, (start, top) in enumerate(zip(taps.start, taps.top, strict=True)):
        for column in range(bases.shape[1]):
            if start + column - (not top) in cpgs and rng.random() < 0.25:
                bases[row, column] = ord("T" if top else "A")
    libraries = {"taps": replace(taps, bases=bases), "rrbs": rrbs[np.arange(600) // 2]}
    samples = [
        dict(zip(("sample", "kit", "file", "file2"), (kit, kit, *lane(library, kit)), strict=True))
        for kit, library in libraries.items()
    ]
    (odd_folder / "atlas.tsv").write_text("chrom\tstart\tend\ta\tb\nchr1\t0\t14000\t0\t1\nchr1\t14000\t28000\t1\t0\n")
    write_project(odd_folder, samples, genome=str(genome.fasta), atlas="atlas.tsv", protocol="fast", build="test")
    cytosift(odd_folder, "run", "results/counts.tsv")
    counts = table(odd_folder / "results/counts.tsv").sum(numeric_only=True)
    for kit in libraries:
        assert counts[f"{kit}_meth"] / counts[f"{kit}_depth"] == pytest.approx(0.25, abs=0.03)
    assert counts["rrbs_depth"] / counts["taps_depth"] == pytest.approx(1, abs=0.1)  # its duplicates are kept


def test_arrays_through_a_manifest_with_covariates_survival_and_concentration(tmp_path, rng):
    n, probes, pos = 40, [f"cg{number:08}" for number in range(60)], 100 + 1000 * np.arange(60)
    liver, age, case = np.where(np.arange(60) % 2, 0.9, 0.1), rng.uniform(30, 80, n).round(), np.arange(n) % 2
    shares = 0.1 + 0.2 * case + 0.004 * age + rng.normal(0, 0.01, n)
    names = [f"s{number}" for number in range(n)]
    levels = pd.DataFrame(np.outer(liver, shares) + np.outer(1 - liver, 1 - shares), probes, names)
    levels.to_csv(tmp_path / "betas.csv", index_label="probe")
    places = pd.DataFrame({"chrom": "chr1", "start": pos, "end": pos + 2})
    places.assign(probe=probes).to_csv(tmp_path / "manifest.tsv", sep="\t", index=False)
    places.assign(liver=liver, blood=1 - liver).to_csv(tmp_path / "atlas.tsv", sep="\t", index=False)
    time = rng.exponential(np.exp(-8 * shares)).round(6) + 1e-6
    sheet = {"sample": names, "file": "betas.csv", "group": np.where(case, "case", "other"), "age": age}
    sheet |= {"time": time, "event": 1, "concentration": 3.3}
    settings = {"atlas": "atlas.tsv", "manifest": "manifest.tsv", "methods": "nnls", "cell_groups": {"l": ["liver"]}}
    write_project(tmp_path, sheet, statistics={"covariates": ["age"], "baseline": "other"}, **settings)
    cytosift(tmp_path, "run")

    def liver_rows(name):
        return table(tmp_path / f"results/{name}.tsv").query("cell_type == 'liver'")

    assert liver_rows("proportions")["proportion"].to_numpy() == pytest.approx(shares, abs=1e-4)
    adjusted = np.linalg.lstsq(np.column_stack([case, age, np.ones(n)]), shares)[0][0]
    assert liver_rows("group_tests")["effect"].item() == pytest.approx(adjusted, abs=1e-4)
    assert liver_rows("genome_equivalents")["genomes_per_ml"].to_numpy() == pytest.approx(1000 * shares, abs=0.1)
    high = shares > np.median(shares)
    survival = liver_rows("survival_tests").iloc[0]
    assert survival["hazard_ratio"] > 1 and stats.logrank(time[high], time[~high]).pvalue < 0.05
    assert survival["events"] == n and survival["logrank_p"] < 0.05
    assert len(table(tmp_path / "results/grouped.tsv")) == n

    (tmp_path / "manifest.tsv").write_text(places.assign(probe=probes[::-1]).to_csv(sep="\t", index=False))
    os.utime(tmp_path / "manifest.tsv", (0, 0))
    assert {"gather_tables", "estimate_proportions"} <= set(planned(tmp_path))
