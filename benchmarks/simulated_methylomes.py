"""Simulated reference methylomes, for the marker benchmarks."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from workflow_lib.calls.cpgs import CpGCounts


@dataclass(frozen=True)
class Panel:
    """One contig. Cell types come in related pairs, and differ from the rest in runs of CpGs."""

    pos: np.ndarray
    segment: np.ndarray  # each CpG's run
    logits: np.ndarray  # (n_types, n_segments)
    site_logits: np.ndarray  # what sets a CpG apart from its run, in every type

    @classmethod
    def draw(cls, n_cpgs, n_types, rng):
        segment = np.cumsum(rng.random(n_cpgs) < 1 / 6)
        n_segments = segment[-1] + 1
        spacing = rng.choice([15, 60, 200], n_segments, p=[0.25, 0.35, 0.4])
        pos = np.cumsum(1 + rng.geometric(1 / spacing[segment]))
        base = np.where(rng.random(n_segments) < 0.8, 2.2, -3.0)
        changed = rng.random((n_types, n_segments)) < 0.003
        changed |= (rng.random((n_types, n_segments)) < 0.01)[np.arange(n_types) // 2]
        shift = rng.uniform(1.5, 6, n_segments) * -np.sign(base)
        return cls(pos, segment, base + changed * shift, rng.normal(0, 0.5, n_cpgs))

    def donor(self, cell_type, coverage, rng, inactive_from=None):
        """A donor differs from its type in every run, and has lost 0.3% of its CpGs to variants.

        From CpG number `inactive_from` on, one copy is an inactive X, on which four in five islands are methylated.
        """
        logits = self.logits[cell_type] + rng.normal(0, 0.4, self.logits.shape[1])
        levels = expit(logits[self.segment] + self.site_logits) * (rng.random(len(self.pos)) > 0.003)
        if inactive_from is not None:
            silenced = (np.median(self.logits, axis=0)[self.segment] < 0) & (self.segment % 5 > 0)
            silenced[:inactive_from] = False
            levels[silenced] = (levels[silenced] + 0.9) / 2
        depth = rng.poisson(coverage * rng.gamma(6, 1 / 6, len(logits))[self.segment])
        covered = depth > 0
        return CpGCounts("chr1", self.pos[covered], rng.binomial(depth, levels)[covered], depth[covered])
