"""One file over HTTP or FTP, by libcurl. A broken transfer goes on where it stopped, if the file is still the same."""

import logging
import os
import re
import time
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote, unquote_to_bytes

import certifi
import pycurl

from workflow_lib.errors import InputError
from workflow_lib.io.addresses import split_address, without_secrets
from workflow_lib.logs import PROGRESS

log = logging.getLogger(__name__)

PAUSES = (1, 2, 5, 10, 20)  # seconds, after each attempt in a row that gets no further
TIMEOUT_SECONDS = 60
PROGRESS_SECONDS = 15
OVERLAP = 1 << 16  # bytes that are fetched again and compared, since a file's date counts only whole seconds
_CANNOT_RESUME = (pycurl.E_FTP_COULDNT_USE_REST, pycurl.E_BAD_DOWNLOAD_RESUME, pycurl.E_RANGE_ERROR)
_HOPELESS = (
    pycurl.E_URL_MALFORMAT,
    pycurl.E_UNSUPPORTED_PROTOCOL,
    pycurl.E_TOO_MANY_REDIRECTS,
    pycurl.E_PEER_FAILED_VERIFICATION,
    pycurl.E_SSL_CACERT_BADFILE,
)


class _Failed(Exception):
    def __init__(self, cause: str, lasting: bool = False) -> None:
        super().__init__(cause)
        self.lasting = lasting


class _StartAgain(Exception):
    """What is on disk cannot be continued."""


def transfer(url: str, path: Path) -> None:
    """Complete `path`. Until then, a note beside it says which version of the file it is the start of."""
    note, shown = path.with_name(".version"), without_secrets(url)
    furthest = failures = 0
    try:
        while True:
            try:
                with path.open("a+b") as file:
                    _Attempt(url, file, note).run()
                note.unlink(missing_ok=True)
                return
            except _StartAgain:
                log.info("%s has changed or cannot be resumed, so it is fetched from its start.", shown)
                note.unlink()
            except _Failed as failure:
                size = path.stat().st_size
                failures = 0 if size > furthest else failures + 1
                furthest = max(furthest, size)
                if not size:
                    path.unlink()
                if failure.lasting or failures > len(PAUSES):
                    raise InputError(
                        f"{shown} could not be downloaded ({failure}). Check the address and the network and run "
                        "again, or download the file yourself and give its path."
                    ) from None
                log.warning("%s: %s. Trying again.", shown, failure)
                time.sleep(PAUSES[max(failures - 1, 0)])
    except PermissionError:
        raise
    except OSError as error:
        raise InputError(
            f"{shown} could not be saved in {path.parent} ({error.strerror}). Make room there and run again, "
            "or set `cache` to a folder with more room."
        ) from None


class _Attempt:
    """One request, whose body is appended to `file`."""

    def __init__(self, url: str, file: BinaryIO, note: Path) -> None:
        self.url, self.file, self.note = url, file, note
        self.earlier = note.read_text("latin-1") if note.exists() else ""
        self.start = file.seek(max(file.seek(0, os.SEEK_END) - OVERLAP, 0) if self.earlier else 0)
        self.overlap = file.read(OVERLAP) if self.start else b""
        self.reply: list[str] = []  # the last HTTP header, or all that the FTP server said
        self.size: int | None = None  # of the whole file
        self.receiving = False
        self.stopped_by: Exception | None = None
        self.reported = time.monotonic()

    def run(self) -> None:
        curl = _request(self.url)
        curl.setopt(pycurl.HEADERFUNCTION, self._hear)
        curl.setopt(pycurl.WRITEFUNCTION, self._write)
        curl.setopt(pycurl.XFERINFOFUNCTION, self._report)
        if self.start:
            curl.setopt(pycurl.RANGE, f"{self.start}-")
        try:
            curl.perform()
        except pycurl.error as error:
            code, message = error.args
            raise self.stopped_by or self._explain(code, message, curl.getinfo(pycurl.RESPONSE_CODE)) from None
        finally:
            curl.close()
        if not self.receiving:
            self._begin()
        if self.overlap:
            raise _StartAgain
        if self.size not in (None, self.file.tell()):
            raise _Failed(f"{self.file.tell():,} of {self.size:,} bytes arrived")

    @property
    def _is_http(self) -> bool:
        return bool(self.reply) and self.reply[0].startswith("HTTP/")

    def _explain(self, code: int, message: str, status: int) -> Exception:
        if self.start and (code in _CANNOT_RESUME or status == 416):
            return _StartAgain()
        if self._is_http:
            return _Failed(message, code in _HOPELESS or (400 <= status < 500 and status not in (408, 425, 429)))
        return _Failed(message, code in _HOPELESS or status >= 500)

    def _hear(self, line: bytes) -> None:
        if line.startswith((b"HTTP/", b"220")):  # the first line after a redirection
            self.reply.clear()
        self.reply.append(line.decode("latin-1").strip())

    def _said(self, pattern: str) -> str:
        found = (re.fullmatch(pattern, line, re.IGNORECASE) for line in self.reply)
        return next((match[1] for match in found if match), "")

    def _begin(self) -> None:
        """Decide whether the body continues what is on disk."""
        self.receiving = True
        if self._is_http:
            first = int(self._said(r"content-range: *bytes (\d+)-.*") or 0)
            size = self._said(r"content-range: *bytes .*/(\d+)")
            if not first:
                size = size or self._said(r"content-length: *(\d+)")
            stamp = self._said(r'etag: *(".*")') + self._said(r"last-modified: *(.+)")
        else:
            first, size, stamp = self.start, self._said(r"213 (\d{1,13})"), self._said(r"213 (\d{14}.*)")
        self.size = int(size) if size else None
        version = f"{size} {stamp}" if stamp else ""
        if first and not self.start:
            raise _Failed("the server sent only the end of the file", lasting=True)
        if first and (first, version) != (self.start, self.earlier):
            raise _StartAgain
        if not first:
            self.overlap = b""
            self.file.truncate(self.file.seek(0))
            self.note.write_text(version, "latin-1")

    def _write(self, data: bytes) -> int | None:
        try:
            if not self.receiving:
                self._begin()
            known, self.overlap = self.overlap[: len(data)], self.overlap[len(data) :]
            if not data.startswith(known):
                raise _StartAgain
            self.file.write(data[len(known) :])
        except (OSError, _Failed, _StartAgain) as error:
            self.stopped_by = error
            return 0  # stops libcurl, which no exception can pass through
        return None

    def _report(self, *_: int) -> None:
        if self.receiving and time.monotonic() - self.reported > PROGRESS_SECONDS:
            total = f" of {self.size / 1e6:,.0f}" if self.size else ""
            done = f"{self.file.tell() / 1e6:,.0f}"
            log.log(PROGRESS, "%s: %s%s MB downloaded", Path(self.file.name).name, done, total)
            self.reported = time.monotonic()


def _request(url: str) -> pycurl.Curl:
    parts, curl = split_address(url), pycurl.Curl()
    path, query = (quote(part, safe="%/:=&?+!$,;'@()*[]") for part in (parts.path, parts.query))
    # The login goes apart from the address, which libcurl's messages may quote.
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path, query=query, fragment="").geturl()
    if parts.username:
        curl.setopt(pycurl.USERNAME, unquote_to_bytes(parts.username))
    if parts.password:
        curl.setopt(pycurl.PASSWORD, unquote_to_bytes(parts.password))
    authorities = filter(None, map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")))
    options = {
        pycurl.URL: address.encode(),
        pycurl.CAINFO: os.fsencode(next(authorities, certifi.where())),
        pycurl.NETRC: pycurl.NETRC_OPTIONAL,
        pycurl.COOKIEFILE: "",  # keeps cookies along redirections
        pycurl.FOLLOWLOCATION: True,
        pycurl.FAILONERROR: True,
        pycurl.OPT_FILETIME: True,  # asks an FTP server for the file's date
        # Unless told otherwise, some servers compress what they send.
        pycurl.HTTPHEADER: ["Accept-Encoding: identity"],
        pycurl.CONNECTTIMEOUT: TIMEOUT_SECONDS,
        pycurl.LOW_SPEED_LIMIT: 1,
        pycurl.LOW_SPEED_TIME: TIMEOUT_SECONDS,
        pycurl.TCP_KEEPALIVE: True,  # firewalls drop FTP's idle control connection
        pycurl.NOPROGRESS: False,
    }
    for option, value in options.items():
        curl.setopt(option, value)
    return curl
