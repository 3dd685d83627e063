from pathlib import Path

import pytest

from workflow_lib.atlas import public
from workflow_lib.errors import InputError
from workflow_lib.project.check import check_project
from workflow_lib.project.loading import load_project


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"r.fq": "@r\nATTG\n+\nIIII\n", "a.cov": "chr1\t1\t1\t0\t0\t1\n", "own.fa": ">T4\nACGT\n"}
    for name, text in files.items():
        Path(name).write_text(text)

    def load(file="r.fq", **config):
        Path("samples.csv").write_text(f"sample,file\na,{file}\n")
        return load_project({"samples": "samples.csv", "atlas": "celfie", **config})

    return load


def test_only_a_named_genome_for_reads_gets_the_controls(load):
    def added(*file, **config):
        return [Path(path).name for path in load(*file, **config).spike_ins]

    assert added(genome="hg38") == ["lambda-and-pUC19.fa"]
    assert added(genome="hg38", spike_ins="own.fa") == ["own.fa", "lambda-and-pUC19.fa"]
    assert added(genome="hg38", spike_ins=[]) == added("a.cov", genome="hg38") == added(genome="own.fa") == []
    with pytest.raises(InputError, match="can only be added to a genome"):
        load("a.cov", spike_ins=["own.fa"])
    assert load(genome="hg38").calls_keys != load(genome="hg38", spike_ins=["own.fa"]).calls_keys


def test_every_run_says_that_the_controls_could_not_be_downloaded(load, caplog):
    project = load(genome="hg38")
    check_project(project)
    assert "lacks lambda" not in caplog.text
    (stand_in := Path(project.spike_ins[0])).parent.mkdir(parents=True)
    stand_in.touch()
    check_project(project)
    assert "lacks lambda" in caplog.text


def test_the_controls_are_cut_from_their_download_and_are_not_needed_offline(tmp_path, monkeypatch, caplog):
    def offline(*_):
        raise InputError("no network")

    monkeypatch.setenv("CYTOSIFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(public, "fetch", offline)
    assert public.fetch_control_dnas().read_text() == "" and "are not added" in caplog.text
    (tmp_path / "all.fa").write_text(">phage_lambda J\nAC\nGT\n>phage_T4\nAA\n>plasmid_puc19c\nCG\n")
    monkeypatch.setattr(public, "fetch", lambda *_: tmp_path / "all.fa")
    assert public.fetch_control_dnas().read_text() == ">phage_lambda\nACGT\n>plasmid_puc19c\nCG\n"
