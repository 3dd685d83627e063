"""Contig names under either convention."""


def contig_key(name: str) -> str:
    """What `chr1` and `1`, or `chrM` and `MT`, have in common."""
    key = name.lower().removeprefix("chr")
    return "m" if key == "mt" else key
