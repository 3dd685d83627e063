"""FASTA files, contig names, intervals and chains."""
