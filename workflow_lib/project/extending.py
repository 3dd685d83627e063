"""Add a cell type to a finished atlas, from call files or a table."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.analysis.atlas_doubts import log_doubts
from workflow_lib.analysis.fragment_methods import save_atlas, shares_as_levels
from workflow_lib.analysis.reference_calls import check_reference_calls
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.analysis.validate import confusable_types
from workflow_lib.atlas import extension
from workflow_lib.atlas.evidence import keeps_fragments, with_fragments
from workflow_lib.atlas.matching import at_markers, drop_repeats, place_markers
from workflow_lib.atlas.own_markers import DISTINCT_LEVEL
from workflow_lib.atlas.partial import refuse_other_regions
from workflow_lib.atlas.selection import MarkerSettings, select_from_table, select_markers
from workflow_lib.atlas.stored import REPLICATE_MARK
from workflow_lib.atlas.sums import sum_calls
from workflow_lib.atlas.uxm_atlas import UxmAtlas
from workflow_lib.calls.cpgs import Calls
from workflow_lib.calls.pat import read_pat
from workflow_lib.errors import InputError
from workflow_lib.estimators.uxm import count_classes
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.intervals import overlapping
from workflow_lib.io.delimited import WORKBOOKS
from workflow_lib.io.spreadsheet import listing
from workflow_lib.project import arguments
from workflow_lib.project.arguments import Named, Reference
from workflow_lib.project.counting import CallFiles, call_files, open_fasta
from workflow_lib.project.sample_files import check_call_file, store_calls, without_fragments
from workflow_lib.tables import EVIDENCE, REGION, Atlas, MarkerTable

log = logging.getLogger(__name__)

Data = MarkerTable | Mapping[str, StrPath]  # a table, or call files by name
SPARE = 3  # candidates for each marker wanted, since some are in the atlas already or stand apart too little
ENOUGH_MARKERS = 10
UXM_FRAGMENTS = 5  # fewer give no share


@dataclass(frozen=True, eq=False, repr=False)
class Extension:
    atlas: Atlas
    new_markers: pd.DataFrame  # those that were added for the type
    own_markers: int  # at which it stands apart from every other type, the new ones included
    summary: str

    def write(self, path: StrPath) -> None:
        """To a new file."""
        check_target(path := Path(path).expanduser())
        save_atlas(path, self.atlas)

    def __repr__(self) -> str:
        return self.summary


def check_target(path: StrPath) -> None:
    if Path(path).suffix.lower() in WORKBOOKS:
        raise InputError(f"{path} is named as a workbook, but an atlas is written as text. End its name in .tsv.")
    if Path(path).exists():
        raise InputError(f"{path} exists already, and an atlas is never overwritten. Choose a new file.")


@dataclass(eq=False)
class Extender:
    """`labels` and `donors` go by the names of the files or columns, and need not be complete."""

    atlas: Atlas
    uxm_atlas: UxmAtlas | None
    cell_type: str
    labels: Mapping[str, str]
    donors: Mapping[str, str]
    settings: MarkerSettings
    manifest: pd.DataFrame | None
    genome: Genome | None
    format: str | None
    _calls: dict[StrPath, Path] = field(default_factory=dict)  # each call file in the stored form

    def extend(self, samples: Data, others: Data | None) -> Extension:
        """`samples` hold the new type, and `others` the atlas's types beyond its markers."""
        self.atlas = replace(self.atlas, replicates=drop_repeats(self.atlas.replicates, "atlas"))
        extension.check_name(self.cell_type, self.atlas.cell_types)
        tables = [self.atlas.replicates, *(data for data in (samples, others) if isinstance(data, MarkerTable))]
        if not self.uxm_atlas and any(EVIDENCE in table.markers for table in tables):
            raise InputError(
                "A table that was counted for a UXM atlas has no levels. Give that atlas's own file, and .pat files."
            )
        labelled = [name for name in _names(samples) if self._label(name) == self.cell_type]
        unlabelled = [name for name in _names(samples) if self._label(name) is None]
        if labelled and unlabelled:
            log.warning("%s has no cell type, and is not used.", listing(unlabelled))
        new = _take(samples, labelled or unlabelled)
        if not _names(new):
            theirs = listing(dict.fromkeys(map(self._label, _names(samples))))
            raise InputError(
                f"No data are left for '{self.cell_type}': {listing(_names(samples))} belongs to another cell type "
                f"({theirs}), by its name or by the table of cell types. Correct that, or the new type's name."
            )
        rest = samples if others is None else others
        old = _take(rest, [name for name in _names(rest) if self._label(name) in self.atlas.cell_types])
        if others is not None and not _names(old):
            raise InputError(
                f"None of {listing(_names(others))} is named as the atlas's cell types or replicates are "
                f"({listing(self.atlas.replicates.names)}). Give their cell types in a table."
            )
        log.info("Adding %s as %s.", listing(_names(new)), self.cell_type)
        if self.uxm_atlas:
            return self._of_uxm(self.uxm_atlas, new)
        with tempfile.TemporaryDirectory(prefix="cytosift-") as folder:
            self._store(new, Path(folder))
            donors = [self.donors.get(name, "") for name in _names(new)]
            replicates = self._at(new, self.atlas.replicates.markers)
            if np.isnan(replicates.levels).all():
                raise InputError(
                    f"{listing(replicates.names)} has no data at any of the atlas's markers. Check that both are on "
                    "one genome build, and that a table has the atlas's own regions or single CpGs."
                )
            check_references(atlas := extension.with_type(self.atlas, self.cell_type, replicates, donors))
            if (obstacle := self._obstacle(new, old)) is None:
                self._store(old, Path(folder))
                atlas, obstacle = self._with_markers(atlas, new, old), "No further marker sets it apart from them all."
        extension.log_losses(self.atlas, atlas, self.cell_type)
        return self._result(atlas, obstacle)

    def _label(self, name: str) -> str | None:
        """The type that the table of cell types, or else the atlas, gives to a name."""
        stated, mark, _ = name.partition(REPLICATE_MARK)
        known = dict(zip(self.atlas.replicates.names, self.atlas.labels, strict=True))
        return self.labels.get(name) or (stated if mark or name in self.atlas.cell_types else known.get(name))

    def _store(self, data: Data, folder: Path) -> None:
        if not isinstance(data, MarkerTable):
            stored = [self._calls.setdefault(path, folder / f"{len(self._calls)}.parquet") for path in data.values()]
            store_calls(data, stored, self.genome, self.format, self.atlas.build)

    def _at(self, data: Data, markers: pd.DataFrame) -> MarkerTable:
        if isinstance(data, MarkerTable):
            return at_markers(data, markers, self.manifest)
        regions = place_markers(markers, self.manifest, "atlas")
        sums = np.zeros((2, len(data), len(markers)))
        for row, path in enumerate(data.values()):
            try:
                refuse_other_regions(Calls(self._calls[path]).notes, regions, self.atlas.cut_from)
                sums[:, row, regions.index] = sum_calls(self._calls[path], regions)
            except InputError as error:
                raise InputError(f"{path}: {str(error).replace(str(self._calls[path]), 'It')}") from None
        table = MarkerTable.from_counts(markers, list(data), *sums)
        if not keeps_fragments(self.atlas) or without_fragments(list(data.values())):
            return table
        return with_fragments(table, {name: read_pat(path, self.genome, regions) for name, path in data.items()})

    def _obstacle(self, new: Data, old: Data) -> str | None:
        """Why no marker can be chosen, in words."""
        given = set(map(self._label, _names(old)))
        if lacking := [name for name in self.atlas.cell_types if name not in given]:
            whose = listing(lacking) if given else "its other cell types"
            return (
                f"No marker could be added, because the atlas knows {whose} only at its present markers. To choose "
                "new ones, give the methylomes of all its types as well (--others)."
            )
        tables = [data for data in (old, new) if isinstance(data, MarkerTable)]
        if "probe" in self.atlas.replicates.markers and not (tables and "probe" in tables[0].markers):
            return "No marker could be added, because this atlas's markers are probes. Give the other types as arrays."
        return None

    def _with_markers(self, atlas: Atlas, new: Data, old: Data) -> Atlas:
        """The best places that the atlas lacks, at which the new type stands apart from each other type."""
        present, olds = self.atlas.replicates.markers, [str(self._label(name)) for name in _names(old)]
        extension.refuse_other_types(self.atlas, self._at(old, present), olds)
        labels = (*olds, *[self.cell_type] * len(_names(new)))
        spare = replace(self.settings, method="blocks", only_type=self.cell_type)
        places = self._candidates(new, old, labels, replace(spare, per_type=SPARE * spare.per_type))
        if "probe" not in present and len(places):
            places = place_markers(places, self.manifest, "other types").drop_duplicates()
        places = places[~extension.already_measured(places, present)]
        if places.empty:
            return atlas
        tables = [self._at(data, places.reset_index(drop=True)) for data in (old, new)]
        both = Atlas(extension.side_by_side(tables), labels)
        if not (apart := np.flatnonzero(extension.stands_apart(both, self.cell_type))).size:
            return atlas
        chosen = select_from_table(both.take_markers(apart), spare, self.manifest)[0].replicates.markers
        rows = np.flatnonzero(pd.MultiIndex.from_frame(places).isin(pd.MultiIndex.from_frame(chosen)))
        if not rows.size:
            return atlas
        known, added = (table.take_markers(rows) for table in tables)
        more = extension.side_by_side([extension.in_columns(self.atlas, Atlas(known, tuple(olds))), added])
        return replace(atlas, replicates=extension.one_below_another([atlas.replicates, more]), cut_from=())

    def _candidates(self, new: Data, old: Data, labels: Sequence[str], settings: MarkerSettings) -> pd.DataFrame:
        """A table's own rows, or else the best places in the whole genome."""
        if isinstance(old, MarkerTable) or isinstance(new, MarkerTable):
            table = next(data for data in (old, new) if isinstance(data, MarkerTable))
            return table.markers.drop_duplicates()
        files = [*old.values(), *new.values()]
        calls = [self._calls[path] for path in files]
        for path in (path for path in files if Calls(self._calls[path]).notes.get("scope") == "markers"):
            raise InputError(f"{path} was called under `scope: markers`, so it holds no new marker. Give whole calls.")
        check_reference_calls(calls, [*old, *new], labels)
        found = select_markers(calls, labels, settings)[REGION]
        if len(found) < self.settings.per_type:
            # A type that has few runs of CpGs may still have single ones.
            tims = select_markers(calls, labels, replace(settings, method="tim"))[REGION]
            found = pd.concat([found, tims[~overlapping(tims, found)]], ignore_index=True)
        return found

    def _of_uxm(self, shares: UxmAtlas, new: Data) -> Extension:
        if isinstance(new, MarkerTable):
            raise InputError("A UXM atlas holds shares of fragments, which a table lacks. Give .pat files.")
        for path in new.values():
            check_call_file(path, self.genome, self.format, shares)
        counts = (count_classes(read_pat(path, self.genome, shares.markers), shares) for path in new.values())
        hits, total = np.sum(list(counts), axis=0)
        if (deep := total >= UXM_FRAGMENTS).mean() < 0.5:
            raise InputError(
                f"{listing(new)} has {UXM_FRAGMENTS} fragments or more at only {deep.sum():,} of the {len(deep):,} "
                "markers. Give deeper files, and check that they are on the atlas's build."
            )
        if not deep.all():
            log.warning("%d markers are left out, since '%s' has too few fragments there.", sum(~deep), self.cell_type)
        shares = replace(
            shares,
            markers=shares.markers[deep].reset_index(drop=True),
            cell_types=(*shares.cell_types, self.cell_type),
            shares=np.vstack([shares.shares[:, deep], (hits[deep] / total[deep]).round(3)]),
            lost={},
        )
        check_references(atlas := shares_as_levels(shares))
        obstacle = "No marker can be added to a UXM atlas. To choose new ones, build an atlas from all the .pat files."
        return self._result(atlas, obstacle)

    def _result(self, atlas: Atlas, obstacle: str) -> Extension:
        added = atlas.replicates.markers.iloc[len(self.atlas.replicates.markers) :].reset_index(drop=True)
        own = int(extension.stands_apart(atlas, self.cell_type).sum())
        words = [
            f"'{self.cell_type}' has {own} markers of its own, at which it differs from every other type by "
            f"{DISTINCT_LEVEL} or more. " + (f"Of these, {len(added)} are new." if len(added) else obstacle)
        ]
        if own < ENOUGH_MARKERS:
            words.append("With so few, its share rests on the other types' markers, and may go to a similar type.")
        for one, other, reason in confusable_types(atlas)[["cell_type", "other", "reason"]].to_numpy():
            if self.cell_type in (one, other):
                words.append(f"It is hard to tell from '{one if other == self.cell_type else other}': {reason}.")
        log.log(logging.INFO if len(added) and len(words) == 1 else logging.WARNING, "%s", summary := " ".join(words))
        log_doubts(atlas)
        return Extension(atlas, added, own, summary)


def extend_atlas(
    reference: Reference,
    cell_type: str,
    samples: Any,
    others: Any,
    cell_types: Named | None,
    donors: Named | None,
    markers: Mapping[str, Any],
    genome: StrPath | None,
    format: str | None,
    manifest: Named | None,
) -> Extension:
    def opened(given: Any, noun: str) -> Data:
        given = call_files(given, None, genome, format)
        return given if isinstance(given, CallFiles) else arguments.as_table(given, None, noun).on_cpgs

    labels, persons = arguments.as_labels(cell_types, donors)
    loaded = arguments.as_atlas(reference, genome=genome)
    atlas, labels = loaded.atlas.on_cpgs, labels or {}
    # The table of cell types may also be what says that a plain table's columns are replicates.
    if atlas.labels == atlas.replicates.names and any(labels.get(name, name) != name for name in atlas.labels):
        atlas = replace(arguments.labelled(atlas.replicates, labels, persons), build=atlas.build)
    usual = {"per_type": max(len(atlas.replicates.markers) // len(atlas.cell_types), ENOUGH_MARKERS)}
    fasta = None if loaded.uxm_atlas and arguments.named_build(genome) else open_fasta(genome)
    with arguments.marker_settings(usual | dict(markers)) as settings:
        if settings.bed is not None or "method" in markers:
            raise InputError(
                "A new type's markers are always chosen by their gap from every other type. Give no method."
            )
        probes = arguments.as_manifest(manifest)
        extender = Extender(
            atlas, loaded.uxm_atlas, cell_type.strip(), labels, persons, settings, probes, fasta, format
        )
        return extender.extend(opened(samples, "sample"), None if others is None else opened(others, "reference"))


def _names(data: Data) -> list[str]:
    return list(data.names if isinstance(data, MarkerTable) else data)


def _take(data: Data, names: Sequence[str]) -> Data:
    return data.take_names(names) if isinstance(data, MarkerTable) else {name: data[name] for name in names}
