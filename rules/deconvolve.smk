# A job per method, so that adding one reruns no other.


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
        code=script_digest("estimate_proportions"),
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
        code=script_digest("collect_results"),
    script:
        "../scripts/collect_results.py"
