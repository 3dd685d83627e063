"""minibwa's Python binding as a program: FASTQ in, SAM out. It imports none of the library, so that it runs by path.

The records leave out what they could say of their mates, which `samtools fixmate` fills in.
"""

import argparse
import multiprocessing
import os
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path

import minibwa

_BATCH_LINES = 8 * 500
_UNIQUE_MAPQ = 10
_COMPLEMENT = str.maketrans("ACGTacgt", "TGCAtgca")
_PAIRED, _PROPER, _UNMAPPED, _REVERSE, _FIRST, _SECOND = 1, 2, 4, 16, 64, 128
# Workers inherit these by fork, so that they share one copy of the index.
_index: minibwa.Index
_options = minibwa.Opts()


def _primary(hits: Sequence[minibwa.Hit]) -> minibwa.Hit | None:
    for hit in hits:
        if hit.is_primary:
            return hit
    return None


def _record(name: str, flag: int, hit: minibwa.Hit | None, bases: str, qualities: str) -> str:
    """With the converted strand as a YD tag, as bwa-meth writes it."""
    if hit is None:
        return f"{name}\t{flag | _UNMAPPED}\t*\t0\t0\t*\t*\t0\t0\t{bases}\t{qualities}\n"
    left, right = hit.query_start, len(bases) - hit.query_end
    if reverse := hit.reverse:
        flag |= _REVERSE
        left, right, bases, qualities = right, left, bases.translate(_COMPLEMENT)[::-1], qualities[::-1]
    cigar = (f"{left}S" if left else "") + hit.cigar_string + (f"{right}S" if right else "")
    place = f"{flag | _PROPER * hit.proper_pair}\t{hit.contig}\t{hit.ref_start + 1}\t{hit.mapq}\t{cigar}"
    return f"{name}\t{place}\t*\t0\t0\t{bases}\t{qualities}\tYD:Z:{'fr'[reverse != (flag >= _SECOND)]}\n"


def _align(batch: bytes, paired: bool) -> tuple[bytes, int, int]:
    """The records, the number of fragments, and how many of those have one place."""
    lines = batch.decode().split("\n")
    names, reads, qualities = [line.split(None, 1)[0][1:] or "-" for line in lines[:-1:4]], lines[1::4], lines[3::4]
    if paired:
        pairs = list(zip(names[::2], names[1::2], strict=True))
        names = [one if one == two else one.removesuffix("/1") for one, two in pairs for _ in range(2)]
        found = map(partial(minibwa.map_pair, _index, _options), names[::2], reads[::2], names[::2], reads[1::2])
        hits, flags = list(map(_primary, chain.from_iterable(found))), [_PAIRED | _FIRST, _PAIRED | _SECOND]
    else:
        hits, flags = list(map(_primary, minibwa.map_many(_index, _options, names, reads))), [0]
    placed = sum(hit.mapq >= _UNIQUE_MAPQ and hit.proper_pair >= paired for hit in hits[:: len(flags)] if hit)
    return "".join(map(_record, names, cycle(flags), hits, reads, qualities)).encode(), len(reads) // len(flags), placed


def _in_order(batches: Iterator[bytes], paired: bool, workers: int) -> Iterator[tuple[bytes, int, int]]:
    if workers == 1:
        yield from (_align(batch, paired) for batch in batches)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        waiting: deque[Future[tuple[bytes, int, int]]] = deque()
        for batch in batches:
            waiting.append(pool.submit(_align, batch, paired))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def main() -> None:
    global _index
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    parser.add_argument("-t", type=int, default=1, help="processes")
    parser.add_argument("-I", help="the inserts' mean,sd,max,min; for interleaved pairs")
    parser.add_argument("--count", metavar="FILE", help="holds the fragments so far, and how many have one place")
    parser.add_argument("--build", metavar="FASTA", help="only write the index")
    args = parser.parse_args()
    if args.build:
        minibwa.Index.build(args.build, args.index, meth=True, threads=args.t)
        return
    _index = minibwa.Index.load(args.index, meth=True)
    _options.set_methylation(True)
    if args.I:
        mean, sd, longest, shortest = map(int, args.I.split(","))
        _options.set_pe_insert_size(mean, sd, shortest, longest)
    output = sys.stdout.buffer
    output.writelines(f"@SQ\tSN:{name}\tLN:{length}\n".encode() for name, length in _index.contigs())
    batches = iter(lambda: b"".join(islice(sys.stdin.buffer, _BATCH_LINES)), b"")
    all_fragments = all_placed = 0
    with Path(args.count).open("r+b") as count:
        for records, fragments, placed in _in_order(batches, bool(args.I), args.t):
            output.write(records)
            all_fragments, all_placed = all_fragments + fragments, all_placed + placed
            os.pwrite(count.fileno(), b"%15d %15d" % (all_fragments, all_placed), 0)


if __name__ == "__main__":
    main()
