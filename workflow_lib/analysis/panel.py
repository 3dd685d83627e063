"""Which of an atlas's markers to sequence, given a budget in bases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.atlas.footprint import Footprint, padded
from workflow_lib.errors import InputError
from workflow_lib.estimators.adaptive_donors import Donors
from workflow_lib.estimators.panel import order_markers
from workflow_lib.tables import Atlas, Floats

MAX_TYPES = 100
SHORTLIST, MAX_CANDIDATES = 5, 10_000  # the strongest markers, up to so many times the budget, are the candidates
DESIGN_MIXTURES = 8
EVENNESS = 0.7  # of the Dirichlet distribution that mixtures are drawn from
BACKGROUND_SHARE = 0.9
OTHER_TYPES = 0.1  # what they count for together, against the types that matter
DEEPEST = 3  # times the median; references are deeper still only at repeats
Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class PanelGoal:
    """What a panel is for. `atlas` is keyed by regions, and has data at each."""

    atlas: Atlas
    types: Sequence[str] = ()  # that matter; by default all do
    background: Sequence[str] = ()  # the types that make up most of a sample
    padding: int = 60  # bases on either side, which gives a single CpG the length of a capture bait
    depth: float = 500  # of a sample, at the median marker

    def __post_init__(self) -> None:
        if not 2 <= len(self.atlas.cell_types) <= MAX_TYPES:
            raise InputError(
                f"The atlas has {len(self.atlas.cell_types)} cell type(s), but a panel needs from 2 to {MAX_TYPES}. "
                "If its columns are replicates, give each one's cell type."
            )
        if not 0 <= self.padding <= 100_000 or self.padding % 1:
            raise InputError(f"The padding is {self.padding}. Give a whole number of bases from 0 to 100,000.")
        if not 1 <= self.depth <= 1e7:
            raise InputError(f"The depth is {self.depth:g}. Give the reads at a marker, from 1 to 10,000,000.")

    @cached_property
    def matters(self) -> NDArray[np.bool_]:
        return np.isin(self.atlas.cell_types, list(self.types or self.atlas.cell_types))

    @cached_property
    def regions(self) -> pd.DataFrame:
        return padded(self.atlas.replicates.markers, self.padding)

    @cached_property
    def footprint(self) -> Footprint:
        return Footprint(self.regions)

    @cached_property
    def reads(self) -> Floats:
        """A marker with more CpGs, or one that is easier to sequence, is deeper in the references too."""
        depth = self.atlas.replicates.depth
        total = np.ones(len(self.regions)) if depth is None else depth.sum(axis=0)
        return self.depth * np.minimum(total / np.median(total), DEEPEST)

    def mixtures(self, count: int, rng: np.random.Generator) -> Floats:
        """Proportions that samples may have, shape (count, n_types)."""
        shares = rng.dirichlet(np.full(len(self.matters), EVENNESS), count)
        bulk = np.isin(self.atlas.cell_types, list(self.background))
        if bulk.any() and not bulk.all():
            for part, total in (bulk, BACKGROUND_SHARE), (~bulk, 1 - BACKGROUND_SHARE):
                shares[:, part] *= total / shares[:, part].sum(axis=1, keepdims=True)
        return shares

    def choose(self, donors: Donors, bases: int, seed: int = 0) -> Rows:
        """The markers of the best panel of at most `bases`."""
        # Weak markers can look useful to the model, but new donors keep to them less than the references do.
        gaps = [abs(np.delete(donors.levels, k, axis=0) - own).min(axis=0) for k, own in enumerate(donors.levels)]
        strong = in_turn(np.vstack([abs(donors.levels - donors.background), gaps]))
        rows = self.footprint.fill(strong[:MAX_CANDIDATES], SHORTLIST * bases)
        if not rows.size:
            return rows
        others = OTHER_TYPES * min(self.matters.sum() / max((~self.matters).sum(), 1), 1)
        best = order_markers(
            donors.take_markers(rows),
            self.mixtures(DESIGN_MIXTURES, np.random.default_rng(seed)),
            self.reads[rows],
            np.where(self.matters, 1, others),
            Footprint(self.atlas.replicates.markers.iloc[rows]),
            Footprint(self.regions.iloc[rows]),
            bases,
        )
        return self.footprint.fill(np.append(rows[best], strong), bases)

    def top_markers(self, donors: Donors, bases: int) -> Rows:
        """The plain alternative: the markers at which each type is furthest from the median type."""
        return self.footprint.fill(in_turn(abs(donors.levels - donors.background)), bases)


def in_turn(scores: Floats) -> Rows:
    """Each row's best marker, then each row's second, and so on."""
    return pd.unique(np.argsort(-scores, axis=1, kind="stable").T.ravel())
