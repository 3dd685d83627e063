"""Names of contigs and builds, under either convention."""

from collections.abc import Iterable


def contig_key(name: str) -> str:
    """What `chr1` and `1`, or `chrM` and `MT`, have in common."""
    key = name.lower().removeprefix("chr")
    return "m" if key == "mt" else key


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
    key = contig_key(name)
    if "lambda" in key or key == "l" or key.startswith(("j02459", "nc_001416")):
        return "lambda"
    return "puc19" if "puc19" in key or key.startswith(("m77789", "l09137")) else None


class ContigNames:
    """Finds one file's contigs under another file's names."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._by_key = {contig_key(name): name for name in self._names}

    def resolve(self, name: str) -> str | None:
        return name if name in self._names else self._by_key.get(contig_key(name))
