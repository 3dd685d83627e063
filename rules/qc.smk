# The tools' reports under the bismark protocol, and MultiQC under both. A sieved sample's describe its unfiltered subsample.

from pathlib import Path

from workflow_lib.fastq.parts import SUBSAMPLE


def fastqc_reads(wildcards):
    """The lane's own files, since making its temporary chunks again would realign them."""
    sample = sample_of(wildcards)
    subsample = part_files(lane_folder(sample, wildcards.lane), SUBSAMPLE, sample.paired)
    return list(map(str, subsample)) if sample.scope == "markers" else lane_files(wildcards)


rule fastqc:
    input:
        RUN_MARK,
        checked=lambda wildcards: f"{lane_folder(sample_of(wildcards), wildcards.lane)}.json",
    output:
        reports=directory("work/qc/fastqc/{unit}_lane{lane}"),
    log:
        "logs/fastqc/{unit}_lane{lane}.log",
    benchmark:
        "logs/fastqc/{unit}_lane{lane}.time.tsv"
    conda:
        "../envs/fastqc.yaml"
    resources:
        mem_mb=per_attempt(1000),
        runtime=lambda wildcards, input, attempt: int(attempt * (10 + 0.01 * input_mb(fastqc_reads(wildcards)))),
        disk_mb=per_attempt(100),
    params:
        reads=fastqc_reads,
        extra=literal(project.extra("fastqc")),
        contents=lambda wildcards: tool_contents("fastqc", "fastqc"),
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        mate=0
        for file in {params.reads:q}; do
            name={wildcards.unit}_lane{wildcards.lane}_read$((++mate))
            unpack "$file" | fastqc --quiet {params.extra:q} --dir $scratch --outdir $scratch stdin:$name
        done
        mkdir {output.reports} && mv $scratch/*_fastqc.{{zip,html}} {output.reports}
        """


METHYLDACKEL_FILTERS = "-q {min_mapq} -p {min_base_quality}".format(**config["calling"])


rule methyldackel_mbias:
    input:
        RUN_MARK,
        bam="work/bam/{unit}.bam",
        bai="work/bam/{unit}.bam.bai",
        genome=GENOME,
    output:
        plots=directory("work/results/mbias/{unit}"),
    log:
        "logs/methyldackel_mbias/{unit}.log",
    benchmark:
        "logs/methyldackel_mbias/{unit}.time.tsv"
    conda:
        "../envs/methyldackel.yaml"
    threads: lambda wildcards, input: 4 if input_mb([input.bam]) > 100 else 1
    resources:
        mem_mb=per_attempt(1000),
        runtime=per_attempt(10, 0.003),
        disk_mb=per_attempt(100),
    params:
        filters=METHYLDACKEL_FILTERS,
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        mkdir {output.plots}
        MethylDackel mbias --txt {params.filters} -@ {threads} \
            {input.genome[0]} {input.bam} {output.plots}/mbias >{output.plots}/mbias.tsv
        """


def multiqc_labels(wildcards):
    """What MultiQC shows for each name that it finds. A lane or a part is named only if there are several."""
    labels = {sample.id: sample.name for sample in project.cohort + FASTQ_SAMPLES}
    for sample in FASTQ_SAMPLES if PROTOCOL == "bismark" else ():
        parts = parts_of(sample, SUBSAMPLE)
        for part in parts:
            lane, number = part.removeprefix(f"{sample.id}_lane").split("_")
            of_lane = sample.name + f", lane {lane}" * (len(sample.lanes) > 1)
            labels[part] = of_lane + (f", part {int(number) + 1}" if len(parts) > len(sample.lanes) else "")
            for mate in range(1, 2 + sample.paired):
                read = f", read {mate}" * sample.paired
                labels |= {f"{sample.id}_lane{lane}_read{mate}": of_lane + read, f"{part}_{mate}": labels[part] + read}
    return labels


MULTIQC_TABLES = [
    name
    for names in RESULTS.values()
    for name in names
    if name.removesuffix(".tsv") in ("qc", "reference_qc", *LIBRARY_TABLES)
]


rule multiqc_inputs:
    input:
        RUN_MARK,
        tables=[f"work/results/{name}" for name in MULTIQC_TABLES],
    output:
        directory("work/qc/multiqc"),
    log:
        "logs/multiqc_inputs.log",
    localrule: True
    conda:
        "../envs/python.yaml"
    params:
        ids=literal({sample.name: sample.id for sample in project.cohort + FASTQ_SAMPLES}),
        labels=multiqc_labels,
        code=code_digest(),
    script:
        "../scripts/multiqc_inputs.py"


def report_folders(wildcards):
    if PROTOCOL != "bismark":
        return []
    parts = [part for sample in FASTQ_SAMPLES for part in parts_of(sample, SUBSAMPLE)]
    whole = [sample for sample in FASTQ_SAMPLES if sample.scope == "genome" and sample.kit.deduplicate]
    aligned = [part for sample in FASTQ_SAMPLES if not is_reduced(sample) for part in parts_of(sample, SUBSAMPLE)]
    return [
        *(f"work/qc/fastqc/{s.id}_lane{lane + 1}" for s in FASTQ_SAMPLES for lane in range(len(s.lanes))),
        *(f"work/qc/trim_galore/{part}" for part in parts),
        *(f"work/qc/bismark/{part}" for part in aligned),
        *(f"work/qc/deduplication/{sample.id}" for sample in whole),
    ]


MULTIQC_FAILED = "MultiQC failed, and the run went on without it. See logs/multiqc.log. The next run tries again."


def multiqc_failed(wildcards):
    page = Path("work/results/multiqc.html")
    return page.exists() and page.read_bytes().startswith(MULTIQC_FAILED.encode())


# A failure is logged as the library logs a warning, since that is what `cytosift run` shows.
rule multiqc:
    input:
        RUN_MARK,
        rerun_if(multiqc_failed),
        own="work/qc/multiqc",
        reports=report_folders,
        # Or the temporary alignments would be made for their reports alone, and then deleted.
        bams=[f"work/bam/{sample.id}.bam" for sample in FASTQ_SAMPLES],
    output:
        page="work/results/multiqc.html",
    log:
        "logs/multiqc.log",
    benchmark:
        "logs/multiqc.time.tsv"
    conda:
        "../envs/multiqc.yaml"
    resources:
        mem_mb=lambda wildcards, input, attempt: attempt * (1500 + 2 * len(input)),
        runtime=lambda wildcards, input, attempt: attempt * (10 + len(input) // 100),
        disk_mb=per_attempt(1000),
    params:
        # Under the fast protocol it is whichever MultiQC happens to be on PATH.
        optional="true" if PROTOCOL == "fast" else "false",
        failed=MULTIQC_FAILED,
        contents=lambda wildcards: [] if USE_CONDA else program_fingerprints(["multiqc"]),
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        printf '%s\n' {input.own} {input.reports} >$scratch/folders
        options=(--no-data-dir --file-list $scratch/folders --config {input.own}/config.yaml)
        if ! multiqc "${{options[@]}}" --outdir $scratch --filename multiqc.html; then
            {params.optional} || exit 1
            echo {params.failed:q} | tee $scratch/multiqc.html >&3
            echo "$(date '+%F %T') WARNING workflow_lib:" {params.failed:q}
        fi
        mv $scratch/multiqc.html {output.page}
        """
