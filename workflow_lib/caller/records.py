"""BAM records as a table that points into their bytes, and the filters on whole reads."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.io.streams import corrupt

Bytes = NDArray[np.uint8]
Reads = NDArray[np.void]

MAX_RECORD_BYTES = 1 << 27
PAIRED, PROPER, UNMAPPED, MATE_UNMAPPED, REVERSE = 0x1, 0x2, 0x4, 0x8, 0x10
READ2, SECONDARY, FAILED, DUPLICATE, SUPPLEMENTARY = 0x80, 0x100, 0x200, 0x400, 0x800
# The strand whose cytosines a read reports. AMBIGUOUS is the aligner's own admission.
TOP, BOTTOM, UNTAGGED, AMBIGUOUS = 0, 1, 2, 3
A, C, G, T, N = 1, 2, 4, 8, 15

_FIELDS = (
    *("contig", "pos", "end", "flag", "mapq", "mate_contig", "mate_pos", "insert", "length", "operations"),
    "hits",  # NH
    "strand",
    "sound",  # it has bases, as many as its CIGAR says
    "hard_clipped",
    "mn",  # the length that MM and ML were written for; 0 if not stated
    "barcode",  # a hash of its UMI and cell barcode; 0 without them
    *("name_at", "name_end", "cigar", "seq", "mm", "ml"),  # offsets into the bytes; 0 for a tag that is absent
)
READ = np.dtype([("name", np.int64), *((field, np.int32) for field in _FIELDS)], align=True)
_WIDTH = np.zeros(256, np.int64)
_WIDTH[list(b"AcCsSiIf")] = [1, 1, 1, 2, 2, 4, 4, 4]
_NH, _CG, _MM, _ML, _MN, _OLD_MM, _OLD_ML = (int.from_bytes(tag) for tag in b"NH CG MM ML MN Mm Ml".split())
_XG, _YD, _ZS, _YZ, _XB = (int.from_bytes(tag) for tag in b"XG YD ZS YZ XB".split())
_RX, _UB, _CB = (int.from_bytes(tag) for tag in b"RX UB CB".split())
_IN_UMI = np.isin(np.arange(256), list(b"ACGTN+-r"))  # BCL Convert puts r before a reversed one
_SHORTEST_UMI = 4


def batches(path: Path, pieces: Iterable[bytes]) -> Iterator[tuple[Bytes, Reads]]:
    """Cut a stream of record bytes into whole records."""
    rest = np.zeros(0, np.uint8)
    for piece in pieces:
        data = np.concatenate([rest, np.frombuffer(piece, np.uint8)])
        reads = np.empty(len(data) // 36, READ)
        count, used = _scan(data, reads)
        rest = data[used:]
        if used < 0 or len(rest) > MAX_RECORD_BYTES:
            raise corrupt(path, f"a record's lengths do not add up, or exceed {MAX_RECORD_BYTES:,} bytes")
        if count:
            yield data, reads[:count]
    if len(rest):
        raise corrupt(path, "the last record is cut short")


def usable(
    reads: Reads, known: NDArray[np.bool_], min_mapq: int, keep_duplicates: bool, removed: Counter[str]
) -> NDArray[np.bool_]:
    """Which reads pass. Each of the others is added to `removed` under the first filter that it fails."""
    flag = reads["flag"].copy()
    filters = {
        "secondary": (flag & (SECONDARY | SUPPLEMENTARY)) > 0,
        "unmapped": ((flag & UNMAPPED) > 0) | (reads["contig"] < 0) | (reads["pos"] < 0),
        "failed_qc": (flag & FAILED) > 0,
        "duplicate": ((flag & DUPLICATE) > 0) & (not keep_duplicates),
        "low_mapq": reads["mapq"] < min_mapq,
        "multimapped": reads["hits"] > 1,
        "improper_pair": ((flag & PAIRED) > 0) & ((flag & (PROPER | MATE_UNMAPPED)) != PROPER),
        "other_contig": ~known.take(reads["contig"], mode="clip"),
        "no_bases": reads["sound"] == 0,
    }
    keep = np.ones(len(reads), bool)
    for name, fails in filters.items():
        removed[name] += int(np.count_nonzero(keep & fails))
        keep &= ~fails
    return keep


@njit(cache=True)
def unsigned(data: Bytes, at: int, width: int) -> int:
    value = 0
    for byte in range(width):
        value |= int(data[np.uint64(at + byte)]) << (8 * byte)
    return value


@njit(cache=True)
def base_at(data: Bytes, seq: int, index: int) -> int:
    return (data[np.uint64(seq + (index >> 1))] >> (4 - 4 * (index & 1))) & 15


@njit(cache=True)
def _hash(data: Bytes, start: int, stop: int) -> int:
    value = 0
    for index in range(start, stop):
        value = (value ^ data[np.uint64(index)]) * 0x100000001B3
    return value


@njit(cache=True)
def _umi_in_name(data: Bytes, start: int, stop: int) -> int:
    """Its hash. BCL Convert and fastp end the name in :UMI, and UMI-tools in _UMI."""
    at = stop
    while at > start and _IN_UMI[data[np.uint64(at - 1)]]:
        at -= 1
    if stop - at < _SHORTEST_UMI or (data[at - 1] != ord(":") and data[at - 1] != ord("_")):
        return 0
    # Bismark appends the FASTQ comment, 1:N:0:INDEX, whose index names the library and not the molecule.
    if data[at - 4] == ord("N") and data[at - 5] == data[at - 3] == ord(":") and at - 7 > start:
        stop = at = at - 7
        while at > start and _IN_UMI[data[np.uint64(at - 1)]]:
            at -= 1
    return _hash(data, at, stop) if stop - at >= _SHORTEST_UMI else 0


@njit(cache=True, nogil=True)
def _scan(data: Bytes, reads: Reads) -> tuple[int, int]:
    """Fill `reads`; return how many records are whole and where they end, which is -1 if one is malformed."""
    count = at = 0
    while at + 4 <= len(data):
        stop = at + 4 + unsigned(data, at, 4)
        if stop > len(data):
            break
        if stop < at + 36:
            return 0, -1
        read = reads[count]
        read["contig"], read["pos"] = unsigned(data, at + 4, 4), unsigned(data, at + 8, 4)
        read["mapq"], read["flag"] = data[at + 13], unsigned(data, at + 18, 2)
        read["mate_contig"], read["mate_pos"] = unsigned(data, at + 24, 4), unsigned(data, at + 28, 4)
        read["insert"] = unsigned(data, at + 32, 4)
        operations, length = unsigned(data, at + 16, 2), unsigned(data, at + 20, 4)
        cigar = at + 36 + data[at + 12]
        seq = cigar + 4 * operations
        tags = seq + (length + 1) // 2 + length
        read["cigar"], read["operations"], read["seq"], read["length"] = cigar, operations, seq, length
        if tags > stop or not _read_tags(data, tags, stop, read):
            return 0, -1

        # Some aligners end the mates' names in /1 and /2.
        name_end = cigar - (3 if data[cigar - 3] == ord("/") and ord("1") <= data[cigar - 2] <= ord("2") else 1)
        read["name"], read["name_at"], read["name_end"] = _hash(data, at + 36, name_end), at + 36, cigar - 1
        read["barcode"] += _umi_in_name(data, at + 36, name_end)

        bases = span = clipped = 0
        for operation in range(read["operations"]):
            code = unsigned(data, read["cigar"] + 4 * operation, 4)
            # A bit per operation, in the order MIDNSHP=X from the right.
            bases += (code >> 4) * (0b110010011 >> (code & 15) & 1)
            span += (code >> 4) * (0b110001101 >> (code & 15) & 1)
            clipped |= (code & 15) == 5
        read["end"], read["hard_clipped"] = read["pos"] + span, clipped
        read["sound"] = bases == length and length > 0 and 0 < span < 2**31 - read["pos"]
        count, at = count + 1, stop
    return count, at


@njit(cache=True)
def _read_tags(data: Bytes, at: int, stop: int, read: np.void) -> bool:
    read["hits"], read["strand"], read["mm"], read["ml"], read["mn"] = 1, UNTAGGED, 0, 0, 0
    read["barcode"] = 0
    while at + 4 <= stop:
        tag, kind, value = data[at] << 8 | data[at + 1], data[at + 2], at + 3
        if kind == ord("Z") or kind == ord("H"):
            at = value
            while at < stop and data[np.uint64(at)]:
                at += 1
            at += 1
        elif kind == ord("B") and value + 5 <= stop:
            at = value + 5 + _WIDTH[data[value]] * unsigned(data, value + 1, 4)
        else:
            at = value + _WIDTH[kind]
        if at > stop or at == value:
            return False

        if kind == ord("B"):
            if tag in (_ML, _OLD_ML) and _WIDTH[data[value]] == 1:
                read["ml"] = value + 1
            elif tag == _CG and _WIDTH[data[value]] == 4:  # a CIGAR too long for its own field
                read["cigar"], read["operations"] = value + 5, unsigned(data, value + 1, 4)
        elif kind == ord("Z") and tag in (_MM, _OLD_MM):
            read["mm"] = value
        elif kind == ord("Z") and tag in (_RX, _UB, _CB):
            read["barcode"] += _hash(data, value, at)
        elif kind == ord("Z") or kind == ord("A"):
            letter = data[value]
            # Bismark and DRAGEN write CT or GA, where BS-Seeker2 has a longer XG of its own; gemBS writes XB.
            if (tag == _XG and at == value + 3) or (tag == _XB and kind == ord("A")):
                top, bottom = ord("C"), ord("G")
            elif tag == _YD:  # bwa-meth and BISCUIT
                top, bottom = ord("f"), ord("r")
            elif tag in (_ZS, _YZ):  # BSMAP; HISAT-3N
                top, bottom = ord("+"), ord("-")
            else:
                continue
            if letter in (top, bottom):
                read["strand"] = TOP if letter == top else BOTTOM
            elif tag == _YD and letter == ord("u"):
                read["strand"] = AMBIGUOUS
        elif tag == _NH:
            read["hits"] = unsigned(data, value, at - value)
        elif tag == _MN:
            read["mn"] = unsigned(data, value, at - value)
    return at == stop
