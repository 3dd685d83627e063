# snakemake --profile profiles/slurm
executor: slurm
software-deployment-method: [conda]
jobs: 200
cores: 16 # the most that one job asks for
local-cores: 2 # downloads and other steps of a second or so run where Snakemake does
retries: 2 # each try multiplies a job's memory, time and disk
latency-wait: 60
# Call files take seconds each, so they share jobs.
group-components:
  call_files: 20
  checksums: 10
# Uncomment what your site needs. Scratch files go to each node's $TMPDIR unless tmpdir is set.
# default-resources:
#   slurm_account: my_account
#   slurm_partition: my_partition
#   tmpdir: '"/scratch/tmp"'
