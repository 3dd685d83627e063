"""The files that a project names: each becomes a local path that Snakemake can take as an input."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from workflow_lib.errors import InputError
from workflow_lib.io.addresses import without_secrets
from workflow_lib.io.downloads import is_remote
from workflow_lib.project.provenance import STATE

OUTPUT_FOLDERS = ("results", "work", "logs")
DEMO_DATA = "demo-data"  # simulated by a rule when a config first names it
DEMO_GENOME = f"{DEMO_DATA}/genome.fa.gz"


def safe_name(text: str) -> str:
    """A name of letters, digits, `_` and `-` alone, different for each text, that any tool can take."""
    # Trim Galore 0.6 takes a `_trimmed` in the name for its own, and misnames its output.
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", text) and "_trimmed" not in text:
        return text
    plain = re.sub("[^A-Za-z0-9]+", "_", text).replace("_trimmed", "-trimmed")
    return f"{plain[:40].strip('_') or 'x'}-{_digest(text)}"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:10]


@dataclass
class Sources:
    typed: dict[str, str] = field(default_factory=dict)  # local path -> what the user wrote
    downloads: dict[str, tuple[str, ...]] = field(default_factory=dict)  # local path -> (kind, *its arguments)
    simulating: bool = False  # the demo's files do not exist yet
    _outputs: tuple[str, ...] = field(
        default_factory=lambda: tuple(os.path.realpath(f) + os.sep for f in OUTPUT_FOLDERS)
    )

    def local(self, text: str) -> str:
        """The path at which the file, URL or accession is found once the workflow needs it."""
        if is_remote(text):
            return self.download(without_secrets(text), "url", text)
        if self.is_pending(text):
            return self.typed.setdefault(text, text)
        path = Path(text).expanduser()
        if not path.is_file():
            found = "is a folder, not a file" if path.is_dir() else "does not exist"
            raise InputError(f"{text} {found}. Relative paths start from {Path.cwd()}.")
        if not path.stat().st_size or not os.access(path, os.R_OK):
            raise InputError(f"{text} is empty or may not be read. Copy it again, or change its permissions.")
        if os.path.realpath(path).startswith(self._outputs):
            raise InputError(
                f"{text} lies in a folder that the workflow overwrites. Copy it elsewhere and name the copy."
            )
        if "{" in text:
            # Snakemake would take the braces for a wildcard.
            link = self._place(STATE / "inputs", str(path.absolute()), path.name)
            link.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(path.absolute())
            path = link
        self.typed[str(path)] = text
        return str(path)

    @property
    def demo_files(self) -> list[str]:
        return [path for path in self.typed if path.startswith(f"{DEMO_DATA}/")]

    def is_pending(self, path: str) -> bool:
        """Whether a rule makes the file, so that it may not exist yet."""
        return path in self.downloads or (self.simulating and path.startswith(f"{DEMO_DATA}/"))

    def download(self, label: str, *request: str) -> str:
        path = str(self._place(Path("work/downloads"), repr(request), label.partition("?")[0].rpartition("/")[2]))
        self.typed[path], self.downloads[path] = label, request
        return path

    @staticmethod
    def _place(folder: Path, identity: str, name: str) -> Path:
        return Path(folder, _digest(identity), re.sub(r"[^\w.-]", "_", name, flags=re.ASCII) or "file")
