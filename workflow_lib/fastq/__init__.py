"""FASTQ files: checks, kits, splitting and the sieve."""
