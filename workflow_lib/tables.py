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


class ShownAsTable:
    """Printed, and shown in Jupyter, as its main table."""

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.to_frame().to_string(max_rows=60, na_rep="", float_format="{:.3g}".format, line_width=120)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(max_rows=60, max_cols=60, na_rep="", float_format="{:.3g}".format, border=0)


@dataclass(frozen=True, eq=False)
class MarkerTable:
    """A count table, or a level table if it has no depth."""

    markers: pd.DataFrame  # one row per marker: the columns REGION (BED coordinates) or "probe"
    names: tuple[str, ...]
    levels: Floats  # (n_names, n_markers), methylated fraction; NaN where missing or uncovered
    depth: Floats | None = None  # (n_names, n_markers), 0 where uncovered
    # Of an atlas, in the same shape: each one's fragments as text, or None throughout a row that has none.
    fragments: NDArray[np.object_] | None = None
    # Where `levels` and `depth` count pairs of CpGs: the same for single CpGs.
    cpg_levels: Floats | None = None
    cpg_depth: Floats | None = None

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

    @property
    def on_cpgs(self) -> "MarkerTable":
        """With single CpGs in place of pairs. Any other table is returned as it is."""
        if self.cpg_levels is None:
            return self
        markers = self.markers.drop(columns=EVIDENCE, errors="ignore")
        return MarkerTable(markers, self.names, self.cpg_levels, self.cpg_depth, self.fragments)

    def take_markers(self, index: ArrayLike) -> "MarkerTable":
        rows = np.asarray(index)
        markers = self.markers.iloc[rows].reset_index(drop=True)
        return self._take(markers, self.names, np.s_[:, rows])

    def take_names(self, names: Sequence[str]) -> "MarkerTable":
        position = {name: row for row, name in enumerate(self.names)}
        rows = [position[name] for name in names]
        return self._take(self.markers, tuple(names), rows)

    def _take(self, markers: pd.DataFrame, names: tuple[str, ...], cells: Any) -> "MarkerTable":
        parts = {name: part[cells] for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        return replace(self, markers=markers, names=names, **parts)


@dataclass(frozen=True, eq=False, repr=False)
class Atlas(ShownAsTable):
    """Reference methylomes at markers, replicate by replicate."""

    replicates: MarkerTable
    labels: tuple[str, ...]  # each replicate's cell type
    build: str | None = None
    unmatched: int = 0  # markers that were dropped because the samples' table lacks them
    donors: tuple[str, ...] | None = None  # each replicate's donor; None if none was given
    lost: Mapping[str, int] = field(default_factory=dict)  # by cell type, its own markers that were dropped
    cut_from: tuple[str, ...] = ()  # keys of the sets of regions that its markers are a part of
    uxm_markers: pd.DataFrame | None = None  # of the UXM atlas that it came from, with their targets and CpG numbers

    def __post_init__(self) -> None:
        raise_problems(_case_clashes(self.labels))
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

    @cached_property
    def on_cpgs(self) -> "Atlas":
        return self if self.replicates.cpg_levels is None else replace(self, replicates=self.replicates.on_cpgs)

    def to_frame(self) -> pd.DataFrame:
        """Each cell type's level at each marker."""
        levels = pd.DataFrame(self.pooled.levels.T, columns=list(self.cell_types))
        return pd.concat([self.pooled.markers.reset_index(drop=True), levels], axis=1)

    def take_markers(self, index: ArrayLike) -> "Atlas":
        return replace(self, replicates=self.replicates.take_markers(index), unmatched=0)


def _case_clashes(labels: Iterable[str]) -> list[str]:
    """Readers refuse more spellings than these, but an atlas that was stored must always open."""
    first: dict[str, str] = {}
    return [
        f"The cell type '{other}' is also spelled '{label}'. Choose one spelling."
        for label in dict.fromkeys(labels)
        if (other := first.setdefault(str(label).casefold(), label)) != label
    ]
