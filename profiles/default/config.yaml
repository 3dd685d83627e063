# Snakemake loads this unasked and lets it override --profile, so it holds nothing that a site would set.
keep-going: true # one broken sample does not stop the others
rerun-incomplete: true
