# A job per method, so that adding one reruns no other; then the verdicts, and one set of tables.

from workflow_lib.analysis.methods import FRAGMENT_METHODS, PAIR_METHODS
from workflow_lib.io.sample_tables import purities

MATCHED = {"counts": EVIDENCE, "atlas": ATLAS_LEVELS, **project.named("manifest")}
NOTES = {"notes": "work/notes.json"} if project.sums_cohort else {}
# Controls have a say in what is detected, so with them this table is finished a step later.
LIMITS = {"limits": "work/limits_alone.tsv"} if "detection_limits.tsv" in RESULTS.get("controls", []) else {}


def method_inputs(wildcards):
    inputs = MATCHED if wildcards.method in PAIR_METHODS else MATCHED | {"counts": COUNTS}
    if wildcards.method == "emeth":
        return inputs | project.named("weights", "tumour_levels")
    # With a UXM atlas, the counts of its classes are all that these methods use.
    if wildcards.method not in FRAGMENT_METHODS or project.uxm_atlas:
        return inputs
    return inputs | {"fragments": fragments_of(project.cohort)}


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
        RUN_MARK,
        unpack(method_inputs),
        **NOTES,
    output:
        tables=directory("work/estimates/{method}"),
    log:
        "logs/estimate_proportions/{method}.log",
    benchmark:
        "logs/estimate_proportions/{method}.time.tsv"
    wildcard_constraints:
        method="[a-z]+",
    conda:
        "../envs/python.yaml"
    resources:
        mem_mb=per_attempt(1500, 25),
        runtime=per_attempt(20, 1),
    params:
        settings=method_settings,
        contents=lambda w: project.contents_of("manifest", *["weights", "tumour_levels"] * (w.method == "emeth")),
        code=code_digest(),
    script:
        "../scripts/estimate_proportions.py"


rule collect_results:
    input:
        RUN_MARK,
        **MATCHED,
        **NOTES,
        estimates=expand("work/estimates/{method}", method=config["methods"]),
    output:
        **LIMITS,
        tables=expand("work/results/{name}", name=RESULTS["proportions"]),
    log:
        "logs/collect_results.log",
    localrule: True
    conda:
        "../envs/python.yaml"
    params:
        methods=config["methods"],
        sexes=literal(project.study.sexes),
        cell_groups=literal(config["cell_groups"]),
        code=code_digest(),
    script:
        "../scripts/collect_results.py"


if "controls" in RESULTS:

    rule compare_with_controls:
        input:
            RUN_MARK,
            **MATCHED,
            **project.named("controls"),
            **LIMITS,
            tables=rules.collect_results.output.tables,
        output:
            expand("work/results/{name}", name=RESULTS["controls"]),
        log:
            "logs/compare_with_controls.log",
        benchmark:
            "logs/compare_with_controls.time.tsv"
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=per_attempt(1500, 25),
            runtime=per_attempt(20, 1),
        params:
            sheet=literal(project.sheet.to_dict("split")),
            statistics=literal(config["statistics"]),
            cell_groups=literal(config["cell_groups"]),
            contents=setting_contents("controls"),
            code=code_digest(),
        script:
            "../scripts/compare_with_controls.py"
