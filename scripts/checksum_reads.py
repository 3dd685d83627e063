import json
from pathlib import Path

from workflow_lib import logs
from workflow_lib.files import sha256

with logs.capture(snakemake.log[0]):
    Path(snakemake.output[0]).write_text(json.dumps({path: sha256(path) for path in snakemake.input.files}))
