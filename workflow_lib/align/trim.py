"""The fast protocol's trimming: Trim Galore's steps, as cutadapt commands."""

import sys
from collections.abc import Sequence

from workflow_lib.align.programs import Command
from workflow_lib.fastq.kits import ADAPTERS, Kit
from workflow_lib.files import StrPath

MIN_QUALITY, MIN_LENGTH = 20, 20  # Trim Galore's defaults
_FILLED_IN = 2  # bases that end repair adds at an MspI site


def cutadapt_commands(files: Sequence[StrPath], kit: Kit, adapter: str, report: StrPath, threads: int) -> list[Command]:
    """A pipeline that writes the trimmed reads, with mates in turn, and a JSON report."""
    cutadapt = [sys.executable, "-m", "cutadapt", "--quiet", f"--cores={threads}", f"--minimum-length={MIN_LENGTH}"]
    paired = len(files) == 2
    first, second = ADAPTERS[adapter]
    if kit.rrbs:
        first = f"{'N' * _FILLED_IN}{first};min_overlap={_FILLED_IN + 1}"
    options = [f"--quality-cutoff={MIN_QUALITY}", "--overlap=1", "-a", first, *_cut("-u", kit.clip_5p_r1)]
    ends = _cut("-u", -kit.clip_3p_r1)
    if paired:
        cutadapt.append("--interleaved")
        options += ["-A", second, *_cut("-U", kit.clip_5p_r2 or _FILLED_IN * kit.rrbs)]
        ends += _cut("-U", -kit.clip_3p_r2)
    if not ends:
        return [[*cutadapt, *options, "--json", report, *files]]
    # cutadapt cuts before it looks for adapters, but a kit's 3' bases lie before the adapter.
    return [[*cutadapt, *options, *files], [*cutadapt, *ends, "--json", report, "-"]]


def _cut(option: str, bases: int) -> list[str]:
    return [option, str(bases)] if bases else []
