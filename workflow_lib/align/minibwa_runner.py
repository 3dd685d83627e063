"""minibwa's Python binding as a program: FASTQ in, SAM out. It imports none of the library, so that it runs by path.

The records leave out what they could say of their mates, which `samtools fixmate` fills in.
"""

import argparse
import multiprocessing
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import islice

import minibwa

_BATCH_LINES = 8 * 2000
_COMPLEMENT = str.maketrans("ACGTacgt", "TGCAtgca")
_PAIRED, _PROPER, _UNMAPPED, _REVERSE, _FIRST, _SECOND = 1, 2, 4, 16, 64, 128
# Workers inherit these by fork, so that they share one copy of the index.
_index: minibwa.Index
_options = minibwa.Opts()


def _record(name: str, flag: int, hits: Sequence[minibwa.Hit], bases: str, qualities: str) -> str:
    for hit in hits:
        if hit.is_primary:
            break
    else:
        return f"{name}\t{flag | _UNMAPPED}\t*\t0\t0\t*\t*\t0\t0\t{bases}\t{qualities}\n"
    left, right = hit.query_start, len(bases) - hit.query_end
    if hit.reverse:
        flag |= _REVERSE
        left, right, bases, qualities = right, left, bases.translate(_COMPLEMENT)[::-1], qualities[::-1]
    cigar = (f"{left}S" if left else "") + hit.cigar_string + (f"{right}S" if right else "")
    flag |= _PROPER * hit.proper_pair
    return f"{name}\t{flag}\t{hit.contig}\t{hit.ref_start + 1}\t{hit.mapq}\t{cigar}\t*\t0\t0\t{bases}\t{qualities}\n"


def _align(batch: bytes, paired: bool) -> bytes:
    lines = batch.decode().split("\n")
    names, reads, qualities = [line.split(None, 1)[0][1:] or "-" for line in lines[:-1:4]], lines[1::4], lines[3::4]
    if not paired:
        found = minibwa.map_many(_index, _options, names, reads)
        return "".join(map(_record, names, [0] * len(names), found, reads, qualities)).encode()
    records = []
    for one in range(0, len(names), 2):
        two = one + 1
        name = names[one] if names[one] == names[two] else names[one].removesuffix("/1")
        first, second = minibwa.map_pair(_index, _options, name, reads[one], name, reads[two])
        records.append(_record(name, _PAIRED | _FIRST, first, reads[one], qualities[one]))
        records.append(_record(name, _PAIRED | _SECOND, second, reads[two], qualities[two]))
    return "".join(records).encode()


def _in_order(batches: Iterator[bytes], paired: bool, workers: int) -> Iterator[bytes]:
    if workers == 1:
        yield from (_align(batch, paired) for batch in batches)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        waiting: deque[Future[bytes]] = deque()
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
    output.writelines(_in_order(batches, bool(args.I), args.t))


if __name__ == "__main__":
    main()
