"""Files from URLs and ENCODE accessions, downloaded once into the shared cache."""

import hashlib
import json
import logging
import re
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from workflow_lib.errors import InputError
from workflow_lib.files import cached_folder

log = logging.getLogger(__name__)

ENCODE = "https://www.encodeproject.org"
RETRIES = 3
TIMEOUT_SECONDS = 60
_ACCESSION = re.compile(r"ENCFF\d{3}[A-Z]{3}")


def is_remote(text: str) -> bool:
    return bool(_ACCESSION.fullmatch(text) or re.match(r"(https?|ftp)://", text, re.IGNORECASE))


def fetch(text: str, checksum: str | None = None) -> Path:
    """The local copy of a URL or an ENCODE file, under its own file name. `checksum` is `md5:HEX` or `sha256:HEX`."""
    if _ACCESSION.fullmatch(text):
        return _download(*_locate_encode_file(text))
    if not is_remote(text):
        raise InputError(f"'{text}' is neither an http, https or ftp URL nor an ENCODE file accession (ENCFF...).")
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
    parts = urlsplit(url)
    name = name or re.sub(r"[^\w.+-]", "_", unquote(parts.path).rpartition("/")[2])[-200:].lstrip(".") or "download"
    # Passwords and signatures stay out of logs.
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def fill(folder: Path) -> None:
        import ftplib

        import pooch

        log.info("Downloading %s", shown)
        pooch.get_logger().setLevel(logging.WARNING)
        source = pooch.create(folder, "", registry={name: checksum}, urls={name: url}, retry_if_failed=RETRIES)
        downloader = pooch.FTPDownloader if parts.scheme == "ftp" else pooch.HTTPDownloader
        # Unless told otherwise, some servers send a .gz file in a way that unpacks it on arrival.
        options = {} if parts.scheme == "ftp" else {"headers": {"Accept-Encoding": "identity"}}
        try:
            path = Path(source.fetch(name, downloader=downloader(timeout=TIMEOUT_SECONDS, **options)))
        except ftplib.all_errors as error:  # these include OSError, and so the errors of HTTP
            response = getattr(error, "response", None)
            cause = type(error).__name__ if response is None else f"{response.status_code} {response.reason}"
            raise InputError(
                f"{shown} could not be downloaded ({cause}). Check the address, the network and the free space in "
                f"{folder.parent}; or download the file yourself and give its path."
            ) from None
        except ValueError as error:
            raise InputError(
                f"{shown} does not have the expected checksum: it was damaged on the way or has changed. {error}"
            ) from None
        with path.open("rb") as handle:
            start = handle.read(100).lstrip().lower()
        if not start or start.startswith((b"<!doctype html", b"<html")):
            raise InputError(
                f"{shown} gave {'a web page' if start else 'nothing'}. Give the address of the file itself."
            )

    key = hashlib.sha256(f"{url} {checksum}".encode()).hexdigest()[:24]
    return cached_folder(f"downloads/{key}", fill) / name
