"""The Methods on how reads became counts, from each sample's kind and kit, and the metrics that its calls carry."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from workflow_lib.report.wording import count, percent, series

_DIRECTIONS = {"pbat": "PBAT", "non_directional": "non-directional"}
_ENDS = {"5p": "first", "3p": "last"}


def reads_sentences(qc: pd.DataFrame, provenance: Mapping[str, Any]) -> Iterator[str]:
    """`qc` is by sample. Only the workflow knows the samples' kinds and kits."""
    libraries = pd.DataFrame(provenance.get("libraries", []))
    settings = provenance["settings"]
    if len(libraries):
        libraries = libraries.set_index("sample").reindex(qc.index)
        if len(reads := libraries[libraries["kind"] == "fastq"]):
            yield from _alignment(reads, len(qc), provenance)
        if len(given := libraries[libraries["kind"] == "alignment"]):
            yield from _given_alignments(given, qc)
        if len(calls := libraries[libraries["kind"] == "calls"]):
            yield f"For {count(len(calls), 'sample')}, methylation calls were supplied."
        for build, n in calls["build"][calls["build"] != settings["build"]].value_counts().items():
            yield f"The calls of {count(n, 'sample')} were lifted from {build} to {settings['build']}."
        if len(reads) or len(given):
            yield (
                f"Calls needed a mapping quality of {settings['calling']['min_mapq']} and a base quality of "
                f"{settings['calling']['min_base_quality']}."
            )
    yield from _corrections(qc)


def _alignment(reads: pd.DataFrame, n_samples: int, provenance: Mapping[str, Any]) -> Iterator[str]:
    settings = provenance["settings"]

    def tool(name: str, program: str = "") -> str:
        return f"{name} v{version}" if (version := provenance["versions"].get(program or name)) else name

    if settings["protocol"] == "bismark":
        directions = {words: reads["direction"] == direction for direction, words in _DIRECTIONS.items()}
        modes = "".join(f", in {words} mode{_some(own)}" for words, own in directions.items() if own.any())
        trimmer, remover = tool("Trim Galore", "trim_galore"), "Bismark's deduplicate_bismark"
        aligner = f"{tool('Bismark', 'bismark')} (Krueger and Andrews 2011) and {tool('Bowtie 2', 'bowtie2')} "
        aligner += f"(Langmead and Salzberg 2012){modes}"
        caller = tool("MethylDackel")
    else:
        trimmer, aligner = f"{tool('cutadapt')} (Martin 2011)", tool("minibwa")
        remover, caller = f"samtools markdup ({tool('pysam')})", "cytosift"
    whose = "Reads" if len(reads) == n_samples else f"The reads of {count(len(reads), 'sample')}"
    yield f"{whose} were trimmed of adapters and low-quality bases with {trimmer}."
    if clips := [
        f"{_bases(cut)} from the {end[0]}' end of read {mate}"
        for mate in (1, 2)
        for end in _ENDS
        if (cut := reads[f"clip_{end}_r{mate}"][reads["paired"] | (mate == 1)]).any()
    ]:
        yield f"Trimming also removed {series(clips)}."
    if (rrbs := reads["rrbs"].astype(bool)).any():
        yield f"The bases that RRBS fills in at MspI sites were removed{_some(rrbs)}."
    genome = f"the genome ({settings['build']})"
    if (reads["scope"] == "markers").any():
        yield "Only fragments that resembled a marker's sequence, or that served a check of the library, were kept."
        if provenance["reduced_genome"]:
            genome = f"the markers' surroundings and the similar sequences elsewhere in {genome}"
    yield f"Reads were aligned to {genome} with {aligner}."
    if (removed := reads["deduplicate"].astype(bool)).any():
        yield f"Duplicates were found with {remover} and left out{_some(removed)}."
    if not removed.all():
        yield f"Duplicates were kept{_some(~removed)}."
    taps = reads["inverted"].astype(bool)
    turned = f", reading converted cytosines as methylated, as TAPS requires{_some(taps)}" if taps.any() else ""
    yield f"CpGs were called by {caller}{turned}."
    for program, options in settings["extra"].items():
        if options and settings["protocol"] == "bismark":
            yield f"{program} was also given the options {options}."


def _given_alignments(given: pd.DataFrame, qc: pd.DataFrame) -> Iterator[str]:
    yield f"For {count(len(given), 'sample')}, alignments were supplied, and their CpGs were called by cytosift."
    if (removed := given["deduplicate"].astype(bool)).any():
        yield f"Reads that were flagged as duplicates were left out{_some(removed)}."
    if len(rates := _metric(qc, "unflagged_duplication_rate")):
        where = _some(pd.Series(given.index.isin(rates.index)))
        yield f"Unflagged fragments with the same ends were left out too{where}, which removed {_up_to(rates)}."
    if not removed.all():
        yield f"Duplicates were kept{_some(~removed)}."


def _corrections(qc: pd.DataFrame) -> Iterator[str]:
    if masks := [
        f"the {words} {'base' if (cycles == 1).all() else _bases(cycles)} of read {mate}"
        for mate in (1, 2)
        for end, words in _ENDS.items()
        if (cycles := _metric(qc, f"masked_{end}_r{mate}")).any()
    ]:
        yield f"To avoid methylation bias at the ends of reads, no calls were taken from {series(masks)}."
    if (rates := _metric(qc, "unconverted_rate")).any():
        yield f"Molecules whose cytosines outside CpGs had not converted were dropped ({_up_to(rates)})."


def _metric(qc: pd.DataFrame, name: str) -> pd.Series:
    return pd.to_numeric(qc.get(name, pd.Series())).dropna()


def _up_to(rates: pd.Series) -> str:
    return f"{'up to ' * (len(rates) > 1)}{percent(rates.max())} of a sample"


def _some(chosen: pd.Series) -> str:
    return "" if chosen.all() else f" (in {count(int(chosen.sum()), 'sample')})"


def _bases(values: pd.Series) -> str:
    least, most = int(values.min()), int(values.max())
    return count(most, "base") if least == most else f"{least} to {most} bases"
