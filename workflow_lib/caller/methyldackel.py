"""The caller's measures and corrections, for a Bismark alignment that MethylDackel counts."""

import json
import logging
from functools import partial
from typing import IO, Any

import numpy as np

from workflow_lib.caller.counts import alignment_notes
from workflow_lib.caller.cytosines import Ints
from workflow_lib.caller.masks import ENDS, kit_masks
from workflow_lib.caller.records import Bytes, Reads
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import Kit
from workflow_lib.files import StrPath, atomic
from workflow_lib.genome.fasta import Genome

logger = logging.getLogger(__name__)


def prepare_extraction(
    bam: StrPath, genome: Genome, kit: Kit, paired: bool, notes: StrPath, masks: StrPath, names: StrPath, **options: Any
) -> None:
    """Write the library's notes as JSON, MethylDackel's options for the masks, and the unconverted reads' names."""
    options["by_read_ends"] = True
    with atomic(names) as partial_names, partial_names.open("wb") as handle:
        try:
            measured = alignment_notes([bam], genome, kit, on_unconverted=partial(_write_names, handle), **options)
        except InputError as error:
            # MethylDackel counts any library, and the verdict then fails this sample without stopping the others.
            logger.warning("%s It is counted without corrections.", error)
            measured = {}
            handle.truncate(0)
    found = np.zeros((2, 2), np.int64)
    for mate, ends in enumerate(measured.get("masked", [])):
        found[mate] = [ends[end]["cycles"] * (ends[end]["source"] == "found") for end in ENDS]
    words = mask_options(kit, paired, found)
    logger.info("MethylDackel's masks: %s", words)
    # Bismark's reports know of all the reads, and this file only of those that aligned.
    own = {key: value for key, value in measured.items() if key not in ("reads", "format") and "removed_" not in key}
    own |= {key: measured[key] for key in ["removed_unconverted"] if key in measured}
    for path, text in ((notes, json.dumps(own)), (masks, words)):
        with atomic(path) as partial_file:
            partial_file.write_text(f"{text}\n")


def mask_options(kit: Kit, paired: bool, found: Ints) -> str:
    """MethylDackel takes the bases at the left and right of read 1, then of read 2, as they lie on the plus strand."""

    def original(masks: Ints) -> Ints:
        return np.array([*masks[0], *masks[1, ::-1]])

    def complementary(masks: Ints) -> Ints:
        # Bismark flags these reads like original ones: it swaps mates, and turns single reads round.
        return original(masks[::-1] if paired else np.array([masks[0, ::-1], (0, 0)]))

    given = kit_masks(kit, clipped=True)
    # The caller undoes Bismark's swap for PBAT. In a non-directional library it goes by the flags, like MethylDackel.
    view = complementary if kit.direction == "pbat" else original
    hidden = complementary(given) * (kit.direction == "non_directional")
    a, b, c, d = np.max([view(given), view(found), hidden], axis=0)
    return f"--nOT {a},{b},{c},{d} --nOB {b},{a},{d},{c}"


def _write_names(handle: IO[bytes], data: Bytes, reads: Reads) -> None:
    spans = zip(reads["name_at"].tolist(), reads["name_end"].tolist(), strict=True)
    handle.writelines(data[start:end].tobytes() + b"\n" for start, end in spans)
