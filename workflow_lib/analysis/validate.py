"""What an atlas can and cannot see, known before anything is sequenced."""

from itertools import combinations

import pandas as pd

from workflow_lib.tables import Atlas

DISTINCT_LEVEL, FEW_MARKERS = 0.2, 10


def confusable_types(atlas: Atlas) -> pd.DataFrame:
    """The pairs of types that the atlas hardly tells apart, worst first; no rows if there is none.

    Columns: cell_type, other, distinct_markers, reason (in words).
    """
    rows = []
    for (name, levels), (other, other_levels) in combinations(
        zip(atlas.cell_types, atlas.pooled.levels, strict=True), 2
    ):
        distinct = int((abs(levels - other_levels) >= DISTINCT_LEVEL).sum())
        if distinct < FEW_MARKERS:
            rows.append((name, other, distinct, f"they differ by {DISTINCT_LEVEL} or more at only {distinct} markers"))
    pairs = pd.DataFrame(rows, columns=["cell_type", "other", "distinct_markers", "reason"])
    return pairs.sort_values("distinct_markers", kind="stable", ignore_index=True)
