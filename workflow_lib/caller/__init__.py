"""Alignments to CpG counts, fragments and library QC."""
