"""Files from URLs and ENCODE accessions, downloaded once into the shared cache."""

import hashlib
import json
import logging
import re
from pathlib import Path
from urllib.parse import unquote, urljoin

from workflow_lib.errors import InputError
from workflow_lib.files import cached_folder
from workflow_lib.io.addresses import split_address, without_secrets

log = logging.getLogger(__name__)

ENCODE = "https://www.encodeproject.org"
_ACCESSION = re.compile(r"ENCFF\d{3}[A-Z]{3}")


def is_remote(text: str) -> bool:
    return bool(_ACCESSION.fullmatch(text) or re.match(r"(https?|ftp)://", text, re.IGNORECASE))


def fetch(text: str, checksum: str | None = None) -> Path:
    """The local copy of a URL or an ENCODE file, under its own file name. `checksum` is `md5:HEX` or `sha256:HEX`."""
    if _ACCESSION.fullmatch(text):
        return _download(*_locate_encode_file(text))
    if not is_remote(text):
        raise InputError(
            f"'{without_secrets(text)}' is neither an http, https or ftp URL nor an ENCODE file accession (ENCFF...)."
        )
    return _download(text, checksum)


def _locate_encode_file(accession: str) -> tuple[str, str]:
    """Only the file's record tells its extension and its checksum."""
    url = f"{ENCODE}/files/{accession}/?format=json"
    path = _download(url, None, name="record.json")
    try:
        record = json.loads(path.read_bytes())
        location, checksum = urljoin(ENCODE, record["href"]), f"md5:{record['md5sum']}"
    except (ValueError, KeyError, TypeError):
        path.unlink()
        path.parent.rmdir()  # so that the next run asks again
        raise InputError(f"{url} is not the record of a file. Check the accession, or give the file's URL.") from None
    if "smoothed" in record.get("output_type", ""):
        raise InputError(
            f"{accession} holds '{record['output_type']}', from which read counts cannot be recovered. "
            "Use the experiment's 'methylation state at CpG' file."
        )
    if record.get("assembly"):
        log.info("%s is on %s.", accession, record["assembly"])
    return location, checksum


def _download(url: str, checksum: str | None, name: str | None = None) -> Path:
    parts, shown = split_address(url), without_secrets(url)
    name = name or re.sub(r"[^\w.+-]", "_", unquote(parts.path).rpartition("/")[2])[-200:].lstrip(".") or "download"
    if parts.scheme == "ftp" and parts.path[-1:] in "/":
        raise InputError(f"{shown} is a folder. Give the address of the file itself.")

    def fill(folder: Path) -> None:
        from workflow_lib.io.transfer import transfer

        log.info("Downloading %s", shown)
        # A second copy tells damage on the way from a file that has changed.
        for _ in range(2):
            transfer(url, folder / name)
            if not (fault := _fault(folder / name, checksum)):
                return
            (folder / name).unlink()
        raise InputError(f"{shown} {fault}")

    key = hashlib.sha256(f"{url} {checksum}".encode()).hexdigest()[:24]
    return cached_folder(f"downloads/{key}", fill, resume=True) / name


def _fault(path: Path, checksum: str | None) -> str | None:
    with path.open("rb") as handle:
        start = handle.read(100).lstrip().lower()
        if not start or start.startswith((b"<!doctype html", b"<html")):
            return f"gave {'a web page' if start else 'nothing'}. Give the address of the file itself."
        if checksum:
            handle.seek(0)
            algorithm, _, expected = checksum.lower().partition(":")
            if (found := hashlib.file_digest(handle, algorithm).hexdigest()) != expected:
                return (
                    f"has the checksum {algorithm}:{found}, not {checksum}: it was damaged on the way or has changed. "
                    "Run again; or download the file yourself, check it and give its path."
                )
    return None
