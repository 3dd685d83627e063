from workflow_lib.genome.fasta import FILES

GENOME = [f"work/genome/{name}" for name in FILES] if "genome" in project.files else []

if GENOME:

    rule prepare_genome:
        input:
            fasta=project.files["genome"],
        output:
            GENOME,
        log:
            "logs/prepare_genome.log",
        conda:
            "../envs/python.yaml"
        resources:
            mem_mb=grown(2000),
            runtime=grown(20),
        script:
            "../scripts/prepare_genome.py"
