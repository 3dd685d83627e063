from pathlib import Path

from workflow_lib import logs
from workflow_lib.io.spreadsheet import read_written_table
from workflow_lib.qc.multiqc import write_multiqc_inputs

with logs.capture(snakemake.log[0]):
    tables = {Path(path).stem: read_written_table(path) for path in snakemake.input.tables}
    write_multiqc_inputs(snakemake.output[0], tables, snakemake.params.ids, snakemake.params.labels)
