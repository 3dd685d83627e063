"""Alignments, from the bytes of BAM and CRAM files to the CpG calls of each fragment."""
