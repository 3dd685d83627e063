"""Which files of an output folder cytosift wrote. It removes and replaces no others.

They are known by name and content together, which holds wherever a folder is copied to and needs no list beside it.
"""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic

_MARKERS = r"#?(chrom\tstart\tend|probe)\b"
_TESTS = r"method\tcell_type\tcontrast\t"
_PROPORTIONS = r"sample\tmethod\tcell_type\tproportion\tlower\tupper\tverdict\n"
# How each file begins, by its name. The proportions come first, so they are the first to go and the last to arrive.
ANALYSIS = {
    "proportions.tsv": _PROPORTIONS,
    "grouped.tsv": _PROPORTIONS,
    "qc.tsv": r"sample\tverdict\treasons\b",
    "detection_limits.tsv": r"sample\tcell_type\tdetection_limit\t",
    "celfie/fit.tsv": r"unknowns\t",
    "celfie/levels.tsv": _MARKERS,
    "emeth/fit.tsv": r"penalty\t",
    "emeth/aberrant.tsv": _MARKERS,
    "emeth/tumour_levels.tsv": _MARKERS + r"\ttumour\n",
    "excess.tsv": r"sample\tcell_type\texcess\t",
    "comparison.tsv": r"sample\trole\tstatus\t",
    "uncertain.tsv": r"sample\tcell_type\tcause\t",
    "control_range.tsv": r"cell_type\tlower\tupper\tdetection_limit",
    "controls.tsv": _MARKERS,
    "evidence.tsv": _MARKERS,
    "time_course.tsv": r"subject\tsample\tday\telapsed\t",
    "monitoring.tsv": r"subject\tsample\tday\tagainst\t",
    "group_tests.tsv": _TESTS,
    "genome_equivalents.tsv": r"sample\tmethod\tcell_type\tgenomes_per_ml\t",
    "genome_equivalent_tests.tsv": _TESTS,
    "survival_tests.tsv": r"method\tcell_type\tsubjects\t",
    "unknowns.tsv": r"method\tunknown\t",
    "not_tested.tsv": r"analysis\treason\n",
    "left_out.tsv": r"sample\treason\n",
    "sample_summaries.tsv": r"sample\tverdict\tsummary\n",
    "report.html": r".*<title>cytosift report: ",
    "figures/*.png": None,
    "figures/*.pdf": None,
}
WORKFLOW_ONLY = {
    "atlas.tsv": r"# cytosift atlas format|(# min_cpgs: \d\n)?[^\n]*startCpG",
    "summary.txt": r"What was found in [\d,]+ samples?, by ",
    "markers.bed": _MARKERS,
    "left_out_markers.tsv": r"chrom\tstart\tend\n",
    "reference_qc.tsv": r"sample\t[^\n]*\bcpg_depth\b",
    "counts.tsv": _MARKERS,
    "mbias.tsv": r"sample\tread\tposition\t",
    "fragment_sizes.tsv": r"sample\tsize\tfragments\n",
    "read_quality.tsv": r"sample\tread\tposition\treads\t",
    "mbias/*/mbias.tsv": r"Strand\tRead\t",
    "mbias/*/mbias_*.svg": r"<svg.*<title>[^<]* Strand</title>",
    "multiqc.html": r".*MultiQC",
}
# A user's own table may well begin as these do, so they count only beside one that is always written with them.
_COMPANIONS = {
    "controls.tsv": "excess.tsv",
    "left_out.tsv": "group_tests.tsv",
    "not_tested.tsv": "group_tests.tsv",
}
SIGNATURES = ANALYSIS | WORKFLOW_ONLY
VALIDATION = {
    "types.tsv": r"cell_type\treplicates\t",
    "confusion.tsv": r"cell_type\testimated_as\t",
    "confusable.tsv": r"cell_type\tother\tdistinct_markers\t",
    "planning.tsv": r"cell_type\tdepth\tdetection_limit\n",
}
PANEL = {
    "curve.tsv": r"budget\tbases\tmarkers\t",
    "curve.png": None,
    "curve.pdf": None,
    "panel_types.tsv": r"cell_type\tmatters\t",
    "panel.bed": r"#chrom\tstart\tend\n",
    "atlas.tsv": WORKFLOW_ONLY["atlas.tsv"],
}


def figure_signature(name: str) -> str:
    """Kept in a figure's metadata. A renamed copy no longer matches it, and is the user's."""
    return f"cytosift's figure '{name}'"


def files_named(folder: StrPath, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(Path(folder).glob(pattern)) if path.is_file()]


def is_own(folder: StrPath, path: Path) -> bool:
    if path.suffix in (".png", ".pdf"):
        signed = figure_signature(path.stem).encode() in path.read_bytes()
        twin = path.with_suffix(".png")
        return signed or (
            twin != path and b"Matplotlib" in path.read_bytes() and twin.exists() and is_own(folder, twin)
        )
    if path.name in _COMPANIONS and not own_files(folder, [_COMPANIONS[path.name]]):
        return False
    with path.open(encoding="utf-8", errors="replace") as handle:
        start = handle.read(1 << 14)
    name = path.relative_to(folder)
    return any(
        name.match(pattern) and len(name.parts) == len(Path(pattern).parts) and re.match(signature, start, re.DOTALL)
        for pattern, signature in (SIGNATURES | VALIDATION | PANEL).items()
        if signature
    )


def own_files(folder: StrPath, patterns: Iterable[str] = ANALYSIS) -> list[Path]:
    return [path for path in files_named(folder, patterns) if is_own(folder, path)]


def refuse_users_files(folder: StrPath, names: Iterable[StrPath]) -> None:
    paths = (Path(folder, name) for name in names)
    refuse_replacing(path for path in paths if not (path.is_file() and is_own(folder, path)))


def refuse_replacing(paths: Iterable[Path]) -> None:
    for path in filter(Path.exists, paths):
        raise InputError(f"{path} was not written by cytosift, and would be overwritten. Move, rename or delete it.")


def remove(folder: StrPath, files: Iterable[Path]) -> None:
    """With the subfolders that this leaves empty."""
    for path in files:
        path.unlink()
        with suppress(OSError):
            for parent in path.relative_to(folder).parents[:-1]:
                Path(folder, parent).rmdir()


def copy_files(source: StrPath, folder: StrPath, names: Iterable[StrPath]) -> None:
    for name in names:
        with atomic(Path(folder, name)) as partial:
            shutil.copyfile(Path(source, name), partial)


@contextmanager
def replacing_analysis(folder: StrPath) -> Iterator[Path]:
    """Yield an empty folder to fill. If that succeeds, its files take the place of any earlier analysis in `folder`."""
    with tempfile.TemporaryDirectory(prefix="cytosift-") as draft:
        yield Path(draft)
        names = [path.relative_to(draft) for path in files_named(draft, ANALYSIS)]
        if unknown := set(filter(Path.is_file, Path(draft).rglob("*"))) - set(own_files(draft)):
            raise RuntimeError(f"{min(unknown).name} has no signature in ANALYSIS, so it could never be replaced.")
        refuse_users_files(folder, names)
        remove(folder, own_files(folder))
        copy_files(draft, folder, names[::-1])
