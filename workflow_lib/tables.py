"""Methylation at markers: the tables that every estimator, and the report, work on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from workflow_lib.errors import raise_problems

Floats = NDArray[np.float64]
REGION = ["chrom", "start", "end"]
EVIDENCE = "evidence"  # a further column of the markers, in a table that counts fragments: what is counted there


@dataclass(frozen=True, eq=False)
class MarkerTable:
    """A count table, or a level table if it has no depth."""

    markers: pd.DataFrame  # one row per marker: the columns REGION (BED coordinates) or "probe"
    names: tuple[str, ...]
    levels: Floats  # (n_names, n_markers), methylated fraction; NaN where missing or uncovered
    depth: Floats | None = None  # (n_names, n_markers), 0 where uncovered
    # Of an atlas, in the same shape: each one's fragments as text, or None throughout a row that has none.
    fragments: NDArray[np.object_] | None = None

    @classmethod
    def from_counts(
        cls, markers: pd.DataFrame, names: Sequence[str], meth: ArrayLike, depth: ArrayLike
    ) -> "MarkerTable":
        reads = np.ascontiguousarray(depth, dtype=float)
        levels = np.divide(meth, reads, out=np.full(reads.shape, np.nan), where=reads > 0)
        return cls(markers, tuple(names), levels, reads)

    @property
    def meth(self) -> Floats:
        """Methylated reads, shape (n_names, n_markers)."""
        if self.depth is None:
            raise ValueError("A table of levels has no read counts.")
        return np.nan_to_num(self.levels) * self.depth

    def take_markers(self, index: ArrayLike) -> "MarkerTable":
        rows = np.asarray(index)
        markers = self.markers.iloc[rows].reset_index(drop=True)
        return self._take(markers, self.names, np.s_[:, rows])

    def take_names(self, names: Sequence[str]) -> "MarkerTable":
        position = {name: row for row, name in enumerate(self.names)}
        rows = [position[name] for name in names]
        return self._take(self.markers, tuple(names), rows)

    def _take(self, markers: pd.DataFrame, names: tuple[str, ...], cells: Any) -> "MarkerTable":
        depth, fragments = (None if part is None else part[cells] for part in (self.depth, self.fragments))
        return MarkerTable(markers, names, self.levels[cells], depth, fragments)


@dataclass(frozen=True, eq=False)
class Atlas:
    """Reference methylomes at markers, replicate by replicate."""

    replicates: MarkerTable
    labels: tuple[str, ...]  # each replicate's cell type
    build: str | None = None
    unmatched: int = 0  # markers that were dropped because the samples' table lacks them
    donors: tuple[str, ...] | None = None  # each replicate's donor; None if none was given
    lost: Mapping[str, int] = field(default_factory=dict)  # by cell type, its own markers that were dropped
    cut_from: tuple[str, ...] = ()  # keys of the sets of regions that its markers are a part of

    def __post_init__(self) -> None:
        raise_problems(spelling_clashes(self.labels))
        if self.donors is not None:
            # A replicate whose donor is empty gets one of its own.
            rows = zip(self.donors, self.labels, self.replicates.names, strict=True)
            donors = tuple(donor or f"{label}|{name}" for donor, label, name in rows)
            object.__setattr__(self, "donors", donors if any(self.donors) else None)

    @cached_property
    def cell_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.labels))

    @cached_property
    def type_index(self) -> NDArray[np.intp]:
        """Each replicate's place in `cell_types`."""
        return np.array([self.cell_types.index(label) for label in self.labels], dtype=np.intp)

    @cached_property
    def pooled(self) -> MarkerTable:
        """One row per cell type: its replicates' counts summed, or their levels averaged."""
        table = self.replicates
        member = (self.type_index == np.arange(len(self.cell_types))[:, None]).astype(float)
        weight = np.isfinite(table.levels) if table.depth is None else table.depth
        sums = MarkerTable.from_counts(
            table.markers, self.cell_types, member @ (np.nan_to_num(table.levels) * weight), member @ weight
        )
        return sums if table.depth is not None else MarkerTable(table.markers, self.cell_types, sums.levels)

    def take_markers(self, index: ArrayLike) -> "Atlas":
        return replace(self, replicates=self.replicates.take_markers(index), unmatched=0)


def spelling_clashes(labels: Iterable[str]) -> list[str]:
    """A type that is spelled in two ways would become two types, which share its signal."""
    first: dict[str, str] = {}
    return [
        f"The cell type '{other}' is also spelled '{label}'. Choose one spelling."
        for label in dict.fromkeys(labels)
        if (other := first.setdefault(str(label).casefold(), label)) != label
    ]
