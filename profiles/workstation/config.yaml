# snakemake --profile profiles/workstation
cores: all
software-deployment-method: [conda]
retries: 0
# Set this to the machine's memory, less a few GB, so that large jobs take turns.
resources:
  mem_mb: 28000
# Uncomment to keep scratch files on a disk other than $TMPDIR.
# default-resources:
#   tmpdir: '"/scratch/tmp"'
