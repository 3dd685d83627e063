"""Small atlases in which each marker's type is known."""

import numpy as np
import pandas as pd

from workflow_lib.tables import Atlas, MarkerTable

TYPES = ("liver", "lung", "blood", "colon", "skin")


def block_atlas(per_type=30, types=TYPES, seed=0):
    """Two donors of each type, and each marker's type, which alone is unmethylated there."""
    rng = np.random.default_rng(seed)
    owners, labels = np.tile(types, per_type), np.repeat(types, 2)
    start = 1000 + 2000 * np.arange(len(owners))
    markers = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + rng.integers(100, 600, len(start))})
    levels = np.where(labels[:, None] == owners, rng.uniform(0.05, 0.4, len(owners)), 0.9)
    depth = np.full(levels.shape, 400)
    meth = rng.binomial(depth, np.clip(levels + rng.normal(0, 0.03, levels.shape), 0, 1))
    names = [f"{name}_{donor}" for name in types for donor in "ab"]
    table = MarkerTable.from_counts(markers, names, meth, depth)
    return Atlas(table, tuple(labels.tolist()), "hg38", donors=("anna", "ben") * len(types)), owners


def uxm_table():
    atlas, owners = block_atlas()
    table = atlas.replicates.markers.rename(columns={"chrom": "chr"})
    first = 1 + 10 * np.arange(len(table))
    names = "chr1:" + table["start"].astype(str) + "-" + table["end"].astype(str)
    table = table.assign(startCpG=first, endCpG=first + 5, target=owners, name=names, direction="U")
    return table.join(pd.DataFrame((1 - atlas.pooled.levels.T).round(3), columns=list(TYPES)))
