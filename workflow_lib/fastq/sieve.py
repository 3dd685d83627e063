"""The sieve: which reads may come from a marker. It only chooses what to align, and never places a read."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from workflow_lib.fastq.blocks import Block
from workflow_lib.fastq.kits import ADAPTERS, Kit
from workflow_lib.fastq.seeds import SeedTable, mark_reads
from workflow_lib.files import StrPath, atomic

_STRIDE = 8
# For reads 1 and 2: whether the read itself is the converted strand, or its reverse complement, or either.
_COMPLEMENTS = {
    "directional": ([False], [True]),
    "pbat": ([True], [False]),
    "non_directional": ([False, True], [False, True]),
}


def sieve_fragments(sieve: SeedTable, kit: Kit, adapter: str, blocks: Sequence[Block]) -> NDArray[np.bool_]:
    """A pair passes if either mate does."""
    passed = np.zeros(len(blocks[0]), bool)
    # A read without a mate has no second chance, so it gets more seeds.
    stride = _STRIDE if len(blocks) == 2 else _STRIDE // 4
    for mate, block in enumerate(blocks):
        sequence = np.frombuffer(ADAPTERS[adapter][mate].encode(), np.uint8)
        clip = kit.clip_5p_r2 + kit.clip_3p_r2 if mate else kit.clip_5p_r1 + kit.clip_3p_r1
        for complement in _COMPLEMENTS[kit.direction][mate]:
            mark_reads(sieve, block.text, block.lines, passed, complement, stride, sequence, clip)
    return passed


def write_sieve(path: StrPath, sieve: SeedTable) -> None:
    with atomic(path) as partial, partial.open("wb") as handle:
        np.savez(handle, **sieve._asdict())


def read_sieve(path: StrPath) -> SeedTable:
    with np.load(path) as arrays:
        return SeedTable(**arrays)
