rule download:
    output:
        link="work/downloads/{key}/{name}",
    log:
        "logs/download/{key}/{name}.log",
    # Compute nodes are often cut off from the network.
    localrule: True
    conda:
        "../envs/python.yaml"
    params:
        request=lambda w: project.sources.downloads[f"work/downloads/{w.key}/{w.name}"],
    script:
        "../scripts/download.py"
