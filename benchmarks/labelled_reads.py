"""Real reads of known cell type, and a simulation whose read patterns are fitted to them.

The simulation is no estimator's model. A molecule is in one of four states, each with its own chance that a CpG is
methylated. The states' levels, their weights at each published share of unmethylated reads, the markers' own shifts,
and the numbers of CpGs that fragments have in each marker all come from the reads.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from harness import DATA
from scipy.special import comb, expit, logit

from workflow_lib.calls.fragments import Fragments
from workflow_lib.genome.overlap import pairs_inside

FOLDER = DATA / "labelled_reads"
SHARE_BINS = (0, 0.005, 0.02, 0.05, 0.1, 0.3, 0.6, 0.8, 0.9)
# The reads do not say whose they are, so how people differ is assumed. Standard deviations, in logits:
PERSON_SD = 0.4  # at each marker, of the weight of each state, and of the levels
ASSAY_SD = 0.1  # of all high levels at once, and of all low ones
PLASMA = {"Blood-Granul": 30, "Eryth-prog": 30, "Blood-Mono+Macro": 20, "Endothelium": 8, "Blood-T": 3, "Blood-NK": 3}
PLASMA |= {"Blood-B": 3, "Liver-Hep": 3}  # percent; as a Dirichlet's parameters, they vary by a sixth to a half


@dataclass(frozen=True, eq=False)
class Reads:
    markers: pd.DataFrame  # chrom start end cell_type n_cpgs
    types: tuple[str, ...]
    shares: np.ndarray  # (n_types, n_markers): the published share of unmethylated reads
    cut: pd.DataFrame  # marker read called methylated origin: a row for each read in each marker

    @property
    def own(self):
        return self.markers["cell_type"].to_numpy(str) == np.array(self.types)[:, None]


def read_labelled(folder=FOLDER):
    reads, markers, shares = (
        pd.read_csv(folder / f"{name}.tsv.gz", sep="\t") for name in ("reads", "markers", "u_shares")
    )
    types, markers = tuple(shares.columns[3:]), markers.merge(shares)
    calls = reads.assign(pos=reads["CPG_POSITIONS"].str.split(","), call=reads["CALLS"].map(list))
    calls = calls[["CHROM", "pos", "call"]].explode(["pos", "call"]).query("call != '-'").astype({"pos": int})
    parts = []
    for chrom, own in calls.groupby("CHROM"):
        rows = markers[markers["CHROM"] == chrom]
        marker, call = pairs_inside(rows["START"].to_numpy() - 1, rows["END"].to_numpy() + 1, own["pos"].to_numpy())
        parts.append(own.iloc[call].reset_index(names="read").assign(marker=rows.index[marker]))
    inside = pd.concat(parts).eval("methylated = call == 'C'")
    cut = inside.groupby(["marker", "read"])["methylated"].agg(called="size", methylated="sum").reset_index()
    cut["origin"] = pd.Index(types).get_indexer(reads["TRUE_TYPE"])[cut["read"]]
    table = markers.iloc[:, :4].set_axis(["chrom", "start", "end", "cell_type"], axis=1)
    table["n_cpgs"] = inside.groupby("marker")["pos"].nunique().reindex(table.index, fill_value=0)
    return Reads(table, types, markers[list(types)].to_numpy().T, cut)


@dataclass(frozen=True, eq=False)
class Simulation:
    markers: pd.DataFrame
    types: tuple[str, ...]
    weights: np.ndarray  # (n_types, n_markers, n_states)
    levels: np.ndarray  # (n_markers, n_states), in logits
    lengths: Fragments  # how many CpGs the real reads have in each marker

    def take(self, types, per_type):
        rows = self.markers[self.markers["cell_type"].isin(types)].groupby("cell_type").head(per_type).index
        weights = self.weights[[self.types.index(name) for name in types]][:, rows]
        markers = self.markers.iloc[rows].reset_index(drop=True)
        return Simulation(markers, tuple(types), weights, self.levels[rows], self.lengths.take_markers(rows))

    def shortened(self, kept, rng):
        """With reads so short that they have this share of the CpGs."""
        marker, called = (np.repeat(x, 10 * self.lengths.count) for x in (self.lengths.marker, self.lengths.called))
        return replace(self, lengths=Fragments.tally(marker, 1 + rng.binomial(called - 1, kept), 0))

    def plasma(self, rng):
        shares = dict(zip(PLASMA, rng.dirichlet(list(PLASMA.values())), strict=True))
        return np.array([shares.get(name, 0) for name in self.types])

    def least_error(self, proportions, kind, depth):
        """The Cramer-Rao bound on the standard error of an added type's share, were all else known and all alike."""
        marker, called = self.lengths.marker, self.lengths.called
        expected, information = self._fragments(depth), 0.0
        weights = np.tensordot(proportions, self.weights, 1)[marker], self.weights[kind, marker]
        for methylated in range(called.max() + 1):
            rows = called >= methylated
            chances = _binomial(called[rows, None], methylated, expit(self.levels[marker[rows]]))
            usual, added = ((own[rows] * chances).sum(axis=1) for own in weights)
            information += expected[rows] @ ((added - usual) ** 2 / usual)
        return information**-0.5

    def _fragments(self, depth):
        """How many to expect of each row of `lengths`."""
        marker, called, _, seen = vars(self.lengths).values()
        calls = np.bincount(marker, seen * called)
        return seen * depth * self.markers["n_cpgs"].to_numpy()[marker] / calls[marker]

    def draw(self, proportions, depth, rng):
        """A new person's fragments, at this mean number of reads over a CpG."""
        present, marker, called = np.flatnonzero(proportions), self.lengths.marker, self.lengths.called
        weights = self.weights[present] * np.exp(PERSON_SD * rng.standard_normal(self.levels.shape, np.float32))
        weights = np.tensordot(proportions[present], weights / weights.sum(axis=2, keepdims=True), 1)
        assay = rng.normal(0, ASSAY_SD, 2)[(self.levels > 0).astype(int)]
        levels = expit(self.levels + assay + rng.normal(0, PERSON_SD, (len(weights), 1)))
        counts = rng.poisson(self._fragments(depth)[:, None] * weights[marker])
        row, state = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
        first = np.cumsum(called + 1) - called - 1
        cells = np.bincount(first[row] + rng.binomial(called[row], levels[marker[row], state]))
        row = np.searchsorted(first, filled := np.flatnonzero(cells), side="right") - 1
        return Fragments(marker[row], called[row], filled - first[row], cells[filled])


def fit_simulation(reads, rng):
    marker, _, n, k, origin = reads.cut.to_numpy(int).T
    share = reads.shares[origin, marker]
    # A type's own markers are fitted apart: there, a published share of 0 stands for a missing one.
    own = reads.own[origin, marker]
    keys, group = np.unique([own, np.searchsorted(SHARE_BINS, share)], axis=1, return_inverse=True)
    (bins, called, methylated), count = np.unique([group, n, k], axis=1, return_counts=True)
    levels, weights = np.array([0.03, 0.4, 0.8, 0.97]), np.full((keys.shape[1], 4), 0.25)
    for _ in range(500):  # EM
        joint = weights[bins] * _binomial(called[:, None], methylated[:, None], levels)
        joint *= (count / joint.sum(axis=1))[:, None]
        levels = methylated @ joint / (called @ joint)
        weights = np.eye(len(weights))[bins].T @ joint / np.bincount(bins, count)[:, None]
    centres = np.bincount(group, share) / np.bincount(group)
    at_own, at_others = (
        np.stack([np.interp(reads.shares, centres[rows], state[rows]) for state in weights.T], axis=2)
        for rows in (keys[0] == 1, keys[0] == 0)
    )
    by_type = np.where(reads.own[..., None], at_own, at_others)
    # What different reads of one marker share is the marker's own shift.
    residual, slope = k - n * (weights @ levels)[group], n * (weights @ (levels * (1 - levels)))[group]
    shared = [(np.bincount(marker, x) ** 2).sum() - (x**2).sum() for x in (residual, slope)]
    shifts = rng.normal(0, np.sqrt(shared[0] / shared[1]), (len(reads.markers), 1))
    return Simulation(reads.markers, reads.types, by_type, logit(levels) + shifts, Fragments.tally(marker, n, 0))


def _binomial(n, k, level):
    return comb(n, k) * level**k * (1 - level) ** (n - k)
