"""From the samples' notes to their libraries' metrics, and to what is wrong with each in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from workflow_lib.io.spreadsheet import listing
from workflow_lib.qc.molecules import LONG, gain_from_duplication, gain_if_doubled, size_metrics
from workflow_lib.qc.same_library import same_libraries
from workflow_lib.qc.sex import sex_at_windows, stated_sexes

Notes = Mapping[str, Mapping[str, Any]]  # by sample

WORD_COLUMNS = ("inferred_sex", "sheet_sex", "missing_chromosomes", "same_library_as")  # of qc.tsv
# Healthy plasma has up to a fifth. Long fragments are likelier to touch a marker, which raises their share there.
MOST_LONG = {"genome": 0.25, "markers": 0.3}
EXHAUSTED = 0.1
LISTED = 20
WHITE_CELLS = "DNA from white cells that burst in a late or wrong tube"


def review_libraries(notes: Notes) -> dict[str, dict[str, Any]]:
    """The notes with what follows from them and from comparing the samples, less what no later step needs."""
    twins = defaultdict(list)
    for first, second in same_libraries({name: own["sketch"] for name, own in notes.items() if "sketch" in own}):
        twins[first].append(second)
        twins[second].append(first)
    reviewed = {}
    for name, own in notes.items():
        found: dict[str, Any] = {}
        if name in twins:
            found = {"twins": twins[name], "same_library_as": ", ".join(twins[name][:LISTED])}
        found |= size_metrics(own.get("fragment_sizes", []))
        if "sex_windows" in own:
            found |= sex_at_windows(own["sex_windows"])
        if own.get("copies"):
            found["gain_if_doubled"] = gain_if_doubled(own["copies"])
        # The caller gives no copies where equal ends do not mean duplicates, as in RRBS. Bismark gives a share.
        elif own.get("duplication_rate") is not None and own.get("format", "").lower() not in ("bam", "cram", "sam"):
            found["gain_if_doubled"] = gain_from_duplication(own["duplication_rate"])
        reviewed[name] = {key: value for key, value in own.items() if key not in ("sketch", "sex_windows")} | found
    return reviewed


def with_sheet_sex(notes: Notes, sexes: Mapping[str, str]) -> dict[str, Mapping[str, Any]]:
    """`sexes` are as typed in the sheet."""
    stated = stated_sexes(sexes)
    return {name: {**own, "sheet_sex": stated[name]} if name in stated else own for name, own in notes.items()}


def _has_white_cell_dna(metrics: Mapping[str, Any]) -> bool:
    if "nucleosome_peak" not in metrics:
        return False
    share = metrics["long_fragments"]
    return (
        share - 2 * (share * (1 - share) / metrics["sized_fragments"]) ** 0.5
        > MOST_LONG[metrics.get("scope", "genome")]
    )


def library_warnings(note: Mapping[str, Any]) -> Iterator[str]:
    if "twins" in note:
        yield (
            f"it holds many of the same molecules as {listing(note['twins'])}, so they seem to be one library: "
            "correct the files, or give them one name as lanes of one sample"
        )
    if len({note.get("inferred_sex"), note.get("sheet_sex")} - {None}) == 2:
        yield (
            f"the DNA is {note['inferred_sex']} but the sheet says {note['sheet_sex']}: "
            "check for swapped samples, unless a transplant or a tumour explains it"
        )
    if "missing_chromosomes" in note:
        yield f"there are no reads on {note['missing_chromosomes']}: check that the file is whole"
    if _has_white_cell_dna(note):
        yield (
            f"{note['long_fragments']:.0%} of the fragments are over {LONG} bases, which suggests {WHITE_CELLS}: "
            "blood cells' shares would be too high, and all others too low"
        )
    if note.get("gain_if_doubled", 1) < EXHAUSTED:
        yield f"the library is exhausted: {sequencing_advice(note)}"


def sequencing_advice(note: Mapping[str, Any]) -> str:
    gain = note["gain_if_doubled"]
    amount = "under 1%" if gain < 0.01 else f"{'only ' * (gain < 0.5)}{gain:.0%}"
    return f"twice the reads would give {amount} more molecules"
