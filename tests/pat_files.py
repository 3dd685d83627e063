"""Simulated .pat files, in which other types' molecules have scattered unmethylated CpGs at a type's markers."""

import gzip
from collections import Counter

import numpy as np
import pandas as pd

TYPES = ("blood", "liver", "lung")
MARKERS, CPGS = 90, 6
REGIONS = pd.DataFrame({"chrom": "chr1", "start": 1000 * np.arange(MARKERS) + 976}).eval("end = start + 22")


def write_genome(path):
    path.write_text(">chr1\n" + ("A" * 976 + "CGTA" * CPGS) * MARKERS + "\n")
    return path


def write_pat(path, shares, seed, *, per_marker=60, stray=0.1):
    """Marker m is unmethylated in type m % 3. Returns the path, and each marker's methylated calls and all calls."""
    rng, rows, sums = np.random.default_rng(seed), Counter(), np.zeros((2, MARKERS), int)
    for marker in range(MARKERS):
        own = rng.choice(len(TYPES), per_marker, p=shares) == marker % len(TYPES)
        calls = rng.random((per_marker, CPGS)) < np.where(own, 0.05, 1 - stray)[:, None]
        for pattern, first in zip(np.where(calls, "C", "T"), rng.integers(CPGS - 1, size=per_marker), strict=True):
            rows[CPGS * marker + first + 1, text := "".join(pattern[first:])] += 1
            sums[:, marker] += text.count("C"), len(text)
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as pat:
        pat.writelines(f"chr1\t{first}\t{text}\t{copies}\n" for (first, text), copies in sorted(rows.items()))
    return path, sums


def write_uxm_atlas(path):
    numbers = CPGS * np.arange(MARKERS) + 1
    own = {name: np.where(np.arange(MARKERS) % 3 == row, 0.98, 0.002) for row, name in enumerate(TYPES)}
    places = {"chr": "chr1", "start": REGIONS["start"] + 1, "end": REGIONS["end"]}
    described = {"startCpG": numbers, "endCpG": numbers + CPGS, "target": TYPES * 30, "name": "m", "direction": "U"}
    pd.DataFrame(places | described | own).to_csv(path, sep="\t", index=False)
    return path
