"""Array manifests: where each probe's CpG lies."""

import numpy as np
import pandas as pd

from workflow_lib.atlas.table_layout import PROBE_HEADINGS
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.intervals import MAX_POSITION, heading_key, region_columns, starts_with_region
from workflow_lib.io.delimited import Table
from workflow_lib.io.numbers import NumberParser
from workflow_lib.io.spreadsheet import listing


def read_manifest(path: StrPath) -> pd.DataFrame:
    """Return probe, chrom, start, end in BED coordinates, for each probe that has a place."""
    table = Table(path)
    keys = [heading_key(name) for name in table.header]
    probe, chrom, *bounds = _columns(table, keys)
    parser = NumberParser(path, ["start", "end"])
    parts = []
    for batch in table.batches():
        start, end = parser.parse(batch.take(bounds), batch.lines).T
        text = {"probe": batch.text(probe).to_pandas(), "chrom": batch.text(chrom).to_pandas()}
        part = pd.DataFrame({**text, "start": start, "end": end}).set_axis(batch.lines).dropna()
        parts.append(part[~part["chrom"].isin(["", "NA", "*", "0", "chr0"])])
    if not sum(map(len, parts)):
        raise InputError(f"{path} gives no probe a position. Check that it was saved whole.")
    manifest = pd.concat(parts)
    width = manifest["end"] - manifest["start"]
    usable = width.isin([0, 1, 2]) & (manifest["start"] % 1 == 0) & manifest["start"].between(0, MAX_POSITION - 2)
    for line, row in manifest[~usable].head(1).iterrows():
        raise InputError(
            f"{path}, line {line}: probe '{row.probe}' spans {row.start:.10g}-{row.end:.10g}. "
            "A manifest gives the position of the probe's CpG, which is two bases wide."
        )
    manifest = manifest.astype({"start": np.int64, "end": np.int64})
    if "cpg_beg" not in keys and not (width == 2).any():
        # Narrower rows are read as 1-based. Were they 0-based, the interval still holds that C, and no other CpG's.
        manifest["end"] = manifest["start"] + 1
        manifest["start"] = (manifest["start"] - 1).clip(lower=0)
    manifest = manifest.drop_duplicates()
    for line, name in manifest["probe"][manifest["probe"].duplicated()].head(1).items():
        raise InputError(f"{path}, line {line}: probe '{name}' has a second position. Keep one row per probe.")
    return manifest.reset_index(drop=True)


def _columns(table: Table, keys: list[str]) -> tuple[int, ...]:
    if starts_with_region(table) and len(keys) > 3:
        table.header_is_data()
        return 3, 0, 1, 2
    probes = [keys.index(key) for key in (*PROBE_HEADINGS, "name", "id", "") if key in keys]
    regions = region_columns(table)
    if not probes or not regions:
        raise InputError(
            f"{table.path}, line {table.header_line}: found {listing(table.header)}, but a manifest has the columns "
            "probe, chrom, start and end; or Probe_ID, CpG_chrm, CpG_beg and CpG_end."
        )
    return probes[0], *regions[0]
