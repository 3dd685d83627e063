"""CpG counts as a merged bedGraph: chrom, p, p + 2, percent, methylated, unmethylated."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from pyarrow import csv
from xopen import xopen

from workflow_lib.calls.cpgs import CpGCounts, chrom_column, int_column, joined, together
from workflow_lib.files import StrPath, atomic

_OPTIONS = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none", batch_size=1 << 15)


def write_bedgraph(path: StrPath, blocks: Iterable[CpGCounts]) -> None:
    """Write without a header, gzipped if the name ends in .gz. The percentage is cut to a whole, as MethylDackel's."""
    with atomic(path) as partial, xopen(partial, "wb", threads=0) as handle:
        for group in together(blocks):
            pos, meth, depth = joined(group)
            percent = 100 * meth.astype(np.int64) // np.maximum(depth, 1)
            columns = [chrom_column(group), *map(int_column, [pos, pos + 2, percent, meth, depth - meth])]
            csv.write_csv(pa.Table.from_arrays(columns, names=list("abcdef")), handle, _OPTIONS)
