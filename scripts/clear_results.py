from workflow_lib import logs
from workflow_lib.project.results import clear_results

with logs.capture(snakemake.log[0]):
    clear_results(snakemake.params.results, snakemake.params.calls, snakemake.params.key)
