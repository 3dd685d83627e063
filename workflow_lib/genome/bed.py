"""Writing BED."""

import pandas as pd

from workflow_lib.files import StrPath
from workflow_lib.io.spreadsheet import write_table


def write_bed(path: StrPath, markers: pd.DataFrame) -> None:
    """BED under a commented header; probes without coordinates make a plain table."""
    write_table(path, markers, header_prefix="#" if "chrom" in markers else "")
