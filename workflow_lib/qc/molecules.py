"""A library's molecules: their sizes, and how many more there are to sequence."""

from math import comb

import numpy as np
from numpy.typing import ArrayLike

MIN_FRAGMENTS = 300
LONG = 250  # bases; between the DNA of one nucleosome and of two
NUCLEOSOME = (125, 190)  # where plasma's peak lies, which conversion and clipping move down from 167
PEAK_WIDTH, BELOW_PEAK, ABOVE_PEAK, CONTRAST = 31, 65, 70, 2
SPIKE = 0.25  # of a peak's fragments at one length, as with amplicons
TERMS = 8


def size_metrics(counts: ArrayLike) -> dict[str, float]:
    """From the number of fragments of each length, from 0. Only a library with plasma's peak has `nucleosome_peak`."""
    counts = np.pad(np.asarray(counts, np.int64), (0, 2 * LONG))
    if (total := int(counts.sum())) < MIN_FRAGMENTS:
        return {}
    metrics = {
        "sized_fragments": total,
        "median_fragment_size": int(np.searchsorted(counts.cumsum(), total / 2)),
        "long_fragments": float(counts[LONG + 1 :].sum() / total),
    }
    smooth = np.convolve(counts, np.ones(PEAK_WIDTH, np.int64), "same")
    peak = NUCLEOSOME[0] + int(smooth[slice(*NUCLEOSOME)].argmax())
    # Sheared or degraded DNA may be commonest at this length too, but it falls away slowly on one side or both.
    beside, top = max(smooth[peak - BELOW_PEAK], smooth[peak + ABOVE_PEAK]), smooth[peak]
    sharp = top - CONTRAST * beside > 3 * np.sqrt(top + CONTRAST**2 * beside)
    if sharp and counts[peak - PEAK_WIDTH // 2 : peak + PEAK_WIDTH // 2 + 1].max() < SPIKE * top:
        metrics["nucleosome_peak"] = peak
    return metrics


def gain_if_doubled(copies: ArrayLike) -> float:
    """How many more molecules twice the reads would give, as a share of those seen once, twice, ... so far.

    This is Good and Toulmin's alternating sum, with Efron and Thisted's weights to damp its noisy later terms.
    """
    copies = np.asarray(copies, float)
    weights = [(-1) ** j * sum(comb(TERMS, k) for k in range(j + 1, TERMS + 1)) / 2**TERMS for j in range(TERMS)]
    weights_at_zero = 1 - 0.5**TERMS  # so that a library without duplicates gains exactly 100%
    return float(np.clip(np.pad(copies, (0, TERMS))[:TERMS] @ weights / weights_at_zero / copies.sum(), 0, 1))


def gain_from_duplication(rate: float) -> float:
    """The same from the share of duplicates alone, if every molecule is as likely to be read (Lander and Waterman)."""
    reads = np.geomspace(1e-6, 50, 2000)  # for each molecule of the library
    return float(np.interp(rate, 1 + np.expm1(-reads) / reads, np.exp(-reads)))
