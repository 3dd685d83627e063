import gzip
import hashlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from workflow_lib.atlas import public
from workflow_lib.errors import InputError
from workflow_lib.io import downloads
from workflow_lib.io.downloads import fetch, is_remote

BODY = gzip.compress(b"chr1\t1\t2\n" * 100)
MD5 = hashlib.md5(BODY).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        replies = self.server.replies.get(self.path, [404])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if isinstance(reply, int):
            return self.send_error(reply)
        body, length = (BODY[:10], len(BODY)) if reply == "cut" else (reply, len(reply))
        self.send_response(200)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """A server of our own stands in for every public address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("CYTOSIFT_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", lambda _: None)
        monkeypatch.setattr(downloads, "ENCODE", server.url)
        monkeypatch.setattr(public, "fetch", lambda url, _: fetch(f"{server.url}/{url.rpartition('/')[2]}"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_urls_and_accessions_are_remote():
    assert all(map(is_remote, ["https://a.example/b", "ftp://a.example/b", "ENCFF917PWY"]))
    assert not any(map(is_remote, ["ENCFF917PWY.bed.gz", "data/http", "file:///a"]))


def test_simultaneous_runs_download_once(server):
    server.replies["/my%20calls.bed.gz?key=1"] = [BODY]
    with ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(fetch, [f"{server.url}/my%20calls.bed.gz?key=1"] * 4))
    assert (path.name, path.read_bytes(), len(server.asked)) == ("my_calls.bed.gz", BODY, 1)


def test_failures_are_retried(server):
    server.replies["/a.gz"] = [503, "cut", b"damaged", BODY]
    assert fetch(f"{server.url}/a.gz", f"md5:{MD5}").read_bytes() == BODY


@pytest.mark.parametrize(
    ("reply", "checksum", "message"),
    [
        (404, None, "404"),
        ("cut", None, "could not be downloaded"),
        (b"damaged", f"md5:{MD5}", "checksum"),
        (b"<!DOCTYPE html><title>Sign in</title>", None, "a web page"),
    ],
)
def test_failed_download_is_not_taken_for_the_file(server, tmp_path, reply, checksum, message):
    server.replies["/a.gz"] = [reply]
    with pytest.raises(InputError, match=message):
        fetch(f"{server.url}/a.gz", checksum)
    assert {path.suffix for path in (tmp_path / "downloads").iterdir()} <= {".lock", ".partial"}
    server.replies["/a.gz"] = [BODY]
    assert fetch(f"{server.url}/a.gz", checksum).read_bytes() == BODY


def encode_record(**fields):
    return [json.dumps({"href": "/files/x.bed.gz", "md5sum": MD5, **fields}).encode()]


def test_encode_accession_is_checked_against_its_record(server):
    server.replies["/files/x.bed.gz"] = [b"damaged", BODY]
    server.replies["/files/ENCFF000AAA/?format=json"] = [b"{}", *encode_record()]
    with pytest.raises(InputError, match="not the record of a file"):
        fetch("ENCFF000AAA")
    assert fetch("ENCFF000AAA").read_bytes() == BODY
    server.asked.clear()
    assert (fetch("ENCFF000AAA").name, server.asked) == ("x.bed.gz", [])


def test_smoothed_encode_file_is_refused(server):
    server.replies["/files/ENCFF000AAA/?format=json"] = encode_record(output_type="smoothed methylation state at CpG")
    with pytest.raises(InputError, match="smoothed"):
        fetch("ENCFF000AAA")


def test_public_files_are_chosen_by_build_and_the_licence_is_shown(server, caplog):
    wanted = {
        "tim_matrix.txt": lambda: public.fetch_atlas("celfie", "GRCh38"),
        "reference_atlas.csv": lambda: public.fetch_atlas("moss", "hg19"),
        "Atlas.U25.l4.hg19.tsv": lambda: public.fetch_atlas("uxm-u25", "hg19"),
        "HM450.hg38.manifest.tsv.gz": lambda: public.fetch_manifest("moss", "hg38"),
        "hg19ToHg38.over.chain.gz": lambda: public.fetch_chain("GRCh37", "hg38"),
        "GCA_000001405.15_GRCh38_no_alt_analysis_set.fna.gz": lambda: public.fetch_genome("hg38"),
    }
    for name, get in wanted.items():
        server.replies[f"/{name}"] = [name.encode()]
        assert get().read_text() == name
    assert "AGPL" in caplog.text
    assert "no commercial use" in caplog.text


@pytest.mark.parametrize(("name", "build"), [("celfie", "hg19"), ("uxm-u25", None), ("other", "hg38")])
def test_atlas_is_not_fetched_for_another_build(server, name, build):
    with pytest.raises(InputError, match=name):
        public.fetch_atlas(name, build)
    assert not server.asked


def test_recorded_checksum_is_that_of_the_published_atlas(data):
    digest = hashlib.sha256((data / "celfie/tim_matrix.txt").read_bytes()).hexdigest()
    assert public.ATLASES["celfie"].files["hg38"].checksum == f"sha256:{digest}"
