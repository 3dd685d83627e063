from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.versions import package_versions

with logs.capture(snakemake.log[0]):
    Path(snakemake.output.versions).write_text(
        "".join(f"{name}\t{number}\n" for name, number in package_versions().items())
    )
