import os
import shutil

import pytest

from tests.workflow.projects import ROOT, cytosift, planned
from workflow_lib.project import provenance


def fingerprint(path):
    provenance._fingerprint.cache_clear()
    return provenance.fingerprints([str(path)])


@pytest.mark.parametrize("size", [100, 5_000_000])
def test_a_file_of_the_same_size_and_time_is_told_apart_and_a_copy_is_not(tmp_path, size):
    for name in "ab":
        (tmp_path / name).write_bytes(name.encode() * size)
        os.utime(tmp_path / name, (0, 0))
    shutil.copy2(tmp_path / "a", tmp_path / "copy")
    assert fingerprint(tmp_path / "copy") == fingerprint(tmp_path / "a") != fingerprint(tmp_path / "b")


def test_which_edits_of_the_library_realign(genome, fragments, lane, tmp_path, monkeypatch):
    clone = tmp_path / "clone"
    for name in ("workflow_lib", "rules", "scripts", "envs", "config", "profiles"):
        shutil.copytree(ROOT / name, clone / name)
    shutil.copy(ROOT / "Snakefile", clone)
    monkeypatch.setenv("PYTHONPATH", str(clone))
    lane(fragments(500), paired=False)[0].rename(tmp_path / "a.fq.gz")
    (tmp_path / "samples.tsv").write_text("sample\tfile\na\ta.fq.gz\n")
    (tmp_path / "atlas.tsv").write_text("chrom\tstart\tend\ta\tb\nchr1\t0\t14000\t0\t1\nchr1\t14000\t28000\t1\t0\n")
    settings = ["--config", "samples=samples.tsv", "atlas=atlas.tsv", f"genome={genome.fasta}", "protocol=fast"]
    cytosift(tmp_path, "run", "results/counts.tsv", *settings)

    def after(name, old, new):
        path = clone / "workflow_lib" / name
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new, 1))
        jobs = planned(tmp_path, *settings, "--", "results/counts.tsv")
        path.write_text(text)
        return jobs

    assert not {"minibwa_align", "count_cpgs"} & set(after("align/minibwa.py", '"""', '""" '))
    assert "clear_results" in after("report/templates/report.css", "{", "{ ")
    assert "minibwa_align" in after("fastq/kits.py", "AGATCGGAAGAGC", "AGATCGGAAGAG")
    assert "minibwa_align" in after("project/provenance.py", '"alignment": ', '"alignment": 1 + ')
