"""FASTA files, contig names, intervals and their overlap, and chains."""
