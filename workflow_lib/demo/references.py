"""Simulated reference methylomes, in the layouts that their producers use, on the genome or an older build of it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyBigWig
from numpy.typing import NDArray

from workflow_lib.demo.reads import find_cpgs

STRAND_DEPTH = 30
_INSERTED = 1234  # bases by which the older build's coordinates run ahead


def sequence_methylome(
    sequences: Mapping[str, NDArray[np.uint8]], levels: Mapping[str, NDArray], rng: np.random.Generator
) -> pd.DataFrame:
    """A row per cytosine: chrom, pos (0-based), strand, meth, depth."""
    strands = []
    for chrom, sequence in sequences.items():
        cpgs = find_cpgs(sequence)
        for shift, strand in enumerate("+-"):
            depth = rng.poisson(STRAND_DEPTH, len(cpgs))
            columns = {
                "pos": cpgs + shift,
                "strand": strand,
                "meth": rng.binomial(depth, levels[chrom]),
                "depth": depth,
            }
            strands.append(pd.DataFrame({"chrom": chrom, **columns}))
    return pd.concat(strands).query("depth > 0").sort_values(["chrom", "pos"], ignore_index=True)


def write_chain(path: Path, lengths: Mapping[str, int]) -> None:
    """The older build has extra bases at the start of each contig, and the contig's second half inverted."""
    with path.open("w") as chain:
        for chrom, size in lengths.items():
            half, old = size // 2, size + _INSERTED
            for strand, start, end in (("+", _INSERTED, _INSERTED + half), ("-", _INSERTED + half, old)):
                span = end - start
                chain.write(f"chain 1000 {chrom} {old} + {start} {end} {chrom} {size} {strand} 0 {span} 1\n{span}\n\n")


def on_older_build(cytosines: pd.DataFrame, lengths: Mapping[str, int]) -> pd.DataFrame:
    size = cytosines["chrom"].map(lengths)
    inverted = cytosines["pos"] >= size // 2
    pos = cytosines["pos"].mask(inverted, size // 2 + size - 1 - cytosines["pos"]) + _INSERTED
    strand = cytosines["strand"].mask(inverted, cytosines["strand"].map({"+": "-", "-": "+"}))
    return cytosines.assign(pos=pos, strand=strand).sort_values(["chrom", "pos"], ignore_index=True)


def write_methylome(cytosines: pd.DataFrame, path: Path, path2: Path, lengths: Mapping[str, int]) -> None:
    """The layout follows from the file's name; only a bigWig pair uses `path2`."""
    layout = path.name.split(".")[1]
    rows = cytosines
    if layout in ("bedGraph", "bs_call"):
        merged = cytosines.assign(pos=cytosines["pos"] - (cytosines["strand"] == "-"))
        rows = merged.groupby(["chrom", "pos"], as_index=False)[["meth", "depth"]].sum()
    chrom, pos, meth, depth = (rows[column] for column in ("chrom", "pos", "meth", "depth"))
    percent = 100 * meth / depth
    if layout == "bs_call":
        for track, values in ((path, meth / depth), (path2, depth.astype(float))):
            with pyBigWig.open(str(track), "w") as bigwig:
                bigwig.addHeader(sorted(lengths.items()))
                bigwig.addEntries(chrom.tolist(), pos.tolist(), ends=(pos + 2).tolist(), values=values.tolist())
        return
    if layout == "bedGraph":
        columns = [chrom, pos, pos + 2, percent.astype(int), meth, depth - meth]
    elif layout == "cov":
        columns = [chrom, pos + 1, pos + 1, percent, meth, depth - meth]
    else:
        columns = [
            chrom,
            pos,
            pos + 1,
            ".",
            depth,
            rows["strand"],
            pos,
            pos + 1,
            "0,0,0",
            depth,
            round(percent).astype(int),
        ]
    pd.DataFrame(dict(enumerate(columns))).to_csv(path, sep="\t", header=False, index=False)
