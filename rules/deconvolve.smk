from workflow_lib.analysis.methods import FRAGMENT_METHODS
from workflow_lib.formats.sample_tables import purities

MATCHED = {"counts": "results/counts.tsv", "atlas": ATLAS, **project.named("manifest")}
FRAGMENT_REFERENCES = [s for s in project.references if s.has_fragments and s.build == config["build"]]


def method_inputs(wildcards):
    if wildcards.method == "emeth":
        return MATCHED | project.named("weights", "tumour_levels")
    if wildcards.method not in FRAGMENT_METHODS:
        return MATCHED
    fragments = {"fragments": fragments_of(project.cohort), "reference_fragments": fragments_of(FRAGMENT_REFERENCES)}
    return MATCHED | fragments | ({"uxm_atlas": project.files["atlas"]} if project.uxm_atlas else {})


def method_settings(wildcards):
    """Only what this method uses, so that changing another's options does not run it again."""
    settings = {"seed": config["seed"], "cell_groups": config["cell_groups"]}
    if wildcards.method in ("adaptive", "celfie"):
        settings["unknowns"] = config["unknowns"]
    if wildcards.method == "celfie":
        settings["celfie"] = config["celfie"]
    if wildcards.method == "emeth":
        settings["emeth"] = config["emeth"] | project.named("weights", "tumour_levels")
        if project.has_purity:
            settings["emeth"]["purity"] = purities(config["samples"], project.sheet, project.sheet["sample"]).tolist()
    return settings


rule estimate_proportions:
    input:
        unpack(method_inputs),
    output:
        estimate="work/estimates/{method}.pickle",
    log:
        "logs/estimate_proportions/{method}.log",
    conda:
        "../envs/python.yaml"
    resources:
        mem_mb=grown(1500, 25),
        runtime=grown(20, 1),
    params:
        settings=method_settings,
        labels=literal([project.cell_types[sample.name] for sample in FRAGMENT_REFERENCES]),
        code=library_digest("analysis.methods", "analysis.emeth_inputs", "reference.matching"),
    script:
        "../scripts/estimate_proportions.py"


rule collect_results:
    input:
        **MATCHED,
        estimates=expand("work/estimates/{method}.pickle", method=config["methods"]),
        notes=[] if project.cohort[0].kind == "table" else "work/notes.json",
    output:
        proportions="results/proportions.tsv",
        qc="results/qc.tsv",
        results="work/results.pickle",
    log:
        "logs/collect_results.log",
    localrule: True
    conda:
        "../envs/python.yaml"
    params:
        methods=config["methods"],
        cell_groups=literal(config["cell_groups"]),
        code=library_digest("analysis.deconvolution"),
    script:
        "../scripts/collect_results.py"
