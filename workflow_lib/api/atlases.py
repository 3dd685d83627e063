"""Build, read, extend, cut and validate atlases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workflow_lib.analysis.fragment_methods import save_atlas
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.atlas.type_choice import Names, TypeChoice
from workflow_lib.files import StrPath
from workflow_lib.project import arguments
from workflow_lib.project.arguments import Named, Reference, Samples, Table
from workflow_lib.project.counting import CallFiles, SampleCounter, call_files, open_fasta
from workflow_lib.project.keywords import checked
from workflow_lib.tables import Atlas

if TYPE_CHECKING:
    from workflow_lib.analysis.validate import Validation
    from workflow_lib.project.extending import Extension
    from workflow_lib.project.panels import Panel


def build_atlas(
    references: Samples,
    cell_types: Named | None = None,
    *,
    donors: Named | None = None,
    depth: Table | None = None,
    markers: Mapping[str, Any] | None = None,
    genome: StrPath | None = None,
    format: str | None = None,
    manifest: Named | None = None,
) -> Atlas:
    """Choose markers from reference methylomes, given as call files or as one table, and keep the references there.

    `cell_types` gives each reference's type; without it, each is a type of its own. `markers` takes the options that
    the config does.
    """
    from workflow_lib.project.atlas_building import atlas_from_files, atlas_from_table

    with arguments.marker_settings(markers or {}) as settings:
        if isinstance(given := call_files(references, depth, genome, format), CallFiles):
            labels, persons = arguments.as_labels(cell_types, donors)
            atlas = atlas_from_files(given, labels, persons, settings, open_fasta(genome), format)
        else:
            whole = arguments.as_atlas(given, depth, cell_types, donors, genome).atlas
            atlas = atlas_from_table(whole, settings, arguments.as_manifest(manifest))
    return replace(atlas, build=arguments.build_of(genome) or atlas.build)


def read_atlas(
    reference: Reference,
    cell_types: Named | None = None,
    *,
    donors: Named | None = None,
    genome: StrPath | None = None,
    include_types: Names = None,
    exclude_types: Names = None,
) -> Atlas:
    """An atlas from a table, or a public one by its name. All markers are kept, but for those of left-out types."""
    return arguments.as_atlas(
        reference, None, cell_types, donors, genome, TypeChoice(include_types, exclude_types)
    ).atlas


def write_atlas(atlas: Reference, path: StrPath) -> None:
    """Save an atlas, to be any later analysis's `reference` or project's `atlas`."""
    save_atlas(Path(path).expanduser(), read_atlas(atlas))


def extend_atlas(
    reference: Reference,
    cell_type: str,
    samples: Samples,
    *,
    others: Samples | None = None,
    cell_types: Named | None = None,
    donors: Named | None = None,
    markers: Mapping[str, Any] | None = None,
    genome: StrPath | None = None,
    format: str | None = None,
    manifest: Named | None = None,
) -> "Extension":
    """Add `cell_type`, of which `samples` are the replicates, to a finished atlas. The result holds the new `atlas`.

    It gets new markers only if `others` give the atlas's types beyond its present ones. `cell_types` and `donors` go
    by the names of files or columns. `markers` takes the config's options, but for `method` and `bed`.
    """
    from workflow_lib.project import extending

    about = cell_types, donors, markers or {}, genome, format, manifest
    return extending.extend_atlas(reference, cell_type, samples, others, *about)


def design_panel(
    reference: Reference,
    budget: str | float,
    types: Names = None,
    *,
    background: Names = None,
    padding: int = 60,
    depth: float = 500,
    cell_types: Named | None = None,
    donors: Named | None = None,
    include_types: Names = None,
    exclude_types: Names = None,
    cell_groups: Mapping[str, Sequence[str]] | None = None,
    genome: StrPath | None = None,
    manifest: Named | None = None,
    seed: int = 0,
) -> "Panel":
    """The regions to sequence, within `budget` bases, that best measure `types`; by default, all the atlas's types.

    The keywords are the options of `cytosift panel`.
    """
    from workflow_lib.project import panels

    groups, seed = checked(cell_groups=cell_groups, seed=seed).values()
    loaded = arguments.as_atlas(reference, None, cell_types, donors, genome, TypeChoice(include_types, exclude_types))
    goal = types, background, groups, padding, depth
    return panels.design_panel(loaded, arguments.as_manifest(manifest), budget, *goal, seed)


def validate(
    reference: Reference,
    cell_types: Named | None = None,
    *,
    donors: Named | None = None,
    depth: Table | None = None,
    include_types: Names = None,
    exclude_types: Names = None,
    cell_groups: Mapping[str, Sequence[str]] | None = None,
    background: str | Sequence[str] = (),
    controls: Samples | None = None,
    manifest: Named | None = None,
    genome: StrPath | None = None,
    seed: int = 0,
) -> "Validation":
    """What an atlas can see: its error on held-out donors, the types it confuses, and the depth that rare types need.

    With `controls`, `planning` says what excess over them each depth can show.
    """
    from workflow_lib.analysis.atlas_doubts import log_doubts
    from workflow_lib.analysis.controls import learn_controls
    from workflow_lib.analysis.planning import plan_depths
    from workflow_lib.analysis.validate import validate_atlas

    groups, seed = checked(cell_groups=cell_groups, seed=seed).values()
    loaded = arguments.as_atlas(reference, depth, cell_types, donors, genome, TypeChoice(include_types, exclude_types))
    check_references(loaded.atlas)
    plan = None
    if controls is not None:
        counter = SampleCounter(loaded, arguments.as_manifest(manifest), genome, None, "auto")
        matched = counter.match_controls(
            counter.count(counter.side(controls, None, "control"), None, ())[0].table, None
        )
        assert matched
        plan = plan_depths(learn_controls(*matched, groups))
    found = validate_atlas(loaded.atlas, groups, [background] if isinstance(background, str) else background, seed)
    log_doubts(loaded.atlas)
    return replace(found, planning=plan)
