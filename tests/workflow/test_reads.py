import pandas as pd
import pytest

from tests.workflow.projects import cytosift, planned, table, write_project
from workflow_lib.calls.cpgs import Calls

TARGET = "results/counts.tsv"


def test_chunks_and_the_sieve_give_the_same_counts_and_rerun_when_they_must(genome, fragments, lane, odd_folder):
    library = fragments(3000, duplicates=0.1, conversion=0.98)
    lanes = [lane(library[:2000], "a"), lane(library[2000:], "b", suffix=".txt")]
    samples = [{"sample": "$(one) {x}", "file": file, "file2": file2} for file, file2 in lanes]
    atlas = pd.DataFrame({"chrom": "chr1", "start": [2000, 9000], "end": [2500, 9500], "a": [0, 1], "b": [1, 0]})
    atlas.to_csv(odd_folder / "atlas.tsv", sep="\t", index=False)
    chunk_gb = 0.6e-9 * sum(file.stat().st_size for file in lanes[0])
    config = {"genome": str(genome.fasta), "atlas": "atlas.tsv", "protocol": "fast", "build": "test"}

    def run(**settings):
        write_project(odd_folder, samples, **config | settings)
        cytosift(odd_folder, "run", TARGET, "--cores", "2")
        (calls,) = (odd_folder / "results/calls").glob("*.parquet")
        return table(odd_folder / TARGET), Calls(calls).notes

    def plan(**settings):
        write_project(odd_folder, samples, **config | settings)
        return planned(odd_folder, "--", TARGET)

    sieved, partial = run(scope="markers")
    assert partial["non_cpg_methylation"] == pytest.approx(0.02, abs=0.003)
    assert "mapping_rate" not in partial and partial["duplication_rate"] == pytest.approx(0.1, abs=0.04)
    assert partial["marker_yield"] == pytest.approx(1, abs=0.3)
    atlas.assign(end=atlas.end + 100).to_csv(odd_folder / "other.tsv", sep="\t", index=False)
    assert plan(scope="markers", atlas="other.tsv")["sieve_lane"] == 2

    whole, notes = run(chunk_gb=chunk_gb)
    assert len(list(odd_folder.glob("work/fast/*_lane1_[0-9].json"))) == 2
    assert whole.equals(sieved)
    assert notes["reads"] == partial["reads"] == 3000
    assert notes["duplication_rate"] == pytest.approx(0.1, abs=0.01)
    assert not list(odd_folder.glob("work/fast/*.bam"))
    assert "minibwa_align" not in plan(chunk_gb=chunk_gb, atlas="other.tsv", kit_overrides={"mask_r1": 5})
    assert "minibwa_align" in plan(chunk_gb=chunk_gb, kit_overrides={"clip_3p_r1": 5})
