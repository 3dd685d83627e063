"""The fragment-level methods over a cohort."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from workflow_lib.atlas.evidence import keeps_fragments, stored_fragments, with_evidence
from workflow_lib.atlas.own_markers import with_losses
from workflow_lib.atlas.uxm_atlas import UxmAtlas
from workflow_lib.calls.fragments import Fragments
from workflow_lib.errors import InputError
from workflow_lib.estimators.uxm import build_uxm_atlas, count_classes, fit_uxm
from workflow_lib.tables import REGION, Atlas, Floats, MarkerTable


@dataclass(frozen=True, eq=False)
class FragmentData:
    """All cut to the atlas's markers, row for row."""

    samples: Sequence[Fragments]
    uxm_atlas: UxmAtlas | None = None


@dataclass(frozen=True, eq=False)
class Counted:
    """Samples at an atlas's markers, in each form that a method may need."""

    counts: MarkerTable  # as given, or of CpGs; with a UXM atlas, of its classes
    evidence: MarkerTable | None = None  # of pairs of CpGs, if any marker is counted so
    fragments: FragmentData | None = None  # if a method needs them
    notes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by sample, if they were call files


def fit_cohort(method: str, names: Sequence[str], atlas: Atlas, data: FragmentData) -> Floats:
    """Proportions, shape (n_samples, n_types)."""
    fit, cell_types = _fitter(method, atlas, data)
    proportions = np.zeros((len(names), len(atlas.cell_types)))
    columns = [atlas.cell_types.index(name) for name in cell_types]
    for row, (name, sample) in enumerate(zip(names, data.samples, strict=True)):
        try:
            proportions[row, columns] = fit(sample).proportions
        except InputError as error:
            raise InputError(f"Sample '{name}': {error}") from None
    return proportions


def _fitter(method: str, atlas: Atlas, data: FragmentData) -> tuple[Callable[..., Any], Sequence[str]]:
    from workflow_lib.estimators.fragment import fit_fragments, learn_patterns  # which load SciPy

    stored = dict(stored_fragments(atlas))
    references, labels = list(stored.values()), [atlas.labels[row] for row in stored]
    if method == "uxm":
        if data.uxm_atlas is None and not keeps_fragments(atlas):
            raise InputError("uxm needs a UXM atlas, or one built from references with fragments. Use another method.")
        shares = data.uxm_atlas or build_uxm_atlas(atlas.replicates.markers, references, labels)
        return partial(fit_uxm, atlas=shares), shares.cell_types
    patterns = learn_patterns(references, labels, atlas) if references else None
    return partial(fit_fragments, atlas=data.uxm_atlas or atlas, patterns=patterns), atlas.cell_types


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
    return with_losses(turned, atlas.lost, kept, "some cell type has no share there")


def classes_as_counts(sample: Fragments, atlas: UxmAtlas) -> tuple[Floats, Floats]:
    hits, total = count_classes(sample, atlas)
    return np.where(atlas.markers["direction"] == "U", total - hits, hits), total
