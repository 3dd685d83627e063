"""Files that are often given where another kind belongs, known by their first bytes, so that a refusal can say so."""

import re
from pathlib import Path

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.io.streams import corrupt, open_bytes

_AS_SAMPLE = "It belongs among the samples, or in a project's references sheet."
_READS = "List it in a project's sheet, and use `cytosift run`."
_EXPORT = "Export the numbers from it as a text table."
_DOWNLOAD = "A download has probably failed: fetch the file itself again."

# By kind: how it starts once unpacked, what to call it, and what to do with it.
KINDS = {
    "idat": (
        rb"IDAT[\x00-\x03]\x00",
        "an IDAT file of raw array intensities",
        "Make beta values with SeSAMe or minfi.",
    ),
    "bam": (rb"BAM\x01|CRAM[\x01-\x04]", "a BAM or CRAM file of alignments", _READS),
    "sam": (rb"@(HD|SQ|RG|PG)\t[A-Z]{2}:", "a SAM file of alignments", _READS),
    "fastq": (rb"@.*\n[ACGTNacgtn.]+\r?\n\+", "a FASTQ file of reads", _READS),
    "fasta": (rb">.*\n[ACGTNacgtn]{20}", "a FASTA file of sequences", "A genome belongs under `genome`."),
    "2bit": (rb"C'A\x1a\x00", "a genome in UCSC's 2bit format", "Give its FASTA as the `genome`."),
    "chain": (rb"(#.*\n)*chain \d+ \S+ \d+ \+", "a liftover chain", "It belongs under `chains`, or after --chain."),
    "vcf": (rb"##fileformat=VCF|BCF\x02", "a VCF or BCF file of variants", "Give the caller's BED output instead."),
    "gff": (rb"##gff-version", "a GFF file of annotations", "Check the path."),
    "index": (rb"(BAI|CSI|TBI)\x01", "the index of another file", "Give that file: drop the .bai, .csi or .tbi."),
    "pat": (rb"\S+\t\d+\t[CTH.]*[CTH][CTH.]*\t\d+\r?\n", "a wgbstools .pat file of one sample's fragments", _AS_SAMPLE),
    "bismark-calls": (
        rb"(Bismark methylation extractor .*\n)?\S+\t[+-]\t\S+\t\d+\t[ZzXxHh]\r?\n",
        "Bismark's list of each read's calls",
        "Give the .cov file that bismark2bedGraph makes of it.",
    ),
    "wig": (
        rb"((track|browser|#).*\n)*(variable|fixed)Step\s+chrom=",
        "a wiggle track, which has no read counts",
        "Give the caller's file of counts.",
    ),
    "bigwig": (rb"\x26\xfc\x8f\x88", "a bigWig track", "A sample is a pair of them, of levels and of coverage."),
    "bigbed": (rb"\xeb\xf2\x89\x87", "a bigBed track", "Give its BED form, which UCSC's bigBedToBed writes."),
    "parquet": (rb"PAR1[\x00-\x1f]", "a Parquet file", _EXPORT),
    "arrow": (rb"ARROW1\x00", "an Arrow or Feather file", _EXPORT),
    "hdf5": (rb"\x89HDF\r\n", "an HDF5 file (.h5, .h5ad or nanopore .fast5)", _EXPORT),
    "pod5": (rb"\x8bPOD\r\n", "a POD5 file of nanopore signal", "Call its bases and modifications, and align them."),
    "rds": (
        rb"X\n\x00\x00\x00[\x02\x03]|RD[XA][23]\n",
        "an R data file (RDS or RData)",
        "Write it from R with write.table().",
    ),
    "python": (rb"\x93NUMPY|\x80[\x04\x05]\x95", "a NumPy or pickle file", _EXPORT),
    "sra": (rb"NCBI\.sra", "an SRA archive", "Make FASTQ files of it with fasterq-dump."),
    "zarr": (rb"(?s)PK\x03\x04.{26}\S*(\.z(group|attrs|array)|zarr\.json)", "a zipped Zarr store", _EXPORT),
    "office": (
        rb"(?s)PK\x03\x04.{26}(\[Content_Types\]|_rels/|xl/|docProps/|mimetype)|\xd0\xcf\x11\xe0",
        "an Excel workbook or another office document",
        "Save it as text. A sheet or marker table may also stay a workbook, if its name ends in .xlsx or .xls.",
    ),
    "archive": (rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a", "a ZIP, 7z or RAR archive", "Unpack it, and give the file inside."),
    "tar": (rb"(?s).{257}ustar[\x00 ]", "a tar archive", "Unpack it, and give the files inside."),
    "gzip": (rb"\x1f\x8b\x08", "compressed twice", "Unpack it once."),
    "pdf": (rb"%PDF-", "a PDF document", "Give the data as a text table."),
    "rtf": (rb"\{\\rtf", "a rich-text (RTF) document", "Save it as plain text."),
    "image": (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image", "Check the path."),
    "html": (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)", "a web page (HTML or XML)", _DOWNLOAD),
    "json": (rb'\s*\{\s*"[^"\n]+"\s*:', "a JSON document", _DOWNLOAD),
    "lfs": (rb"version https://git-lfs", "a Git LFS pointer that stands in for the data", "Run `git lfs pull`."),
}


def signature(path: StrPath) -> str | None:
    """The file's key in KINDS, if it has one."""
    with open_bytes(path) as handle:
        start = handle.read(1 << 16)
    return next((kind for kind, (pattern, *_) in KINDS.items() if re.match(pattern, start)), None)


def refuse_other_kind(path: StrPath, wanted: str, *accepted: str) -> None:
    """Raise if the file is of a known kind that is not `accepted`. `wanted` is what belongs here, as in "a table"."""
    if not Path(path).is_file() or (kind := signature(path)) in accepted:  # a pipe can be read only once
        return
    if kind == "parquet" and is_stored_calls(path):
        raise InputError(f"{path} is a Parquet file of one sample's calls from cytosift, not {wanted}. {_AS_SAMPLE}")
    if kind:
        raise InputError(f"{path} is {KINDS[kind][1]}, not {wanted}. {KINDS[kind][2]}")
    if named_beta(path):
        raise InputError(f"{path} is a wgbstools .beta file of one sample's counts, not {wanted}. {_AS_SAMPLE}")


def is_stored_calls(path: StrPath) -> bool:
    """Whether a Parquet file is cytosift's own."""
    import pyarrow.parquet as pq

    try:
        return b"cytosift" in (pq.read_metadata(Path(path).absolute()).metadata or {})
    except (OSError, ValueError):
        raise corrupt(path, "it starts as Parquet, but is not a whole Parquet file") from None


def named_beta(path: StrPath) -> bool:
    """A .beta file has no header, so only its name and its being no text give it away."""
    return str(path).removesuffix(".gz").endswith((".beta", ".lbeta")) and is_binary(path)


def is_binary(path: StrPath) -> bool:
    """Text has no bytes below the tab."""
    with open_bytes(path) as handle:
        return min(handle.read(4096), default=9) < 9
