# The cohort's results are made in work/results/ and copied to results/, stage by stage. Whenever the project changes,
# the old ones are removed first, so that results/ never mixes two runs, even if this one fails or asks for a part.

from itertools import product

from workflow_lib.align.versions import PROGRAMS
from workflow_lib.project.results import CLEARED, draft_of, has_other_results, is_published


rule clear_results:
    input:
        RUN_MARK,
        rerun_if(lambda wildcards: has_other_results(RESULTS)),
        project.sources.demo_files,
    output:
        CLEARED,
    log:
        "logs/clear_results.log",
    priority: 100
    localrule: True
    conda:
        "../envs/python.yaml"
    params:
        results=RESULTS,
        calls=lambda wildcards: project.calls_keys,
        key=lambda wildcards: project.key,
        programs=lambda wildcards: [] if USE_CONDA else program_fingerprints(sum(PROGRAMS.values(), ())),
    script:
        "../scripts/clear_results.py"


# Asking for one stage's result brings those that it was made from, or links to.
EARLIER = {
    "counts": ["atlas", "sieve"],
    "proportions": ["counts"],
    "controls": ["proportions"],
    "report": ["proportions", "controls", "multiqc"],
}

for stage, names in RESULTS.items():

    rule:
        name:
            f"publish_{stage}"
        input:
            RUN_MARK,
            CLEARED,
            [f"results/{name}" for earlier in EARLIER.get(stage, []) for name in RESULTS.get(earlier, [])],
            rerun_if(lambda wildcards, names=names: not is_published(names)),
            drafts=list(dict.fromkeys(map(draft_of, names))),
        output:
            expand("results/{name}", name=names),
        log:
            f"logs/publish_{stage}.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        script:
            "../scripts/publish.py"


# Which other plots there are depends on the data.
rule publish_plot:
    input:
        RUN_MARK,
        CLEARED,
        drafts=lambda wildcards: [draft_of(wildcards.plot)],
    output:
        "results/{plot}",
    log:
        "logs/publish_plot/{plot}.log",
    wildcard_constraints:
        plot=r"figures/(?!(?:composition|markers|fit)\.)[^/]+\.(?:png|pdf)|mbias/[^/]+/[^/]+\.svg",
    localrule: True
    conda:
        "../envs/python.yaml"
    script:
        "../scripts/publish.py"


# A folder may hold users' own files, so it is no rule's output, but it can be asked for.
FOLDERS = {os.path.dirname(name) for names in RESULTS.values() for name in names} - {""}
for folder, slash in product(FOLDERS, ("", "/")):

    rule:
        name:
            f"results/{folder}{slash}"
        input:
            [f"results/{name}" for names in RESULTS.values() for name in names if name.startswith(f"{folder}/")],
