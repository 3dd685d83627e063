"""What each library kit needs: clipping, masking, direction and deduplication."""

from dataclasses import dataclass
from typing import Literal

from workflow_lib.errors import InputError


@dataclass(frozen=True)
class Kit:
    clip_5p_r1: int = 0  # bases cut before alignment
    clip_5p_r2: int = 0
    clip_3p_r1: int = 0
    clip_3p_r2: int = 0
    mask_r1: int = 0  # 5' bases that align but are not called
    mask_r2: int = 0
    direction: Literal["directional", "pbat", "non_directional"] = "directional"
    deduplicate: bool = True
    rrbs: bool = False
    max_insert: int = 500
    inverted: bool = False  # T means methylated


# The starts of the adapters that reads 1 and 2 run into.
ADAPTERS = {
    "illumina": ("AGATCGGAAGAGC", "AGATCGGAAGAGC"),
    "nextera": ("CTGTCTCTTATA", "CTGTCTCTTATA"),
    "bgi": ("AAGTCGGAGGCCA", "AAGTCGGATCGTA"),
}

KITS = {
    # End repair fills read 2's first bases with unmethylated cytosines.
    "standard": Kit(mask_r2=2),
    "celfie": Kit(4, 4, 12, 12),
    "swift": Kit(10, 15, 10, 10),
    "em-seq": Kit(10, 10, 10, 10, max_insert=1000),
    "pbat": Kit(9, 9, 9, 9, direction="pbat"),
    "single-cell": Kit(6, 6, 6, 6, direction="non_directional"),
    "zymo-pico": Kit(10, 10, 10, 10, direction="non_directional"),
    "truseq": Kit(8, 8, 8, 8),
    "rrbs": Kit(deduplicate=False, rrbs=True),
    "taps": Kit(inverted=True),
}


def check_kit(kit: Kit, protocol: str) -> None:
    """Refuse FASTQ reads that this protocol would get wrong."""
    if kit.inverted and (protocol == "bismark" or kit.direction != "directional"):
        raise InputError("TAPS reads need `protocol: fast` and a directional library; Bismark has no mode for them.")
    if protocol == "fast" and kit.direction != "directional":
        raise InputError(f"the kit is {kit.direction}, which minibwa cannot align. Set `protocol: bismark`.")
