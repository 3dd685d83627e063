"""What conda needs to build the environments in envs/."""

import os
from pathlib import Path

from workflow_lib.files import atomic
from workflow_lib.project.provenance import STATE


def allow_nodefaults() -> None:
    """conda 26.7 takes `nodefaults` for a channel, and fails to find it. As a name for conda-forge it does no harm."""
    folder = (STATE / "condarc").absolute()
    with atomic(folder / "cytosift.yaml") as partial:
        partial.write_text("custom_multichannels:\n  nodefaults: [conda-forge]\n")
    own = Path(os.environ.get("CONDARC", os.devnull))
    with atomic(folder / "user.yaml") as partial:
        partial.write_bytes(own.read_bytes() if own.is_file() else b"")
    if not own.is_dir():
        os.environ["CONDARC"] = str(folder)
