"""The fragment-level methods over a cohort."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from workflow_lib.atlas.evidence import evidence_of, has_classes, keeps_fragments, stored_fragments, with_evidence
from workflow_lib.atlas.own_markers import with_losses
from workflow_lib.atlas.stored import write_atlas
from workflow_lib.atlas.uxm_atlas import CPG_NUMBERS, UxmAtlas, write_uxm_atlas
from workflow_lib.calls.fragments import Fragments
from workflow_lib.errors import InputError
from workflow_lib.estimators.uxm import build_uxm_atlas, count_classes, fit_uxm
from workflow_lib.files import StrPath
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import REGION, Atlas, Floats, MarkerTable


@dataclass(frozen=True, eq=False)
class Counted:
    """Samples at an atlas's markers, in each form that a method may need."""

    table: MarkerTable
    fragments: Sequence[Fragments] | None = None  # if a method needs them
    notes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by sample, if they were call files


def fit_cohort(method: str, samples: MarkerTable, atlas: Atlas, fragments: Sequence[Fragments] | None) -> Floats:
    """Proportions, shape (n_samples, n_types). With a UXM atlas, the counts of its classes are enough."""
    names, shares = samples.names, levels_as_shares(atlas) if has_classes(samples.markers) else None
    if shares and samples.depth is not None:
        fragments = [_counts_as_classes(*own, shares.min_cpgs) for own in zip(samples.meth, samples.depth, strict=True)]
    if fragments is None:
        raise InputError(f"'{method}' needs reads, alignments or .pat files, or a table counted for a UXM atlas.")
    fit, cell_types = _fitter(method, atlas, shares)
    proportions = np.zeros((len(names), len(atlas.cell_types)))
    columns = [atlas.cell_types.index(name) for name in cell_types]
    for row, (name, sample) in enumerate(zip(names, fragments, strict=True)):
        try:
            proportions[row, columns] = fit(sample).proportions
        except InputError as error:
            raise InputError(f"Sample '{name}': {error}") from None
    return proportions


def _fitter(method: str, atlas: Atlas, uxm_atlas: UxmAtlas | None) -> tuple[Callable[..., Any], Sequence[str]]:
    stored = dict(stored_fragments(atlas))
    references, labels = list(stored.values()), [atlas.labels[row] for row in stored]
    if method == "uxm":
        if uxm_atlas is None and not keeps_fragments(atlas):
            raise InputError("uxm needs a UXM atlas, or one built from references with fragments. Use another method.")
        shares = uxm_atlas or build_uxm_atlas(atlas.replicates.markers, references, labels)
        return partial(fit_uxm, atlas=shares), shares.cell_types
    from workflow_lib.estimators.fragment import fit_fragments, learn_patterns  # which load SciPy

    patterns = learn_patterns(references, labels, atlas) if references else None
    return partial(fit_fragments, atlas=uxm_atlas or atlas, patterns=patterns), atlas.cell_types


# Shares of fragments mix linearly, as levels do. Turned so that high means methylated, a UXM atlas and a sample's
# classified fragments serve every method, the verdict and the report.


def distinct_markers(atlas: UxmAtlas) -> UxmAtlas:
    keep = ~atlas.markers.duplicated(REGION).to_numpy()
    return replace(atlas, markers=atlas.markers[keep].reset_index(drop=True), shares=atlas.shares[:, keep])


def shares_as_levels(atlas: UxmAtlas) -> Atlas:
    levels = np.where(atlas.markers["direction"] == "U", 1 - atlas.shares, atlas.shares)
    kinds = (atlas.markers["direction"] + str(atlas.min_cpgs)).to_numpy(object)
    turned = Atlas(MarkerTable(with_evidence(atlas.markers[REGION], kinds), atlas.cell_types, levels), atlas.cell_types)
    kept = Counter(atlas.markers.get("cell_type", ()))
    turned = replace(turned, uxm_markers=atlas.markers)
    return with_losses(turned, atlas.lost, kept, "some cell type has no share there")


def levels_as_shares(atlas: Atlas) -> UxmAtlas:
    """The reverse of `shares_as_levels`. A table of levels has lost wgbstools' numbers."""
    table = atlas.pooled
    kinds = evidence_of(table.markers)
    if len(lengths := {kind[1:] for kind in kinds}) > 1:
        raise InputError(f"The atlas mixes kinds of evidence: {listing(sorted(set(kinds)))}. Use it as it was written.")
    markers = table.markers[REGION].assign(direction=[kind[0] for kind in kinds], **dict.fromkeys(CPG_NUMBERS, np.nan))
    if atlas.uxm_markers is not None:
        markers = markers[REGION].merge(atlas.uxm_markers, how="left")
    # Rounding undoes the error of turning twice.
    shares = np.where(markers["direction"] == "U", (1 - table.levels).round(12), table.levels)
    return UxmAtlas(markers, atlas.cell_types, shares, int(lengths.pop()))


def save_atlas(path: StrPath, atlas: Atlas) -> None:
    """In UXM's layout, if it came so."""
    if atlas.uxm_markers is None:
        write_atlas(path, atlas)
    else:
        write_uxm_atlas(path, levels_as_shares(atlas))


def _counts_as_classes(meth: Floats, depth: Floats, min_cpgs: int) -> Fragments:
    """Fragments that `classes_as_counts` would count so."""
    counts = np.rint([meth, depth - meth])
    return Fragments.tally(np.arange(len(meth)), min_cpgs, [[min_cpgs], [0]], counts)


def classes_as_counts(sample: Fragments, atlas: UxmAtlas) -> tuple[Floats, Floats]:
    hits, total = count_classes(sample, atlas)
    return np.where(atlas.markers["direction"] == "U", total - hits, hits), total
