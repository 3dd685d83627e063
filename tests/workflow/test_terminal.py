"""The logger of `cytosift run`, on a workflow small enough to fail in each way."""

import logging
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

from snakemake_interface_logger_plugins.common import LogEvent

from snakemake_logger_plugin_cytosift import LogHandler
from tests.workflow.projects import ROOT

RULES = f"""
rule all:
    input: "tool", "killed", "crashed", "ours"
rule fragile:
    output: "crashed"
    log: "crashed.log"
    shell: "echo all is well so far >{{log}}; kill -SEGV $$"
rule bismark_align:
    output: "tool"
    log: "tool.log"
    retries: 1
    shell: "source {ROOT}/scripts/tool_job.sh {{log}}; echo index is damaged; false"
rule greedy:
    output: "killed"
    shell: "kill -9 $$"
rule count_cpgs:
    output: "ours"
    log: "ours.log"
    shell: "{sys.executable} job.py"
"""
JOB = """
import logging, sys, time
from workflow_lib import logs
from workflow_lib.errors import InputError
with logs.capture("ours.log", "anna"):
    logging.getLogger("workflow_lib.x").warning("few reads,\\nso take care")
    logs.Progress("Reading a.bam", 4, every_seconds=0).update(1)
    time.sleep(%d)
    raise InputError("a.bam is cut short.\\nCopy it again.")
"""


def start(folder, wait, *options, **streams):
    (folder / "Snakefile").write_text(RULES)
    (folder / "job.py").write_text(JOB % wait)
    command = [sys.executable, "-m", "snakemake", *options, "-k", "-c1", "--logger", "cytosift"]
    settings = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm"}
    return subprocess.Popen(command, cwd=folder, env=settings, start_new_session=True, **streams)


def test_each_failure_is_told_once_with_its_cause_and_log(tmp_path):
    run = start(tmp_path, 0, stderr=subprocess.PIPE, text=True)
    said = run.communicate()[1]
    assert run.returncode == 1
    assert said.count("Warning: few reads,\nso take care\n") == 1
    assert said.count("Error in sample 'anna': a.bam is cut short.\nCopy it again.\n  Log: ours.log\n") == 1
    assert said.count("bismark_align failed.\n  index is damaged\n  Log: tool.log\n") == 2
    assert said.count("will be tried again") == 1
    assert "greedy was killed" in said and "4 jobs failed" in said
    assert "fragile was ended by signal 11 (Segmentation fault).\n  all is well so far\n" in said
    assert len(said.splitlines()) < 23


def test_a_failed_group_names_each_member_that_failed_also_while_the_run_stops(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    finish = "from workflow_lib import logs\nwith logs.capture('fine.log'): print('all is well')"
    subprocess.run([sys.executable, "-c", finish], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    (tmp_path / "bad.log").write_text("Error in sample 'bad': it is cut short.\n")
    (tmp_path / "slow.log").write_text("reading\n")
    (tmp_path / "slurm.log").write_text("Error in sample 'bad': it is cut short.\nCANCELLED DUE TO TIME LIMIT\n")
    members = [{"jobid": n, "log": [f"{name}.log"]} for n, name in enumerate(["fine", "unstarted", "bad", "slow"])]
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    handler = LogHandler(SimpleNamespace(), None)
    events = [{"event": LogEvent.JOB_INFO, "rule_name": "count_cpgs", **member} for member in members]
    events += [{"msg": "Will exit after finishing currently running jobs (scheduler).", "levelno": logging.INFO}]
    events += [{"event": LogEvent.GROUP_ERROR, "job_error_info": members, "aux_logs": ["slurm.log"]}]
    for event in events:
        handler.emit(logging.makeLogRecord(event))
    handler.close()
    said = capfd.readouterr().err
    assert "Error in sample 'bad': it is cut short.\n  Log: bad.log, slurm.log\n" in said
    assert "TIME LIMIT\n  Log: slow.log, slurm.log\n2 jobs failed" in said
    assert "fine" not in said and "unstarted" not in said


def test_a_terminal_shows_a_jobs_progress_and_ctrl_c_is_no_failure(tmp_path):
    screen, terminal = pty.openpty()
    run = start(tmp_path, 60, "ours", stderr=terminal, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    os.close(terminal)
    said = b""
    while b"Reading a.bam: 25%" not in said:
        said += os.read(screen, 4096)
    os.killpg(run.pid, signal.SIGINT)
    with suppress(OSError):
        while more := os.read(screen, 4096):
            said += more
    os.close(screen)
    assert run.wait() != 0
    assert said.endswith(b"Stopped. Finished work is kept: run again to go on.\r\n")
    assert b"Error" not in said and b"Traceback" not in said
