# Each kind of reference ends in results/atlas.tsv, results/markers.bed and work/regions.bed, which samples are summed over.

MARKER_FILES = project.named("bed", "exclude")
MARKER_SETTINGS = config["markers"] | MARKER_FILES
LABELS = [project.cell_types[sample.name] for sample in project.references]
# Arrays can be compared with each other without knowing where their probes lie.
REGIONS = {"regions": "work/regions.bed"} if project.cohort[0].kind != "table" else {}

if project.uxm_atlas:

    rule import_uxm_atlas:
        input:
            atlas=project.files["atlas"],
            genome=GENOME,
        output:
            original="results/atlas.tsv",
            atlas=ATLAS,
            markers="results/markers.bed",
            regions="work/regions.bed",
        log:
            "logs/import_uxm_atlas.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        params:
            code=script_digest("import_uxm_atlas"),
        script:
            "../scripts/import_uxm_atlas.py"

elif "atlas" in project.files:

    rule import_atlas:
        input:
            **project.named("atlas", "manifest"),
        output:
            **REGIONS,
            atlas=ATLAS,
            markers="results/markers.bed",
        log:
            "logs/import_atlas.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        params:
            build=literal(config["build"]),
            code=script_digest("import_atlas"),
        script:
            "../scripts/import_atlas.py"

elif project.references[0].kind == "table":

    rule select_from_tables:
        input:
            **project.named("manifest", "bed", "exclude"),
            tables=sorted({sample.files[0] for sample in project.references}),
        output:
            **REGIONS,
            atlas=ATLAS,
            markers="results/markers.bed",
        log:
            "logs/select_from_tables.log",
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=grown(1000, 12),
            runtime=grown(15),
        params:
            settings=literal(MARKER_SETTINGS),
            references=literal([(s.files[0], s.name, label) for s, label in zip(project.references, LABELS)]),
            build=literal(config["build"]),
            code=script_digest("select_from_tables"),
        script:
            "../scripts/select_from_tables.py"

else:

    rule select_markers:
        input:
            **MARKER_FILES,
            calls=calls_of(project.references),
        output:
            markers="results/markers.bed",
            regions="work/regions.bed",
        log:
            "logs/select_markers.log",
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=grown(2500),
            runtime=grown(10, 0.005),
        params:
            settings=literal(MARKER_SETTINGS),
            labels=literal(LABELS),
            code=script_digest("select_markers"),
        script:
            "../scripts/select_markers.py"

    rule assemble_atlas:
        input:
            sums=sums_of(project.references),
            regions="work/regions.bed",
        output:
            atlas=ATLAS,
            qc="results/reference_qc.tsv",
        log:
            "logs/assemble_atlas.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        params:
            names=literal([sample.name for sample in project.references]),
            labels=literal(LABELS),
            build=literal(config["build"]),
            code=script_digest("assemble_atlas"),
        script:
            "../scripts/assemble_atlas.py"
