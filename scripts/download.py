from pathlib import Path

from workflow_lib import logs
from workflow_lib.atlas import public
from workflow_lib.io import downloads

FETCH = {
    "url": downloads.fetch,
    "genome": public.fetch_genome,
    "control_dnas": public.fetch_control_dnas,
    "chain": public.fetch_chain,
    "atlas": public.fetch_atlas,
    "manifest": public.fetch_manifest,
}

with logs.capture(snakemake.log[0]):
    kind, *arguments = snakemake.params.request
    Path(snakemake.output.link).symlink_to(FETCH[kind](*arguments))
