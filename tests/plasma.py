"""Simulated plasma: blood whose make-up varies between people, and tissues that healthy people lack."""

import numpy as np
import pandas as pd

TYPES = ["neutrophil", "lymphocyte", "monocyte", "liver", "lung", "colon", "rectum"]
HEALTHY = np.array([0.6, 0.25, 0.15, 0, 0, 0, 0])


class Plasma:
    """Each type is unmethylated at markers of its own, except that rectum differs from colon at only one."""

    def __init__(self, seed=0, per_type=50, background=0.92, people=0.004, bias=0.02):
        self.rng, self.people = np.random.default_rng(seed), people
        owner = np.arange(6).repeat(per_type)
        high = 1 - (1 - background) * self.rng.uniform(0.3, 1.7, len(owner))
        self.atlas = np.where(
            owner == np.minimum(np.arange(7), 5)[:, None], self.rng.uniform(0.05, 0.3, len(owner)), high
        )
        self.atlas[6, -1] = high[-1]
        # The assay that measures the samples is not the atlas's.
        self.truth = np.clip(self.atlas + self.rng.normal(0, bias, len(owner)) * 4 * high * (1 - high), 1e-4, 1 - 1e-4)
        starts = 1000 * np.arange(len(owner))
        self.markers = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 200})

    def levels(self, n, **excess):
        shares = np.zeros((n, len(TYPES)))
        shares[:, :3] = self.rng.dirichlet(60 * HEALTHY[:3], n)
        for name, share in excess.items():
            shares[:, TYPES.index(name)] += share / (1 - sum(excess.values()))
        mean = shares / shares.sum(axis=1, keepdims=True) @ self.truth
        return self.rng.beta(mean / self.people, (1 - mean) / self.people) if self.people else mean

    def read(self, levels, depth=100):
        """Levels and depths, or an array's levels and None."""
        if depth is None:
            return levels + self.rng.normal(0, 0.01, levels.shape), None
        reads = self.rng.poisson(depth, levels.shape)
        return np.where(reads > 0, self.rng.binomial(reads, levels) / np.maximum(reads, 1), np.nan), reads

    def draw(self, n, depth=100, **excess):
        return self.read(self.levels(n, **excess), depth)

    def table(self, names, measured):
        levels, depth = measured
        columns = {}
        for name, level, reads in zip(names, levels, [None] * len(levels) if depth is None else depth, strict=True):
            counts = (
                {} if reads is None else {f"{name}_meth": np.nan_to_num(level * reads).round(), f"{name}_depth": reads}
            )
            columns |= counts or {name: level}
        return pd.concat([self.markers, pd.DataFrame(columns)], axis=1)

    def cohort(self, prefix, n, depth=100, **excess):
        return self.table([f"{prefix}{number + 1}" for number in range(n)], self.draw(n, depth, **excess))

    @property
    def reference(self):
        return self.table(TYPES, (self.atlas, None))


def joined(first, *others):
    return pd.concat([first, *(table.iloc[:, 3:] for table in others)], axis=1)
