"""Real donors as an atlas, and samples made from donors that were taken out of it."""

from collections.abc import Iterable

import numpy as np
from harness import DATA

from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.tables import Atlas, Floats, MarkerTable

SAME_ORGAN = {"READ": "COAD", "CEAD": "CESC"}
TUMOURS = ["BRCA", "COAD", "OV", "CESC"]
DILUTIONS = {"Br62": "BRCA", "Colo": "COAD", "Ov79": "OV"}


def donor_atlas(folder: str) -> Atlas:
    """The donors of one of the public data sets, whose columns are named TYPE-DONOR."""
    table = read_marker_table(DATA / folder / "donors.tsv.gz")
    kinds = (name.rsplit("-", 1)[0] for name in table.names)
    return Atlas(table, tuple(SAME_ORGAN.get(kind, kind) for kind in kinds))


def take_donors(atlas: Atlas, rows: Iterable[int]) -> Atlas:
    table, rows = atlas.replicates, list(rows)
    return Atlas(table.take_names([table.names[row] for row in rows]), tuple(atlas.labels[row] for row in rows))


def rows_of(atlas: Atlas, kinds: Iterable[str]) -> np.ndarray:
    return np.flatnonzero(np.isin(atlas.labels, list(kinds)))


def hold_out(atlas: Atlas, kinds: Iterable[str], rng: np.random.Generator) -> tuple[Floats, Atlas]:
    """The levels of one donor of each of these types, and the atlas without those donors."""
    rows = [rng.choice(rows_of(atlas, [kind])) for kind in kinds]
    rest = take_donors(atlas, np.delete(np.arange(len(atlas.labels)), rows))
    return np.nan_to_num(atlas.replicates.levels[rows], nan=0.5), rest


def healthy_plasma() -> MarkerTable:
    table = read_marker_table(DATA / "plasma/samples.tsv.gz")
    return table.take_names([name for name in table.names if name.startswith("Control")])
