"""How far markers overlap, and so share their reads."""

import numpy as np
import pandas as pd

from workflow_lib.genome.intervals import rows_by_contig
from workflow_lib.genome.overlap import Coverage
from workflow_lib.tables import Floats


def redundancy(markers: pd.DataFrame) -> Floats:
    """How many markers cover each one's bases, on average and itself included.

    TIMs cluster, so their windows overlap. Taken as independent, they would make intervals too narrow.
    """
    cover = np.ones(len(markers))
    if "chrom" in markers:
        bounds = markers[["start", "end"]].to_numpy(np.int64)
        for rows in rows_by_contig(markers).values():
            starts, ends = bounds[rows].T
            edges = np.union1d(starts, ends)
            depth = Coverage(starts, ends).count(edges, edges + 1)
            area = np.append(0, np.cumsum(depth[:-1] * np.diff(edges)))
            cover[rows] = (area[np.searchsorted(edges, ends)] - area[np.searchsorted(edges, starts)]) / (ends - starts)
    return cover
