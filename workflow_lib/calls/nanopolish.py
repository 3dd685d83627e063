"""nanopolish and f5c call CpGs that lie within ten bases as one group, and count each of its reads once per CpG."""

import numpy as np
from numpy.typing import NDArray

from workflow_lib.calls.rows import BOTH, Rows
from workflow_lib.genome.overlap import ranges
from workflow_lib.io.columns import Chunk

END, SIZE, SEQUENCE = 2, 3, 7  # columns; the end is the group's last C, and the sequence has flanks


def split_groups(chunk: Chunk, table: NDArray[np.int32]) -> list[Rows]:
    """Give each CpG of a group the group's reads, as the programs' own option to split groups does."""
    pos, _, meth, depth = table
    size, words = chunk.numbers[SIZE], chunk.words[SEQUENCE]
    letters = np.frombuffer(b" ".join(words.distinct).upper(), np.uint8)
    found = np.flatnonzero((letters[:-1] == ord("C")) & (letters[1:] == ord("G")))
    edges = np.searchsorted(found, np.cumsum([0, *(len(word) + 1 for word in words.distinct)]))
    first, listed = edges[words.codes], np.diff(edges)[words.codes]
    is_split = words.map(lambda word: word == b"split-group")
    problem = "has other motifs than the CpGs of its sequence. Give calls of CpG methylation, not of GpC, dam or dcm."
    chunk.refuse(~((size >= 1) & (size == np.rint(size)) & (size <= listed + is_split)), problem)
    size = size.astype(np.int32)
    problem = "has counts that are no multiple of its number of CpGs. Give the frequency table as it was written."
    chunk.refuse((meth % size > 0) | (depth % size > 0), problem)
    found, span = np.append(found, 0), chunk.numbers[END] - pos

    def misses() -> NDArray[np.bool_]:
        return found[first + size - 1] - found[first] != span

    first += misses() & (listed > size)  # a CpG in the left flank
    chunk.refuse(misses(), "does not end at the last CpG of its sequence. Give the frequency table as it was written.")
    parts = []
    for chrom, members in chunk.contigs:
        rows = np.arange(len(pos))[members]
        rows = rows[depth[rows] > 0]
        own = np.repeat(rows, size[rows])
        places = pos[own] + found[ranges(first[rows], size[rows])] - found[first[own]]
        parts.append(Rows.of(chrom, places, BOTH, meth[own] // size[own], depth[own] // size[own]))
    return parts
