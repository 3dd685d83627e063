"""Show what an atlas can see: its held-out error, the types it confuses, and the depth that rare types need."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from workflow_lib.cli.deconvolve import whole_number
from workflow_lib.cli.options import add_cell_groups, add_type_choice, cell_groups, refuse_overwriting
from workflow_lib.errors import InputError, raise_problems
from workflow_lib.outputs import VALIDATION, own_files, refuse_users_files, remove

if TYPE_CHECKING:
    from workflow_lib.atlas.type_choice import TypeChoice

log = logging.getLogger(__name__)

TABLES = ("types", "confusion", "confusable")
PROJECT_ATLAS, PROJECT_OUT = "results/atlas.tsv", Path("results/validation")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--reference", metavar="TABLE", help="the atlas, or a public one's name; by default, this project's")
    add("--cell-types", metavar="TABLE", help="sample, cell_type and donor (optional), where columns are replicates")
    add("--build", help="of a public atlas that comes on several")
    add("--out", metavar="DIR", type=Path, help=f"for the tables; {PROJECT_OUT} in a project")
    add("--background", metavar="A,B", default="", help="the types or groups that make up most of a sample")
    add("--controls", metavar="TABLE", help="healthy samples, to say what excess over them each depth can show")
    add("--manifest", metavar="TABLE", help="probes' positions, to join the controls' arrays with the atlas")
    add("--seed", default=0, metavar="N", type=whole_number)
    add_type_choice(parser)
    add_cell_groups(parser)


def run(args: argparse.Namespace) -> None:
    from workflow_lib.api import validate
    from workflow_lib.atlas.type_choice import TypeChoice
    from workflow_lib.io.spreadsheet import listing, write_table
    from workflow_lib.project.arguments import named_build

    reference, build, groups, out = args.reference, args.build, cell_groups(args), args.out
    types = TypeChoice(args.include_types, args.exclude_types)
    if reference is None:
        reference, build, project_groups, project_types = _of_project()
        types = types if types.include or types.exclude else project_types
        groups, out = project_groups | groups, out or PROJECT_OUT
    paths = {name: out / f"{name}.tsv" for name in TABLES} if out else {}
    plan_path = out and out / "planning.tsv"
    refuse_overwriting(
        [reference, args.cell_types, args.controls, args.manifest], filter(None, [*paths.values(), plan_path])
    )
    if out:
        refuse_users_files(out, [path.name for path in paths.values()] + ["planning.tsv"] * bool(args.controls))
    found = validate(
        reference,
        args.cell_types,
        include_types=types.include,
        exclude_types=types.exclude,
        cell_groups=groups,
        background=[name.strip() for name in args.background.split(",") if name.strip()],
        controls=args.controls,
        manifest=args.manifest,
        genome=named_build(build),
        seed=args.seed,
    )

    if out:
        remove(out, own_files(out, VALIDATION))
    print(found.types.round(3).to_string(index=False, na_rep="", float_format="{:g}".format))
    for name, other, reason in found.confusable[["cell_type", "other", "reason"]].to_numpy():
        print(f"Hard to tell apart, so consider a group: {name} and {other} ({reason}).")
    if single := found.types["cell_type"][found.types["recovered"].isna()].tolist():
        print(f"No donor can be held out for {listing(single)}, so the error there is not known.")
        if (found.types["replicates"][found.types["recovered"].isna()] > 1).any():
            print("Replicates count as one donor if the atlas says so, or if only sampling makes them differ.")
    print("Depths allow for counting error alone. No depth removes the false signal, which comes from donors.")
    if (plan := found.planning) is not None:
        print(
            "\nThe excess over the controls that is called 19 times in 20, by the sample's median depth at the markers:"
        )
        limits = plan.set_index(["cell_type", "depth"])["detection_limit"].unstack(sort=False)
        print(
            limits.rename(columns="{:g}".format)
            .rename(columns={"nan": "array"})
            .to_string(float_format=lambda limit: f"{limit:.2%}" if limit < 1 else "none")
        )
        if plan_path:
            write_table(plan_path, plan)
            log.info("Wrote %s", plan_path)
    for name, path in paths.items():
        write_table(path, getattr(found, name).round(6))
        log.info("Wrote %s", path)


def _of_project() -> tuple[str, str, dict[str, list[str]], "TypeChoice"]:
    """The atlas, the build, the groups and the choice of types of the project in the current directory."""
    from workflow_lib.atlas.stored import read_atlas
    from workflow_lib.atlas.type_choice import TypeChoice
    from workflow_lib.project.config import CONFIG_FILE, complete_config, read_config, use_cache
    from workflow_lib.project.loading import load_project

    if not Path(CONFIG_FILE).is_file():
        raise InputError(f"There is no {CONFIG_FILE} here. Give --reference, or run this in a project's directory.")
    config, problems = complete_config(given := read_config(CONFIG_FILE))
    raise_problems(problems)
    use_cache(config)
    if "atlas" not in config and not Path(PROJECT_ATLAS).is_file():
        raise InputError(f"This project's atlas is not built yet. Build it with `cytosift run {PROJECT_ATLAS}`.")
    types = TypeChoice(config["include_types"], config["exclude_types"])
    if "atlas" not in config and (types.include or types.exclude):
        # The atlas was built from the chosen types alone, unless the choice has changed since.
        if set(load_project(given).cell_types.values()) != set(read_atlas(PROJECT_ATLAS).cell_types):
            raise InputError(f"The choice of cell types has changed. First run `cytosift run {PROJECT_ATLAS}`.")
        types = TypeChoice()
    return config.get("atlas", PROJECT_ATLAS), config["build"], config["cell_groups"], types
