"""Which sites may become markers, and an account of those that may not."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key
from workflow_lib.genome.intervals import interval_batches, rows_by_contig
from workflow_lib.genome.overlap import Coverage
from workflow_lib.io.delimited import Table
from workflow_lib.io.numbers import NumberParser
from workflow_lib.io.spreadsheet import listing

METHODS = ("tim", "blocks", "bed")
MIN_MARKERS = 5  # a cell type needs this many, unless per_type asks for fewer
# Their methylation says nothing of the nuclear genome's, or their reads could belong elsewhere.
_NOT_PRIMARY = re.compile(r"m|l|ebv|.*(lambda|puc19).*|un_.*|.*_(alt|random|fix|decoy)")
Mask = NDArray[np.bool_]
Ints = NDArray[np.integer]


@dataclass(frozen=True)
class MarkerSettings:
    method: str = "tim"
    per_type: int = 100
    window: int = 250  # bases on either side of a TIM
    min_depth: float = 15  # a site's median depth over cell types
    max_missing: int = 0  # cell types that may have no read at a site
    bed: StrPath | None = None  # the user's own markers, used in place of a selection
    exclude: StrPath | None = None  # BED or VCF
    sex_chromosomes: bool = False
    left_out_types: Sequence[str] = ()  # regions of `bed` that are named for these are dropped
    only_type: str | None = None  # choose markers for this type alone, however few it has

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"markers.method is '{self.method}'. Choose from {', '.join(METHODS)}.")
        if self.method == "bed" and self.bed is None:
            raise InputError("markers.method is 'bed', but markers.bed names no file. Give the BED file.")
        if self.per_type < 1 or min(self.window, self.min_depth, self.max_missing) < 0:
            raise InputError("markers.per_type must be at least 1; window, min_depth and max_missing at least 0.")


class Intervals:
    """The intervals of a BED file, or the reference alleles of a VCF file."""

    def __init__(self, path: StrPath, padding: int) -> None:
        """A region of a BED file is widened by `padding`. A variant spoils only the CpG that it touches."""
        self._path = path
        parts = defaultdict(list)
        table = Table(path, "vcf")
        is_vcf = [name.lower() for name in table.header[:4]] == ["chrom", "pos", "id", "ref"]
        for regions in _variants(table) if is_vcf else interval_batches(table):
            bounds = regions[["start", "end"]].to_numpy(copy=True)
            if not is_vcf:
                bounds[bounds[:, 1] - bounds[:, 0] > 2] += [-padding, padding]
            for key, rows in rows_by_contig(regions).items():
                parts[key].append(bounds[rows].clip(0, 2**31 - 1).astype(np.int32))
        self._coverage: dict[str, Coverage] = {}
        while parts:
            key, found = parts.popitem()
            self._coverage[key] = Coverage(*np.concatenate(found).T)

    def check_contigs(self, contigs: set[str]) -> None:
        if self._coverage and contigs and not contigs & self._coverage.keys():
            raise InputError(
                f"{self._path} is on the contigs {listing(sorted(self._coverage))}, but the references are on "
                f"{listing(sorted(contigs))}, so it would exclude nothing. Check that both come from the same genome."
            )

    def overlap(self, key: str, start: Ints, end: Ints) -> Mask:
        return self._coverage[key].count(start, end) > 0 if key in self._coverage else np.zeros(len(start), bool)


def _variants(table: Table) -> Iterator[pd.DataFrame]:
    parser = NumberParser(table.path, ["POS"])
    for batch in table.batches():
        start = parser.parse(batch.take([1]), batch.lines)[:, 0] - 1
        for line in batch.lines[np.isnan(start)][:1]:
            raise InputError(f"{table.path}, line {line}: the variant has no position. Remove the row.")
        length = batch.take([3]).to_pandas().str.len().to_numpy()
        yield pd.DataFrame({"chrom": batch.text(0).to_pandas(), "start": start, "end": start + length})


class Filters:
    """Applies the settings' filters, and counts for each cell type the sites that are left after each."""

    def __init__(self, settings: MarkerSettings, cell_types: tuple[str, ...], padding: int = 0) -> None:
        self._settings, self._cell_types = settings, cell_types
        self._exclusions = Intervals(settings.exclude, padding) if settings.exclude else None
        self._contigs: set[str] = set()
        self._left: dict[str, Ints] = defaultdict(lambda: np.zeros(len(cell_types), dtype=np.int64))
        self._missing = np.zeros(len(cell_types), dtype=np.int64)

    def by_place(self, chrom: str, start: Ints, end: Ints) -> dict[str, Mask]:
        """Which sites pass each filter on position."""
        key = contig_key(chrom)
        self._contigs.add(key)
        primary = self._settings.bed is not None or not _NOT_PRIMARY.fullmatch(key)
        passes = {"the limit to primary nuclear contigs": np.full(len(start), primary)}
        if not self._settings.sex_chromosomes:
            passes["sex_chromosomes: false"] = np.full(len(start), key not in ("x", "y"))
        if self._exclusions:
            passes[f"exclude: {self._settings.exclude}"] = ~self._exclusions.overlap(key, start, end)
        return passes

    def by_regions(self, regions: pd.DataFrame) -> dict[str, Mask]:
        passes: dict[str, Mask] = defaultdict(lambda: np.ones(len(regions), dtype=bool))
        for chrom, rows in regions.groupby("chrom", sort=False).indices.items():
            start, end = regions[["start", "end"]].iloc[rows].to_numpy().T
            for name, mask in self.by_place(str(chrom), start, end).items():
                passes[name][rows] = mask
        return dict(passes)

    def usable(self, passes: dict[str, Mask], present: Mask, depth: NDArray | None) -> Mask:
        """The sites that pass `passes` and the filters on data. `present` and `depth` are (n_types, n_sites)."""
        settings = self._settings
        n_types, n_sites = present.shape
        # A median of two types gives a contrast; of one, none.
        needed = max(2, n_types - settings.max_missing)
        passes = {**passes, f"max_missing: {settings.max_missing}": _column_counts(present) >= needed}
        if depth is not None:
            passes[f"min_depth: {settings.min_depth:g}"] = _median_reaches(depth, settings.min_depth)
        keep = np.ones(n_sites, dtype=bool)
        left = _row_counts(present)
        self._left["coverage"] += left
        self._missing += n_sites - left
        for name, mask in passes.items():
            if not mask.all():
                keep &= mask
                left = _row_counts(present & keep)
            self._left[name] += left
        return keep

    def check_contigs(self) -> None:
        if self._exclusions:
            self._exclusions.check_contigs(self._contigs)

    def require_markers(self, chosen: pd.DataFrame, criterion: str) -> None:
        """Raise, naming the filter, if a cell type has too few markers."""
        self.check_contigs()
        needed, found = min(MIN_MARKERS, self._settings.per_type), Counter(chosen["cell_type"])
        short = [index for index, name in enumerate(self._cell_types) if found[name] < needed]
        if not short:
            return
        worst = min(short, key=lambda index: self._left["coverage"][index])
        name = self._cell_types[worst]
        left = {step: int(counts[worst]) for step, counts in self._left.items()}
        steps, counts = [*left, criterion], [*left.values(), found[name]]
        # Few sites ever make markers, so a filter that leaves one in a hundred is to blame, not the last step.
        at = next(at for at, count in enumerate(counts) if count < needed or count < counts[max(at - 1, 0)] / 100)
        if steps[at] == criterion:
            advice = "Pool cell types that are too alike, check their labels, or try the other method."
        elif steps[at].startswith("max_missing"):
            advice = (
                f"'{self._cell_types[self._missing.argmax()]}' lacks the most sites: add data for it, or relax that."
            )
        else:
            advice = "Add data for it." if at == 0 else "Relax that filter."
        others = [self._cell_types[index] for index in short if index != worst]
        raise InputError(
            f"Cell type '{name}' has {found[name]} markers and needs {needed}: too few pass {steps[at]}. {advice} "
            f"Sites left after each step: {'; '.join(f'{s} {c:,}' for s, c in zip(steps, counts, strict=True))}."
            + (f" Also short of markers: {listing(others)}." if others else "")
        )


def _median_reaches(depth: NDArray, least: float) -> Mask:
    """Whether each column's median is at least `least`, by counting, which is far quicker than sorting."""
    deep = _column_counts(depth >= least)
    reaches = deep > len(depth) / 2
    split = np.flatnonzero(deep == len(depth) / 2)
    reaches[split] = np.median(depth[:, split], axis=0) >= least
    return reaches


def _column_counts(mask: Mask) -> Ints:
    return mask.sum(axis=0, dtype=np.int16)


def _row_counts(mask: Mask) -> Ints:
    return np.array([np.count_nonzero(row) for row in mask])
