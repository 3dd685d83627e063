"""Whatever interrupts a run, the next gives the same answer. These run with `make test-slow`."""

import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.workflow.projects import CYTOSIFT, cytosift
from workflow_lib.files import sha256

pytestmark = pytest.mark.slow
ANSWER = "results/proportions.tsv"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    cytosift(folder, "demo", ".", ANSWER, "--cores", "2")
    return folder


def fresh(clean, folder):
    for name in ("config", "demo-data"):
        shutil.copytree(clean / name, folder / name)
    return folder


def assert_same(folder, clean):
    assert (folder / ANSWER).read_bytes() == (clean / ANSWER).read_bytes()
    for original in (clean / "demo-data").iterdir():
        assert sha256(folder / "demo-data" / original.name) == sha256(original)


def test_twenty_kills_on_one_core_change_nothing(clean, tmp_path, monkeypatch):
    fresh(clean, tmp_path)
    monkeypatch.setenv("CYTOSIFT_CACHE", str(tmp_path / "cache"))
    moments = random.Random(0)
    for _ in range(20):
        run = psutil.Popen([CYTOSIFT, "run", ANSWER, "-p", "-c1"], cwd=tmp_path, stdout=-1, stderr=subprocess.STDOUT)
        next(line for line in run.stdout if line.startswith((b"Execute ", b"Nothing to be done")))
        time.sleep(moments.uniform(0, 3))
        with suppress(psutil.NoSuchProcess):
            run.suspend()
            for process in [run, *run.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        run.communicate()
        cytosift(tmp_path, "run", "--unlock")
    cytosift(tmp_path, "run", ANSWER, "--cores", "1")
    assert_same(tmp_path, clean)


def test_two_runs_share_an_empty_cache(clean, tmp_path, monkeypatch):
    monkeypatch.setenv("CYTOSIFT_CACHE", str(tmp_path / "cache"))
    folders = [fresh(clean, tmp_path / name) for name in "ab"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda folder: cytosift(folder, "run", ANSWER, "--cores", "1"), folders))
    for folder in folders:
        assert_same(folder, clean)
    assert len([path for path in (tmp_path / "cache/indexes").iterdir() if path.is_dir()]) == 1


def test_a_full_disk_leaves_nothing_that_looks_finished(clean, tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("needs root, to mount a small disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g", "tmpfs", tmp_path], check=True)
    try:
        fresh(clean, tmp_path)
        (tmp_path / "scratch").mkdir()
        monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
        monkeypatch.setenv("CYTOSIFT_CACHE", str(tmp_path / "cache"))
        for spare_kb in (600, 3000, 6000):
            size = shutil.disk_usage(tmp_path).used + 1000 * spare_kb
            subprocess.run(["mount", "-o", f"remount,size={size}", tmp_path], check=True)
            assert subprocess.run([CYTOSIFT, "run", ANSWER], cwd=tmp_path, capture_output=True).returncode
            assert not (tmp_path / ANSWER).exists()
            subprocess.run(["mount", "-o", "remount,size=1g", tmp_path], check=True)
            cytosift(tmp_path, "run", "--unlock")
        cytosift(tmp_path, "run", ANSWER)
        assert_same(tmp_path, clean)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_file_cut_past_its_first_reads_fails_that_sample_alone(clean, tmp_path):
    fresh(clean, tmp_path)
    reads = tmp_path / "demo-data/control_3_L1_R2.fastq.gz"
    whole = reads.read_bytes()
    reads.write_bytes(whole[:-2000])
    output = cytosift(tmp_path, "run", ANSWER, succeeds=False)
    assert "sample 'control_3'" in output and "truncated" in output and "exclude_samples" in output
    assert not (tmp_path / "results/calls/control_3.parquet").exists() and not (tmp_path / ANSWER).exists()
    reads.write_bytes(whole)
    cytosift(tmp_path, "run", ANSWER)
    assert_same(tmp_path, clean)
