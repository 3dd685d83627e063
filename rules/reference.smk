# The atlas: a finished one as it is given, or the references summed over their markers.

# A UXM atlas is kept as it came, and the methods read it as levels.
ATLAS_LEVELS = "work/uxm_levels.tsv" if project.uxm_atlas else ATLAS
TYPES = literal(vars(project.type_choice))


def sums_of(samples):
    return [f"work/sums/{sample.id}.json" for sample in samples]


def fragments_of(samples):
    return [f"work/fragments/{sample.id}.parquet" for sample in samples]


if project.uxm_atlas:

    rule import_uxm_atlas:
        input:
            RUN_MARK,
            **({"genome": GENOME} if project.sums_cohort or "genome" in project.files else {}),
            atlas=project.files["atlas"],
        output:
            original=ATLAS,
            atlas=ATLAS_LEVELS,
            markers=MARKERS,
            regions="work/regions.bed",
        log:
            "logs/import_uxm_atlas.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        params:
            types=TYPES,
            contents=setting_contents("atlas"),
            version=VERSIONS["markers"],
        script:
            "../scripts/import_uxm_atlas.py"

elif "atlas" in project.files:

    rule import_atlas:
        input:
            RUN_MARK,
            **project.named("atlas", "manifest"),
        output:
            **REGIONS,
            atlas=ATLAS,
            markers=MARKERS,
        log:
            "logs/import_atlas.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        params:
            build=literal(config["build"]),
            types=TYPES,
            contents=setting_contents("atlas", "manifest"),
            version=VERSIONS["markers"],
        script:
            "../scripts/import_atlas.py"

elif project.references[0].kind != "table":
    WITH_FRAGMENTS = [sample for sample in project.references if not project.without_fragments([sample])]

    rule assemble_atlas:
        input:
            RUN_MARK,
            sums=sums_of(project.references),
            fragments=fragments_of(WITH_FRAGMENTS),
            regions="work/regions.bed",
        output:
            atlas=ATLAS,
            qc="work/results/reference_qc.tsv",
        log:
            "logs/assemble_atlas.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        params:
            settings=literal({"names": [sample.name for sample in project.references], "labels": LABELS}),
            donors=literal(DONORS),
            build=literal(config["build"]),
            with_fragments=literal([sample.name for sample in WITH_FRAGMENTS]),
            code=code_digest(),
        script:
            "../scripts/assemble_atlas.py"
