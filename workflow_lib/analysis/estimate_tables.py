"""One method's estimate as a folder of tables, which is how the workflow's jobs hand it on."""

from pathlib import Path

import numpy as np
import pandas as pd

from workflow_lib.analysis.methods import Estimate
from workflow_lib.files import StrPath
from workflow_lib.io.spreadsheet import read_written_table, write_table

_LIMITS = ["proportion", "lower", "upper"]


def write_estimate(
    folder: StrPath, estimate: Estimate, samples: list[str], types: list[str], groups: list[str]
) -> None:
    """`types` includes the unknowns."""
    for name, values, columns in ("proportions", estimate.values, types), ("grouped", estimate.grouped, groups):
        keys = pd.MultiIndex.from_product([samples, columns], names=["sample", "cell_type"])
        table = pd.DataFrame(values.reshape(3, -1).T, keys, _LIMITS)
        if name == "proportions" and (limits := estimate.detection_limits) is not None:
            known = pd.MultiIndex.from_product([samples, types[: limits.shape[1]]], names=keys.names)
            write_table(
                Path(folder, "detection_limits.tsv"), pd.DataFrame({"limit": limits.ravel()}, known).reset_index()
            )
        write_table(Path(folder, f"{name}.tsv"), table.reset_index())
    for name, table in estimate.details.items():
        write_table(Path(folder, "details", f"{name}.tsv"), table)


def read_estimate(folder: StrPath, n_samples: int) -> Estimate:
    tables = {path.stem: read_written_table(path) for path in Path(folder).glob("*.tsv")}
    values, grouped = (
        tables[name][_LIMITS].to_numpy(float).T.reshape(3, n_samples, len(tables[name]) // n_samples)
        for name in ("proportions", "grouped")
    )
    limits = tables.get("detection_limits")
    return Estimate(
        values,
        grouped,
        None if limits is None else np.reshape(limits["limit"].to_numpy(float), (n_samples, -1)),
        {path.stem: read_written_table(path) for path in sorted(Path(folder).glob("details/*.tsv"))},
    )
