"""Names of contigs and builds, under any convention."""

import re
from collections.abc import Iterable

# Names, GenBank and RefSeq accessions, and GI numbers, wherever they stand in a name such as gi|215104|gb|J02459.1|.
_SPIKE_INS = re.compile(
    r"(?P<lambda>lamb?da|^l$|j02459|nc_?001416|gi\|(215104|9626243)\b)"
    r"|(?P<puc19>puc[-_.]?19|^puc$|m77789|l09137|x02514|gi\|20141090\b)"
)
# The human chromosomes' RefSeq and GenBank accessions. Builds differ only in the version that follows the dot.
_ACCESSIONS = {"nc_012920": "m", "j01415": "m"} | {
    accession: key
    for number, key in enumerate([*map(str, range(1, 23)), "x", "y"])
    for accession in (f"nc_{1 + number:06}", f"cm{663 + number:06}")
}


def contig_key(name: str) -> str:
    """What `chr1`, `1` and `NC_000001.11`, or `chrM` and `MT`, have in common."""
    key = name.lower().removeprefix("chr")
    return "m" if key == "mt" else _ACCESSIONS.get(key.partition(".")[0], key)


def chromosome_kind(name: str) -> str:
    """One of "autosome", "x" and "y", or empty for any other contig."""
    key = contig_key(name)
    return "autosome" if re.fullmatch("[0-9]{1,2}", key) else key if key in ("x", "y") else ""


def build_key(build: str) -> str:
    """What `GRCh38` and `hg38` have in common."""
    return {"grch38": "hg38", "grch37": "hg19"}.get(build.lower(), build.lower())


def natural_order(name: str) -> tuple[int, int, str]:
    """A sort key: numbered chromosomes, X, Y, M, then the rest by name."""
    key = contig_key(name)
    if key.isdecimal():
        return 0, int(key), name
    return (1, "xym".index(key), name) if key in ("x", "y", "m") else (2, 0, name)


def spike_in(name: str) -> str | None:
    """Which control DNA a contig is, "lambda" or "puc19", by its usual names and accessions."""
    found = _SPIKE_INS.search(contig_key(name))
    return found.lastgroup if found else None


class ContigNames:
    """Finds one file's contigs under another file's names."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._by_key = {contig_key(name): name for name in self._names}

    def resolve(self, name: str) -> str | None:
        if name in self._names:
            return name
        if (found := self._by_key.get(contig_key(name))) is None and (control := spike_in(name)):
            return next((own for own in self._names if spike_in(own) == control), None)
        return found
