from pathlib import Path

from workflow_lib import logs
from workflow_lib.demo.cohort import simulate_demo

with logs.capture(snakemake.log[0]):
    simulate_demo(Path(snakemake.output[0]).parent, Path("truth.tsv"))
