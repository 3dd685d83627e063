"""The totals and averages that people add to a table in a spreadsheet."""

import re

# What people call a row or a column that sums up the others.
SUMMARY = re.compile(
    r"((grand|sub|column|row)[ _-]?)?(totals?|totale|sums?|summe|gesamt(summe|ergebnis)?|mean|average|avg|median"
    r"|count|sd|stdev|min(imum)?|max(imum)?|overall|合计|合計)(?!\w|[.-]\w)",
    re.IGNORECASE,
)


def is_summary_row(cells: list[str], key: int | None, sample_row: list[str] | None) -> bool:
    """Of a row whose first word is one of SUMMARY. `key` is the column of contigs, probes or samples, if known.

    No contig or probe is called Total, but a sample may be: in a sheet, `sample_row` shows what a sample's row has.
    """
    label = next(column for column, cell in enumerate(cells) if cell)
    if key is not None and key != label and any(cells[key : key + 1]):
        return False  # the word may be a gene's name
    return sample_row is None or (_worded(cells) == {label} and bool(_worded(sample_row) - {label}))


def _worded(cells: list[str]) -> set[int]:
    return {column for column, cell in enumerate(cells) if re.search(r"[^\W\d]", cell)}
