import json
from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.versions import tool_versions

with logs.capture(snakemake.log[0]):
    Path(snakemake.output[0]).write_text(json.dumps(tool_versions(snakemake.wildcards.environment)))
