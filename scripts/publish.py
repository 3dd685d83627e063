from workflow_lib import logs
from workflow_lib.project.results import publish

with logs.capture(snakemake.log[0]):
    publish(snakemake.input.drafts, snakemake.output)
