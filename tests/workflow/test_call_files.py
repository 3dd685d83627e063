import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.workflow.projects import ROOT, cytosift, planned, table, write_calls_cohort, write_project

TARGET = "results/proportions.tsv"
LOCAL = {"atlas": "atlas.tsv", "genome": "genome.fa"}


def liver(folder):
    return table(folder / TARGET).query("cell_type == 'liver'").set_index("sample")["proportion"].to_dict()


def test_odd_names_and_paths_stay_text(tmp_path):
    shares = {"a b'$(touch x).cov": 0.1, "{sample}.cov": 0.3, 'c"; echo.cov': 0.5, "lane1.cov": 0.6, "lane2.cov": 0.8}
    write_calls_cohort(tmp_path / "my {data}", shares)
    names = ["001", "Tumour {1}/$HOME", "NA", "two lanes", "two lanes"]
    samples = {"sample": names, "file": [f"my {{data}}/{file}" for file in shares]}
    write_project(tmp_path, samples, atlas="my {data}/atlas.tsv", genome="my {data}/genome.fa", methods=["nnls"])
    cytosift(tmp_path, "run")
    assert liver(tmp_path) == pytest.approx(
        {"001": 0.1, "Tumour {1}/$HOME": 0.3, "NA": 0.5, "two lanes": 0.7}, abs=1e-3
    )
    assert (tmp_path / "results/calls/two lanes.parquet").exists()
    assert (
        hashlib.sha256((tmp_path / "my {data}/lane1.cov").read_bytes()).hexdigest()
        in (tmp_path / "results/report.html").read_text()
    )
    assert not list(tmp_path.rglob("x"))
    assert planned(tmp_path) == {}


def test_a_broken_sample_costs_the_others_nothing(tmp_path):
    write_calls_cohort(tmp_path, {"a.cov": 0.2, "b.cov": 0.4})
    (tmp_path / "elsewhere.cov").write_text("chr1\t601\t601\t50\t5\t5\n")
    write_project(tmp_path, {"sample": ["a", "odd", "b"], "file": ["a.cov", "elsewhere.cov", "b.cov"]}, **LOCAL)
    output = cytosift(tmp_path, "run", succeeds=False)
    assert output.count("Error in sample 'odd': None of the 40 markers is covered") == 1
    assert "Log: logs/sum_markers/odd.log" in output and "CalledProcessError" not in output
    assert "exclude_samples" in output
    assert not (tmp_path / TARGET).exists()
    assert not {"count_cpgs", "sum_markers"} & set(planned(tmp_path, "--config", "exclude_samples=odd"))


def test_a_bad_file_stops_the_run_before_any_job(tmp_path):
    write_calls_cohort(tmp_path, {"a.cov": 0.2})
    (tmp_path / "cut.cov").write_bytes((tmp_path / "a.cov").read_bytes()[:-12])
    write_project(tmp_path, {"sample": ["a", "cut"], "file": ["a.cov", "cut.cov"]}, **LOCAL)
    assert "sample 'cut': cut.cov" in cytosift(tmp_path, "run", succeeds=False)
    assert not (tmp_path / "results").exists()


def test_sheets_take_urls(tmp_path, monkeypatch):
    monkeypatch.setenv("CYTOSIFT_CACHE", str(tmp_path / "cache"))
    write_calls_cohort(tmp_path / "served", {"a.cov": 0.25})
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://ann:s3cret@127.0.0.1:{server.server_port}"
        write_project(
            tmp_path,
            {"sample": ["a"], "file": [f"{url}/a.cov"]},
            atlas=f"{url}/atlas.tsv",
            genome=f"{url}/genome.fa",
            methods="nnls",
        )
        try:
            said = cytosift(tmp_path, "run", umask=0o002) + cytosift(tmp_path, "check")
        finally:
            server.shutdown()
    assert liver(tmp_path) == pytest.approx({"a": 0.25}, abs=1e-3)
    written = [path for folder in ("results", "logs", "work") for path in (tmp_path / folder).rglob("*")]
    assert "s3cret" not in said
    assert [path for path in written if path.is_file() and b"s3cret" in path.read_bytes()] == []
    assert [path for path in written if path.stat().st_mode & 0o666 != 0o664] == []


def test_runs_as_a_module_in_another_directory(tmp_path):
    project = tmp_path / "project"
    write_calls_cohort(project, {"a.cov": 0.25})
    config = write_project(project, {"sample": ["a"], "file": ["a.cov"]}, **LOCAL, methods="nnls")
    (project / "config/config.yaml").unlink()
    (tmp_path / "Outer").write_text(
        f"module cytosift:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n    config: {config!r}\n"
        "use rule * from cytosift as cytosift_*\n"
    )
    cytosift(tmp_path, "run", TARGET, "--snakefile", "Outer", "--directory", "project")
    assert liver(project) == pytest.approx({"a": 0.25}, abs=1e-3)


def test_a_given_config_does_not_inherit_the_demo(tmp_path):
    shutil.copytree(ROOT / "config", tmp_path / "config")
    write_calls_cohort(tmp_path, {"a.cov": 0.25})
    (tmp_path / "mine.tsv").write_text("sample\tfile\na\ta.cov\n")
    (tmp_path / "mine.yaml").write_text("samples: mine.tsv\natlas: atlas.tsv\n")
    assert planned(tmp_path, "--configfile", "mine.yaml")["import_atlas"] == 1
    assert not (tmp_path / "demo-data").exists()
