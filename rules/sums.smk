# Each sample at the markers, and the cohort's table.

COUNTS = "work/results/counts.tsv"
# What the default method and the comparison with controls work on.
EVIDENCE = "work/results/evidence.tsv" if project.uses_fragments else COUNTS


def fragment_files(wildcards):
    sample = sample_of(wildcards)
    return [f"work/bam/{sample.id}.bam"] if sample.kind == "fastq" else sample.files


def fragment_settings(wildcards):
    sample = sample_of(wildcards)
    return {"name": sample.name, **({} if sample.kind == "calls" else caller_settings(sample))}


rule count_fragments:
    input:
        RUN_MARK,
        files=fragment_files,
        genome=GENOME,
        regions="work/regions.bed",
    output:
        fragments="work/fragments/{unit}.parquet",
    log:
        "logs/count_fragments/{unit}.log",
    benchmark:
        "logs/count_fragments/{unit}.time.tsv"
    conda:
        "../envs/python.yaml"
    threads: 2
    resources:
        mem_mb=per_attempt(2500),
        runtime=per_attempt(10, 0.005),
        disk_mb=per_attempt(500, 2),
    params:
        settings=fragment_settings,
        contents=lambda wildcards: project.contents(sample_of(wildcards).files),
        code=code_digest(),
    script:
        "../scripts/count_fragments.py"


rule sum_markers:
    input:
        RUN_MARK,
        **({"fragments": "work/fragments/{unit}.parquet", **project.named("atlas")} if project.uxm_atlas else {}),
        **({"levels": ATLAS_LEVELS} if "atlas" in project.files else {}),
        calls=lambda wildcards: calls_of([sample_of(wildcards)])[0],
        regions="work/regions.bed",
        genome=GENOME,
    output:
        sums="work/sums/{unit}.json",
    log:
        "logs/sum_markers/{unit}.log",
    localrule: True
    conda:
        "../envs/python.yaml"
    params:
        name=lambda wildcards: sample_of(wildcards).name,
        types=TYPES if project.uxm_atlas else None,
        code=code_digest(),
    script:
        "../scripts/sum_markers.py"


if project.cohort and not project.sums_cohort:
    SAMPLE_TABLES = sorted({sample.files[0] for sample in project.cohort})

    rule gather_tables:
        input:
            RUN_MARK,
            **project.named("manifest", "controls"),
            tables=SAMPLE_TABLES,
            atlas=ATLAS_LEVELS,
        output:
            counts=COUNTS,
        log:
            "logs/gather_tables.log",
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=per_attempt(1000, 12),
            runtime=per_attempt(15),
        params:
            samples=literal([(sample.files[0], sample.name) for sample in project.cohort]),
            evidence=config["evidence"],
            contents=lambda wildcards: project.contents(SAMPLE_TABLES) + project.contents_of("manifest", "controls"),
            code=code_digest(),
        script:
            "../scripts/gather_tables.py"

elif project.cohort:

    rule gather_counts:
        input:
            RUN_MARK,
            **({"uxm_levels": ATLAS_LEVELS} if project.uxm_atlas else {}),
            sums=sums_of(project.cohort),
            regions="work/regions.bed",
        output:
            **LIBRARY_TABLES,
            counts=COUNTS,
            notes="work/notes.json",
        log:
            "logs/gather_counts.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        params:
            names=literal([sample.name for sample in project.cohort]),
            code=code_digest(),
        script:
            "../scripts/gather_counts.py"


if project.uses_fragments:

    rule gather_evidence:
        input:
            RUN_MARK,
            **project.named("controls"),
            counts=COUNTS,
            atlas=ATLAS_LEVELS,
            fragments=fragments_of(project.cohort),
        output:
            evidence=EVIDENCE,
        log:
            "logs/gather_evidence.log",
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=per_attempt(1500, 25),
            runtime=per_attempt(15),
        params:
            contents=setting_contents("controls"),
            code=code_digest(),
        script:
            "../scripts/gather_evidence.py"
