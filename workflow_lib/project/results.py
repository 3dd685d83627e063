"""A project's results/ folder: copying results there, and removing those that are outdated."""

import filecmp
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from workflow_lib.files import StrPath, atomic
from workflow_lib.outputs import (
    SIGNATURES,
    VALIDATION,
    copy_files,
    files_named,
    is_own,
    own_files,
    refuse_replacing,
    refuse_users_files,
    remove,
)
from workflow_lib.project.provenance import output_fingerprint

RESULTS, DRAFTS = Path("results"), Path("work/results")
CLEARED = "work/results.cleared"  # the key of the project for which results/ was last cleared
CALLS_KEYS = Path("work/calls")  # for each sample, what its calls were made from, and their fingerprint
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
    names = {*_published(), *(name for name in drafts if (RESULTS / name).exists())}
    return any(name not in drafts or not _is_copy(name) for name in names)


def check_results(declared: Declared, calls: Collection[str]) -> None:
    """Snakemake deletes whatever stands in an output's place, so this has to come first."""
    names = {*_drafted(declared), *(Path(name) for stage in declared.values() for name in stage)}
    paths = [RESULTS / name for name in sorted(names.difference(_published()))]
    refuse_replacing([*paths, *(_calls(stem) for stem in calls if not _made_here(stem))])


def clear_results(declared: Declared, calls: Mapping[str, str], key: str) -> None:
    """Remove the cohort's results, and the calls that are not in `calls` under the key that they were made with."""
    check_results(declared, calls)
    stems = [path.stem for path in files_named(RESULTS, ["calls/*.parquet"]) if _made_here(path.stem)]
    remove(RESULTS, [RESULTS / name for name in _published()])
    remove(RESULTS, own_files(RESULTS / "validation", VALIDATION))
    drafts = _drafted(declared)
    remove(DRAFTS, [path for path in files_named(DRAFTS, SIGNATURES) if path.relative_to(DRAFTS) not in drafts])
    for stem in stems:
        made_with = _calls_key(stem)[:1]
        if stem not in calls or made_with not in ([], [calls[stem]]):
            for path in (_calls(stem), CALLS_KEYS / f"{stem}.key"):
                path.unlink(missing_ok=True)
        elif not made_with:  # its last trace may just have been removed
            CALLS_KEYS.mkdir(parents=True, exist_ok=True)
            (CALLS_KEYS / f"{stem}.key").touch()
    with atomic(CLEARED) as partial:
        partial.write_text(key)


def was_cleared_for(key: str) -> bool:
    return Path(CLEARED).exists() and Path(CLEARED).read_text() == key


def write_calls_key(path: StrPath, key: str, calls: str) -> None:
    Path(path).write_text(f"{key} {output_fingerprint(calls)}")


def were_overwritten(stem: str) -> bool:
    """Whether a sample's calls are not those that its job wrote."""
    return _calls(stem).exists() and _calls_key(stem)[1:] not in ([], [output_fingerprint(str(_calls(stem)))])


def _calls(stem: str) -> Path:
    return RESULTS / "calls" / f"{stem}.parquet"


def _calls_key(stem: str) -> list[str]:
    return path.read_text().split() if (path := CALLS_KEYS / f"{stem}.key").exists() else []


def _made_here(stem: str) -> bool:
    """Calls that the user stored look like the workflow's, so only a trace of their job tells them apart."""
    traces = [Path("logs", rule, f"{stem}.log") for rule in ("count_cpgs", "liftover")]
    return any(map(Path.exists, [CALLS_KEYS / f"{stem}.key", *traces])) or stem in _reported_samples()


@cache
def _reported_samples() -> set[str]:
    """The trace that is left once work/ and logs/ are gone."""
    tables = own_files(RESULTS, ["qc.tsv", "reference_qc.tsv"]) if own_files(RESULTS, ["mbias.tsv"]) else []
    return {line.partition("\t")[0] for table in tables for line in table.read_text("utf-8").splitlines()[1:]}


def _published() -> list[Path]:
    # These look the same whoever wrote them, so they count only beside a trace of their job.
    ran = any(Path("logs").glob("gather_*.log")) or bool(own_files(RESULTS, ["mbias.tsv"]))
    traced = dict.fromkeys(("atlas.tsv", "markers.bed", "counts.tsv"), ran or (DRAFTS / "atlas.tsv").exists())
    traced |= {"multiqc.html": Path("logs/multiqc.log").exists(), "mbias": Path("logs/methyldackel_mbias").exists()}
    names = [path.relative_to(RESULTS) for path in files_named(RESULTS, SIGNATURES)]
    return [n for n in names if _is_copy(n) or (traced.get(n.parts[0], True) and is_own(RESULTS, RESULTS / n))]


def _is_copy(name: Path) -> bool:
    with suppress(FileNotFoundError):
        return filecmp.cmp(DRAFTS / name, RESULTS / name, shallow=False)
    return False


def _drafted(declared: Declared) -> set[Path]:
    return set(_names_in({draft_of(name) for names in declared.values() for name in names}))


def _names_in(drafts: Iterable[StrPath]) -> list[Path]:
    files = (file for draft in map(Path, drafts) for file in (draft.glob("[!.]*") if draft.is_dir() else [draft]))
    return [file.relative_to(DRAFTS) for file in files if file.exists()]
