"""What the start of a FASTQ file says about its library, and whether that fits the kit."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from workflow_lib.errors import InputError
from workflow_lib.fastq.adapters import AdapterCounts
from workflow_lib.fastq.kits import ADAPTERS, Kit
from workflow_lib.files import StrPath
from workflow_lib.io.streams import open_bytes

_BLOCKS_CHECKED = 32
_READS_JUDGED = 5000
_FEWEST_TO_JUDGE = 100
# (G - C) / (G + C) of a read is about 0.9 after conversion, and within 0.2 of zero without.
_CONVERTED_SKEW, _UNCONVERTED_SKEW = 0.5, 0.25
_DIRECTION_ADVICE = {
    "directional": "read 1 lacks C, as in a directional library",
    "pbat": "read 1 lacks G, as in a PBAT library or when file and file2 are swapped",
    "non_directional": "read 1 lacks either C or G, as in a non-directional library",
}


@dataclass(frozen=True)
class FastqInfo:
    paired: bool
    read_length: int  # the longest seen
    adapter: str  # a key of ADAPTERS
    direction: str | None  # None where the bases do not tell


def is_fastq(path: StrPath) -> bool:
    with open_bytes(path) as handle:
        first = handle.readline(10_000)
    return first.startswith(b"@") and not first.startswith((b"@HD\t", b"@SQ\t", b"@RG\t", b"@PG\t", b"@CO\t"))


def inspect_fastq(file: StrPath, file2: StrPath | None, kit: Kit) -> FastqInfo:
    """Raise InputError for what the first reads show to be wrong; the rest is checked as it is read."""
    from workflow_lib.fastq.blocks import LaneReader

    paths = [file] if file2 is None else [file, file2]
    for path in paths:
        if not Path(path).is_file():
            raise InputError(f"{path} does not exist. Correct its path in the sheet.")
    adapters, texts, left = AdapterCounts(_READS_JUDGED), [b""] * len(paths), _READS_JUDGED
    for blocks in islice(LaneReader(paths), _BLOCKS_CHECKED):
        adapters.add(blocks[0])
        texts = [text + block.records(slice(left)) for text, block in zip(texts, blocks, strict=True)]
        left = max(left - len(blocks[0]), 0)
    mates = [text.split(b"\n") for text in texts]
    names, reads = [line.split()[0] for line in mates[0][:-1:4]], mates[0][1::4]
    if file2 is not None and reads == mates[1][1::4]:
        raise InputError(f"{file} and {file2} hold the same reads. Give read 2's file as file2.")
    if len(names) > 1 and [n.removesuffix(b"/1") for n in names[:-1:2]] == [n.removesuffix(b"/2") for n in names[1::2]]:
        raise InputError(f"{file} holds both mates in turn. Split it into two files, and give them as file and file2.")
    qualities = np.frombuffer(b"".join(mates[0][3::4]), np.uint8)
    if len(qualities) and ord("@") <= qualities.min() < ord("a") <= qualities.max() <= ord("j"):
        raise InputError(f"{file} has old Phred+64 qualities. Convert it to Phred+33, as `seqtk seq -Q64 -V` does.")

    inserts = [read.upper().partition(ADAPTERS[adapters.evident][0].encode())[0] for read in reads]
    return FastqInfo(file2 is not None, max(map(len, reads)), adapters.evident, _check_conversion(file, inserts, kit))


def _check_conversion(file: StrPath, reads: Sequence[bytes], kit: Kit) -> str | None:
    g, c, length = np.array([(read.count(b"G"), read.count(b"C"), len(read)) for read in reads]).T
    # A two-colour instrument reads a dead cluster as all G.
    telling = (g + c >= 4) & (g < 0.8 * length)
    if telling.sum() < _FEWEST_TO_JUDGE:
        return None
    skew = ((g - c) / np.maximum(g + c, 1))[telling]
    typical = np.median(np.abs(skew))
    if typical < _UNCONVERTED_SKEW and abs(skew.mean()) < _UNCONVERTED_SKEW / 2 and not kit.inverted:
        raise InputError(
            f"{file}: the reads have as many Cs as Gs, so their cytosines were not converted. "
            "If this is a TAPS library, set its kit to taps; plain DNA sequencing holds no methylation."
        )
    if typical < _CONVERTED_SKEW:
        return None
    if kit.inverted:
        raise InputError(f"{file}: nearly all cytosines are converted, so this is no TAPS library. Correct its kit.")
    lacks_c = np.mean(skew[np.abs(skew) >= _CONVERTED_SKEW] > 0)
    found = "directional" if lacks_c > 0.8 else "pbat" if lacks_c < 0.2 else "non_directional"
    if kit.direction not in (found, "non_directional"):
        raise InputError(
            f"{file}: {_DIRECTION_ADVICE[found]}, but the kit is {kit.direction}. "
            f"Check that read 1 is `file` and read 2 its `file2`, or choose a {found} kit."
        )
    return found
