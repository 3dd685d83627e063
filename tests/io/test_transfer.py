"""Broken transfers, against HTTP and FTP servers of our own."""

import base64
import logging
import os
import random
import resource
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from workflow_lib.errors import InputError
from workflow_lib.io import transfer
from workflow_lib.io.addresses import settings_without_secrets, without_secrets
from workflow_lib.io.downloads import fetch

SIZE = 1_000_000
OLD, NEW = (random.Random(seed).randbytes(SIZE) for seed in (1, 2))
PASSWORD, ENCODED = "s3cr@t/", "s3cr%40t%2F"


@dataclass
class Remote:
    file: Path
    url: str = ""
    cuts: list[int] = field(default_factory=list)  # the bytes sent before each next connection drops
    starts: list[int] = field(default_factory=list)  # of each transfer
    resumes: bool = True
    dated: bool = True

    def publish(self, content, date):
        self.file.write_bytes(content)
        os.utime(self.file, (date, date))

    def body(self, start):
        self.starts.append(start)
        return self.file.read_bytes()[start:][: self.cuts.pop(0) if self.cuts else None]


def serve_http(remote):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Basic {base64.b64encode(f'ann:{PASSWORD}'.encode()).decode()}":
                return self.send_error(401)
            if self.path == "/moved":
                self.send_response(302)
                self.send_header("Location", "/my%20calls.gz")
                return self.end_headers()
            if self.path != "/my%20calls.gz":
                return self.send_error(404)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * remote.resumes
            size = remote.file.stat().st_size
            if start >= size:
                return self.send_error(416)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(size - start))
            if start:
                self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            if remote.dated:
                self.send_header("Last-Modified", self.date_time_string(remote.file.stat().st_mtime))
            self.end_headers()
            self.wfile.write(remote.body(start))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client may hang up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def serve_ftp(remote):
    class Handler(FTPHandler):
        authorizer, auth_failed_timeout, start = DummyAuthorizer(), 0, 0

        def ftp_REST(self, line):
            self.start = int(line) * remote.resumes
            self.respond("350 Restarting." if remote.resumes else "502 Not implemented.")

        def ftp_MDTM(self, path):
            return super().ftp_MDTM(path) if remote.dated else self.respond("502 Not implemented.")

        def ftp_RETR(self, file):
            self.push_dtp_data(remote.body(self.start))

    Handler.authorizer.add_user("ann", PASSWORD, str(remote.file.parent))
    server, stop = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop()), threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    yield server.address[1]
    stop.set()
    thread.join()


@pytest.fixture(params=["http", "ftp"])
def remote(request, tmp_path, monkeypatch):
    monkeypatch.setenv("CYTOSIFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "PAUSES", (0, 0))
    (tmp_path / "served").mkdir()
    remote = Remote(tmp_path / "served/my calls.gz")
    remote.publish(OLD, 1_000_000_000)
    for port in {"http": serve_http, "ftp": serve_ftp}[request.param](remote):
        remote.url = f"{request.param}://ann:{ENCODED}@127.0.0.1:{port}/my%20calls.gz"
        yield remote


def interrupt(remote):
    remote.cuts = [600_000, 0, 0, 0]
    with pytest.raises(InputError, match="could not be downloaded"):
        fetch(remote.url)
    remote.cuts, remote.starts = [], []


@pytest.mark.parametrize("space", ["%20", " "])
def test_address_may_have_a_port_a_login_and_a_space(remote, space):
    path = fetch(remote.url.replace("%20", space))
    assert (path.read_bytes() == OLD, [file.name for file in path.parent.iterdir()]) == (True, ["my_calls.gz"])


def test_transfer_goes_on_for_as_long_as_it_gets_further(remote):
    remote.cuts = [200_000] * 5
    assert fetch(remote.url).read_bytes() == OLD
    assert remote.starts == [attempt * (200_000 - transfer.OVERLAP) for attempt in range(6)]


@pytest.mark.parametrize("remote", ["http"], indirect=True)
def test_transfer_resumes_behind_a_redirection(remote):
    remote.cuts = [600_000]
    assert fetch(remote.url.replace("my%20calls.gz", "moved")).read_bytes() == OLD
    assert remote.starts == [0, 600_000 - transfer.OVERLAP]


def test_next_run_resumes(remote):
    interrupt(remote)
    assert fetch(remote.url).read_bytes() == OLD
    assert remote.starts == [600_000 - transfer.OVERLAP]


@pytest.mark.parametrize("lacks", ["resumes", "dated"])
def test_server_that_cannot_resume_safely_sends_all_again(remote, lacks):
    setattr(remote, lacks, False)
    remote.cuts = [600_000]
    assert fetch(remote.url).read_bytes() == OLD
    assert remote.starts == [0, 0]


@pytest.mark.parametrize(
    ("content", "date"),
    [
        pytest.param(NEW[:10] + OLD[10:], 1_000_000_001, id="only the date tells"),
        pytest.param(NEW[:10] + OLD[10:] + b"more", 1_000_000_000, id="only the size tells"),
        pytest.param(NEW, 1_000_000_000, id="only the content tells"),
        pytest.param(NEW[:1000], 1_000_000_001, id="shorter than the part"),
        pytest.param(NEW[: 600_000 - transfer.OVERLAP], 1_000_000_001, id="ends where the request starts"),
    ],
)
def test_two_versions_are_never_joined(remote, content, date):
    interrupt(remote)
    remote.publish(content, date)
    assert fetch(remote.url).read_bytes() == content


def test_full_disk_is_named_and_costs_nothing_that_had_arrived(remote):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"could not be saved in .*Make room"):
            fetch(remote.url)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert fetch(remote.url).read_bytes() == OLD
    assert remote.starts == [0, 900_000 - transfer.OVERLAP]


@pytest.mark.parametrize(("right", "wrong"), [("calls", "other"), ("ann", "bob"), (ENCODED, "s3cr/t")])
def test_lasting_failure_is_not_retried_and_shows_no_password(remote, caplog, right, wrong):
    with pytest.raises(InputError) as error:
        fetch(remote.url.replace(right, wrong))
    assert "s3cr" not in str(error.value)
    assert "Trying again" not in caplog.text


def test_progress_and_retries_reach_the_terminal_without_the_password(remote, monkeypatch, caplog):
    monkeypatch.setattr(transfer, "PROGRESS_SECONDS", 0)
    remote.cuts = [600_000]
    with caplog.at_level(logging.INFO, "workflow_lib"):
        fetch(remote.url)
    ours = [record for record in caplog.records if record.name.startswith("workflow_lib")]
    shown = "\n".join(record.getMessage() for record in ours if record.levelno >= logging.WARNING)
    assert "1 of 1 MB" in shown
    assert "Trying again" in shown
    assert not any("s3cr" in record.getMessage() for record in ours)


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("ftp://ann:p@ss@a.example:21/b", "ftp://a.example:21/b"),
        ("https://ann:pa/ss#@a.example/b", "https://a.example/b"),
        (
            "https://a.example:8/@@download/b?acc=1&X-Amz-Signature=x",
            "https://a.example:8/@@download/b?acc=1&X-Amz-Signature=...",
        ),
        ("data/ann:b@c?key=1", "data/ann:b@c?key=1"),
    ],
)
def test_secrets_are_taken_out_of_addresses(typed, shown):
    assert without_secrets(typed) == shown
    assert settings_without_secrets({"chains": {"hg19": typed}, "n": 1}) == {"chains": {"hg19": shown}, "n": 1}
