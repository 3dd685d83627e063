# Markers chosen from the references. work/regions.bed is what the samples are then summed over.

ATLAS, MARKERS = "work/results/atlas.tsv", "work/results/markers.bed"
MARKER_FILES = project.named("bed", "exclude")
MARKER_SETTINGS = config["markers"] | MARKER_FILES
if project.left_out_types:
    MARKER_SETTINGS["left_out_types"] = project.left_out_types
LABELS = [project.cell_types[sample.name] for sample in project.references]
DONORS = [project.donors.get(sample.name, "") for sample in project.references]
# Arrays can be compared with each other without knowing where their probes lie.
REGIONS = {"regions": "work/regions.bed"} if project.sums_cohort else {}

if project.references and project.references[0].kind == "table":
    REFERENCE_TABLES = sorted({sample.files[0] for sample in project.references})

    # Tables hold their own levels, so this makes the atlas too.
    rule select_from_tables:
        input:
            RUN_MARK,
            **project.named("manifest", "bed", "exclude"),
            tables=REFERENCE_TABLES,
        output:
            **REGIONS,
            atlas=ATLAS,
            markers=MARKERS,
        log:
            "logs/select_from_tables.log",
        benchmark:
            "logs/select_from_tables.time.tsv"
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=per_attempt(1000, 12),
            runtime=per_attempt(15),
        params:
            settings=literal(MARKER_SETTINGS),
            references=literal([(s.files[0], s.name, label) for s, label in zip(project.references, LABELS)]),
            donors=literal(DONORS),
            build=literal(config["build"]),
            contents=lambda w: project.contents(
                [*REFERENCE_TABLES, *project.named("manifest", "bed", "exclude").values()]
            ),
            version=VERSIONS["markers"],
        script:
            "../scripts/select_from_tables.py"

elif project.references:

    rule select_markers:
        input:
            RUN_MARK,
            **MARKER_FILES,
            calls=calls_of(project.references),
        output:
            markers=MARKERS,
            regions="work/regions.bed",
        log:
            "logs/select_markers.log",
        benchmark:
            "logs/select_markers.time.tsv"
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=per_attempt(2500),
            runtime=per_attempt(10, 0.005),
        params:
            settings=literal(MARKER_SETTINGS),
            # In order, since Snakemake sees no change when the same inputs are paired with other labels.
            references=literal([sample.name for sample in project.references]),
            labels=literal(LABELS),
            contents=setting_contents("bed", "exclude"),
            version=VERSIONS["markers"],
        script:
            "../scripts/select_markers.py"
