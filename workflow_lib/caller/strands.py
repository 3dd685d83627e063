"""Which strand's cytosines a read reports."""

import numpy as np
from numpy.typing import NDArray

from workflow_lib.caller.cytosines import CONVERTED, NON_CPG, Ints
from workflow_lib.caller.records import AMBIGUOUS, BOTTOM, READ2, REVERSE, TOP, UNTAGGED, Reads

MARGIN = 2  # conversions; one could be a sequencing error


def by_flags(reads: Reads) -> NDArray[np.int32]:
    """As in a directional library, where read 1 is the converted strand itself."""
    return np.where(((reads["flag"] & REVERSE) > 0) == ((reads["flag"] & READ2) > 0), TOP, BOTTOM).astype(np.int32)


def by_tags(reads: Reads, otherwise: NDArray[np.int32] | int) -> NDArray[np.int32]:
    return np.where(reads["strand"] == UNTAGGED, otherwise, reads["strand"])


def of_inverted(reads: Reads, pbat: bool) -> NDArray[np.int32]:
    """An unmethylated molecule has no conversion to show its strand, so an aligner's doubt must not remove it."""
    flagged = BOTTOM - by_flags(reads) if pbat else by_flags(reads)
    return np.where(reads["strand"] <= BOTTOM, reads["strand"], flagged)


def by_bases(cytosines: Ints, otherwise: NDArray[np.int32] | int = AMBIGUOUS) -> NDArray[np.int32]:
    """By where conversions fall. CpGs have no say, so that methylated and unmethylated reads fare alike."""
    lead = cytosines[:, TOP, NON_CPG, CONVERTED] - cytosines[:, BOTTOM, NON_CPG, CONVERTED]
    return np.select([lead >= MARGIN, lead <= -MARGIN], [TOP, BOTTOM], otherwise).astype(np.int32)
