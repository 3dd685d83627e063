"""A project's results/ folder: copying results there, and removing those that are outdated."""

import filecmp
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from workflow_lib.files import StrPath, atomic
from workflow_lib.outputs import SIGNATURES, copy_files, files_named, is_own, refuse_users_files, remove

RESULTS, DRAFTS = Path("results"), Path("work/results")
CLEARED = "work/results.cleared"  # the key of the project for which results/ was last cleared
Declared = Mapping[str, Sequence[str]]  # names in results/, by the stage that publishes them


def draft_of(name: str) -> str:
    """Where a result is made. Plots are made a folder at a time."""
    return str((DRAFTS / name).parent if name.startswith(("figures/", "mbias/")) else DRAFTS / name)


def publish(drafts: Iterable[StrPath], declared: Iterable[StrPath]) -> None:
    names = _names_in(drafts)
    if absent := {Path(path).relative_to(RESULTS) for path in declared}.difference(names):
        raise FileNotFoundError(f"This project has no {RESULTS / min(absent)}. docs/outputs.md says what is made when.")
    fresh = [name for name in names if not _is_copy(name)]
    refuse_users_files(RESULTS, fresh)
    copy_files(DRAFTS, RESULTS, fresh)


def is_published(names: Iterable[str]) -> bool:
    return all((RESULTS / name).exists() for name in _names_in(set(map(draft_of, names))))


def has_other_results(declared: Declared) -> bool:
    """Whether results/ holds a result that is not this project's latest, as `cytosift deconvolve` would leave."""
    drafts = _drafted(declared)
    return any(name not in drafts or not _is_copy(name) for name in _published())


def check_results(declared: Declared) -> None:
    """Snakemake deletes whatever stands in an output's place, so this has to come first."""
    names = (name for stage in declared.values() for name in stage)
    refuse_users_files(RESULTS, (name for name in names if not (DRAFTS / name).exists()))


def clear_results(declared: Declared, calls: Mapping[str, str], key: str) -> None:
    """Remove the cohort's results, and the calls that are not in `calls` under the key that they were made with."""
    check_results(declared)
    remove(RESULTS, [RESULTS / name for name in _published()])
    drafts = _drafted(declared)
    remove(DRAFTS, [path for path in files_named(DRAFTS, SIGNATURES) if path.relative_to(DRAFTS) not in drafts])

    for path in files_named(RESULTS, ["calls/*.parquet"]):
        if (made := Path("work/calls", f"{path.stem}.key")).exists():
            outdated = made.read_text() != calls.get(path.stem)
        else:  # a job's log still shows that the file is not the user's
            outdated = path.stem not in calls and Path("logs/count_cpgs", f"{path.stem}.log").exists()
        if outdated:
            path.unlink(missing_ok=True)
            made.unlink(missing_ok=True)
    with atomic(CLEARED) as partial:
        partial.write_text(key)


def was_cleared_for(key: str) -> bool:
    return Path(CLEARED).exists() and Path(CLEARED).read_text() == key


def _published() -> list[Path]:
    """A result that was overwritten is no longer known by its content, but still by its draft."""
    names = [path.relative_to(RESULTS) for path in files_named(RESULTS, SIGNATURES)]
    return [name for name in names if _is_copy(name) or is_own(RESULTS, RESULTS / name) or _was_overwritten(name)]


def _was_overwritten(name: Path) -> bool:
    # A figure of the user's may bear the name of one that could not be published.
    return (DRAFTS / name).exists() and name.parts[0] != "figures"


def _is_copy(name: Path) -> bool:
    with suppress(FileNotFoundError):
        return filecmp.cmp(DRAFTS / name, RESULTS / name, shallow=False)
    return False


def _drafted(declared: Declared) -> set[Path]:
    return set(_names_in({draft_of(name) for names in declared.values() for name in names}))


def _names_in(drafts: Iterable[StrPath]) -> list[Path]:
    files = (file for draft in map(Path, drafts) for file in (draft.glob("[!.]*") if draft.is_dir() else [draft]))
    return [file.relative_to(DRAFTS) for file in files if file.exists()]
