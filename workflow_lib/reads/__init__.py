"""From FASTQ and alignments to CpG counts."""
