# Each sample at the markers, and the cohort's table.


rule count_fragments:
    input:
        files=lambda wildcards: fragment_files(project.samples[wildcards.unit]),
        genome=GENOME,
        regions="work/regions.bed",
    output:
        fragments="work/fragments/{unit}.parquet",
    log:
        "logs/count_fragments/{unit}.log",
    conda:
        "../envs/python.yaml"
    threads: 2
    resources:
        mem_mb=grown(2500),
        runtime=grown(10, 0.005),
        disk_mb=grown(500, 2),
    params:
        settings=fragment_settings,
    script:
        "../scripts/count_fragments.py"


rule sum_markers:
    input:
        **({"fragments": "work/fragments/{unit}.parquet", **project.named("atlas")} if project.uxm_atlas else {}),
        calls=lambda wildcards: calls_of([project.samples[wildcards.unit]])[0],
        regions="work/regions.bed",
    output:
        sums="work/sums/{unit}.json",
    log:
        "logs/sum_markers/{unit}.log",
    localrule: True
    conda:
        "../envs/python.yaml"
    params:
        name=lambda wildcards: project.samples[wildcards.unit].name,
        code=script_digest("sum_markers"),
    script:
        "../scripts/sum_markers.py"


if project.cohort[0].kind == "table":

    rule gather_tables:
        input:
            **project.named("manifest"),
            tables=sorted({sample.files[0] for sample in project.cohort}),
            atlas="results/atlas.tsv",
        output:
            counts="results/counts.tsv",
        log:
            "logs/gather_tables.log",
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=grown(1000, 12),
            runtime=grown(15),
        params:
            samples=literal([(sample.files[0], sample.name) for sample in project.cohort]),
            code=script_digest("gather_tables"),
        script:
            "../scripts/gather_tables.py"

else:

    rule gather_counts:
        input:
            sums=sums_of(project.cohort),
            regions="work/regions.bed",
        output:
            counts="results/counts.tsv",
            notes="work/notes.json",
            mbias="results/mbias.tsv",
        log:
            "logs/gather_counts.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        params:
            names=literal([sample.name for sample in project.cohort]),
            code=script_digest("gather_counts"),
        script:
            "../scripts/gather_counts.py"
