"""What `cytosift run` shows of a run: progress and problems. Snakemake finds this package by its name.

Every Snakemake in the environment imports it, so it must not import workflow_lib: the installed library would take
the place of the one beside the Snakefile.
"""

from snakemake_logger_plugin_cytosift.handler import LogHandler

__all__ = ["LogHandler"]
