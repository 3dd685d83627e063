"""Call files to CpG counts, their liftover and their stored form."""
