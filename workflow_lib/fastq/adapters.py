"""Which adapter a lane's reads run into, and whether they end in the false Gs of a two-colour instrument."""

from typing import TYPE_CHECKING

from workflow_lib.fastq.kits import ADAPTERS

if TYPE_CHECKING:
    from workflow_lib.fastq.blocks import Block

SMALL_RNA = "small_rna"  # no bisulfite kit's, but Trim Galore looks for it
_STARTS = {name: pair[0].encode() for name, pair in ADAPTERS.items()} | {SMALL_RNA: b"TGGAATTCTCGG"}
_FEWEST_TO_BE_EVIDENT = 5


class AdapterCounts:
    """Over the first reads of a lane's first file. By default as many as Trim Galore would look at."""

    def __init__(self, most_reads: int = 1_000_000) -> None:
        self._most, self._reads, self._tails = most_reads, 0, 0
        self._counts = dict.fromkeys(_STARTS, 0)

    def add(self, block: "Block") -> None:
        if self._reads < self._most:
            reads = block.records(slice(self._most - self._reads)).split(b"\n")[1::4]
            text = b"\n".join([*reads, b""])
            self._reads += len(reads)
            self._tails += text.count(b"G" * 10 + b"\n")
            for name, start in _STARTS.items():
                self._counts[name] += text.count(start)

    @property
    def evident(self) -> str:
        """A key of ADAPTERS: Illumina's, unless another is seen more often than by chance."""
        return max(ADAPTERS, key=lambda name: self._counts[name] * (self._counts[name] >= _FEWEST_TO_BE_EVIDENT))

    @property
    def commonest(self) -> str:
        """What Trim Galore would pick for the whole lane, on however few matches, so that our counts equal its own."""
        return max(self._counts, key=self._counts.__getitem__)

    @property
    def poly_g(self) -> bool:
        """By Trim Galore 2's threshold."""
        return self._tails > max(self._reads // 10_000, 10)
