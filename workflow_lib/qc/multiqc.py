"""cytosift's part of the MultiQC page: one row for each sample, its plots, and the tools' files under its name."""

import html
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from workflow_lib.files import StrPath

# Heading, what the column holds, and whether it is a share.
_COLUMNS = {
    "verdict": ("Verdict", "Whether the proportions can be believed", False),
    "cpg_methylation": ("CpG methylation", "Of all CpG calls; under scope: markers, of those at the markers", True),
    "depth": ("Marker depth", "The median number of calls at a covered marker", False),
    "cpg_depth": ("CpG depth", "The mean number of reads at a covered CpG", False),
    "reads": ("Reads", "Reads, or pairs of reads", False),
    "q30_bases": ("Q30", "Bases with a quality of 30 or more", True),
    "mapping_rate": ("Mapped", "Reads with one best place in the genome", True),
    "duplication_rate": ("Duplicates", "Aligned reads that are copies of another", True),
    "non_cpg_methylation": ("Non-CpG methylation", "Mostly cytosines that failed to convert", True),
    "lambda_methylation": ("Lambda", "Methylation of the unmethylated spike-in", True),
    "puc19_methylation": ("pUC19", "Methylation of the methylated spike-in", True),
    "median_fragment_size": ("Fragment size", "The median, in bases", False),
    "inferred_sex": ("Sex", "From the coverage of X and Y", False),
    "reasons": ("Reasons", "For the verdict", False),
}
_WHOLE = ("depth", "reads", "median_fragment_size")
_TOOLS = ("fastqc", "trim_galore", "cutadapt", "bismark")
# MultiQC puts names into its page as they are.
_HARMLESS = str.maketrans('<>"', "\u2039\u203a\u201d")


def write_multiqc_inputs(
    folder: StrPath, tables: Mapping[str, pd.DataFrame], ids: Mapping[str, str], labels: Mapping[str, str]
) -> None:
    """`tables` are results by name. `ids` are by sample, and `labels` say what to show for an id or a tool's file."""
    qc = pd.concat([tables[name] for name in ("qc", "reference_qc") if name in tables]).drop_duplicates("sample")
    qc = qc[qc["sample"].isin(ids)].assign(verdict=lambda own: own.reindex(columns=["verdict"]).fillna("reference"))
    content = {"cytosift": _general_statistics(qc, ids), **_plots(tables, ids)}
    config = {
        # Ids hold no dot, and MultiQC's own list of endings would cut some of them short.
        "fn_clean_exts": [{"type": "regex", "pattern": r"(_val_\d|_trimmed)(\.fq|_bismark_).*|\..*"}],
        "fn_clean_trim": [],
        "show_analysis_paths": False,
        "no_version_check": True,
        "no_ai": True,
        "sample_names_replace": {found: label.translate(_HARMLESS) for found, label in labels.items()},
        "sample_names_replace_exact": True,
        "module_order": ["custom_content", *({tool: {"generalstats": False}} for tool in _TOOLS)],
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "config.yaml").write_text(json.dumps(config, ensure_ascii=False), "utf-8")
    for name, section in content.items():
        Path(folder, f"{name}_mqc.json").write_text(json.dumps({"id": name, **section}))


def _general_statistics(qc: pd.DataFrame, ids: Mapping[str, str]) -> dict[str, Any]:
    headers: dict[str, Any] = {}
    data: dict[str, dict[str, Any]] = {ids[name]: {} for name in qc["sample"]}
    for column, (title, description, is_share) in _COLUMNS.items():
        values = qc.set_index("sample")[column].dropna() if column in qc else {}
        for name, value in values.items():
            if value != "":
                data[ids[name]][column] = html.escape(value) if isinstance(value, str) else value * 100**is_share
                headers[column] = {"title": title, "description": description, "hidden": column == "reasons"}
                headers[column] |= {"suffix": "%", "min": 0, "max": 100} if is_share else {}
                headers[column] |= {"format": "{:,.0f}"} if column in _WHOLE else {}
    headers["verdict"]["bgcols"] = {"ok": "#D9F0D3", "warn": "#FEE8B0", "fail": "#F8C9C4"}
    return {"plot_type": "generalstats", "namespace": "cytosift", "headers": headers, "data": data}


def _plots(tables: Mapping[str, pd.DataFrame], ids: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    if "mbias" not in tables:  # only the references are reads
        return {}
    reads, mbias, sizes = (tables[name] for name in ("read_quality", "mbias", "fragment_sizes"))
    # The columns of a table without rows are read as text.
    mbias, sizes = mbias.astype({"meth": int, "depth": int}), sizes.astype({"fragments": int})
    mbias = mbias.assign(level=mbias["meth"] / mbias["depth"])
    sizes = sizes.assign(share=sizes["fragments"] / sizes.groupby("sample")["fragments"].transform("sum"))
    curves = [("Fragment sizes", sizes, "size", "share", "Fragments (%)", 100)]
    for mate in (1, 2):
        own = reads[reads["read"] == mate]
        curves += [
            (f"Base quality, read {mate}", own, "position", "quality", "Mean Phred score", 1),
            (f"Adapter content, read {mate}", own, "position", "adapter", "Reads (%)", 100),
            (f"Cytosine content, read {mate}", own, "position", "C", "Bases (%)", 100),
            (f"M-bias, read {mate}", mbias[mbias["read"] == mate], "position", "level", "CpG methylation (%)", 100),
        ]
    plots = {}
    for title, table, x, y, label, scale in curves:
        if len(table := table.dropna(subset=y)):
            name = "cytosift_" + "_".join(title.lower().replace(",", "").split())
            across = "Bases" if x == "size" else "Position in the read"
            plots[name] = {
                "parent_id": "libraries",
                "parent_name": "cytosift",
                "section_name": title,
                "plot_type": "linegraph",
                "pconfig": {"id": f"{name}_plot", "title": title, "xlab": across, "ylab": label, "ymin": 0},
                # As pairs: JSON's keys are text, which MultiQC would join in the order 1, 10, 100, 11.
                "data": {
                    ids[sample]: list(zip(rows[x].tolist(), (scale * rows[y]).round(3).tolist(), strict=True))
                    for sample, rows in table.groupby("sample", sort=False)
                },
            }
    return plots
