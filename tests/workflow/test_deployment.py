"""Installations, conda and SLURM, each for real. These run with `make test-slow`."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.workflow.projects import ROOT, cytosift, largest_error

pytestmark = pytest.mark.slow
SLURM_CONF = Path("/etc/slurm/slurm.conf")


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_demo_runs_from_an_install_that_is_not_activated_and_read_only(tmp_path, source, need):
    need("git", "unshare")
    pytest.importorskip("uv")
    if source == "git":
        package = f"git+{ROOT.as_uri()}"
    else:
        uv("build", f"--{source}", "--out-dir", tmp_path / "dist", ROOT)
        (package,) = (tmp_path / "dist").glob("cytosift*")
    env = tmp_path / "env"
    uv("venv", "--python", sys.executable, env)
    uv("pip", "install", "--python", env, "--compile-bytecode", "--constraint", ROOT / "requirements.txt", package)
    # Permissions do not stop root, but a read-only mount does.
    script = 'mount --bind -o ro "$1" "$1" && ! touch "$1/x" && exec "$1/bin/cytosift" demo demo'
    bare = {"PATH": os.defpath, "HOME": str(tmp_path)}
    subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", env], cwd=tmp_path, env=bare, check=True
    )
    assert largest_error(tmp_path / "demo").max() < 0.03


def test_the_demo_runs_in_conda_environments(tmp_path, need):
    need("conda")
    output = cytosift(tmp_path, "demo", "demo", "--use-conda")
    assert "Activating conda environment" in output
    assert largest_error(tmp_path / "demo").max() < 0.03


@pytest.fixture
def slurm(tmp_path_factory, need):
    """One node on the loopback address. The job-step plugin reads the config only from its usual place."""
    need("mungekey", "munged", "slurmctld", "slurmd", "sbatch")
    pytest.importorskip("snakemake_executor_plugin_slurm")
    if os.geteuid() or SLURM_CONF.is_symlink() or SLURM_CONF.exists():
        pytest.skip(f"needs root, and a machine with no {SLURM_CONF} of its own")
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(
        f"""ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
MinJobAge=3600
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""
    )
    subprocess.run(["mungekey", "--create", "--keyfile", folder / "munge.key"], check=True)
    munge = [
        f"--{option}={folder}/munge.{end}"
        for option, end in [("key-file", "key"), ("socket", "sock"), ("pid-file", "pid"), ("seed-file", "seed")]
    ]
    SLURM_CONF.symlink_to(folder / "slurm.conf")
    daemons = []
    try:
        # munged wants every folder above its socket open to all, which pytest's are not.
        for command in (["munged", "--foreground", "--force", *munge], ["slurmctld", "-D"], ["slurmd", "-D"]):
            with (folder / f"{command[0]}.log").open("w") as log:
                daemons.append(subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True))
            time.sleep(1)
        for _ in range(30):
            if subprocess.run(["sinfo", "-h", "-o", "%t"], capture_output=True, text=True).stdout.strip() == "idle":
                break
            time.sleep(1)
        yield
    finally:
        subprocess.run(["scancel", "--partition", "main"], timeout=30)
        SLURM_CONF.unlink()
        for daemon in reversed(daemons):
            with suppress(ProcessLookupError):
                os.killpg(daemon.pid, signal.SIGTERM)
            daemon.wait()


def test_the_demo_runs_on_slurm_and_a_killed_job_gets_more_memory(tmp_path, slurm, need):
    need("conda")

    def jobs():
        listing = subprocess.run(["squeue", "-h", "-t", "all", "-o", "%i %m %T %k"], capture_output=True, text=True)
        return [line.split() for line in listing.stdout.splitlines() if "rule_select_markers" in line]

    # This node has two cores and no accounting database.
    site = ["--cores", "2", "--slurm-status-command", "squeue", "--slurm-init-seconds-before-status-checks", "2"]
    site += ["--seconds-between-status-checks", "2", "--latency-wait", "5"]
    with ThreadPoolExecutor() as pool:
        run = pool.submit(cytosift, tmp_path, "demo", "demo", "--profile", "profiles/slurm", *site, timeout=1500)
        while not run.done() and not (running := [job for job in jobs() if job[2] == "RUNNING"]):
            time.sleep(0.3)
        if not run.done():
            subprocess.run(["scancel", "--signal", "KILL", "--full", running[0][0]], check=True)
        run.result()
    first, second = (int(memory.removesuffix("M")) for _, memory, *_ in sorted(jobs(), key=lambda job: int(job[0])))
    assert second >= 1.9 * first
    assert largest_error(tmp_path / "demo").max() < 0.03
