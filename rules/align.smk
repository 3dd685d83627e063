# From a lane's parts to a sample's deduplicated BAM file, and under the bismark protocol on to MethylDackel.


rule index_genome:
    input:
        genome=GENOME,
    output:
        link=INDEX,
    log:
        f"logs/index_genome/{PROTOCOL}.log",
    # If memory is short, the run should stop before it reads any sample.
    priority: 10
    conda:
        "../envs/bismark.yaml" if PROTOCOL == "bismark" else "../envs/reads.yaml"
    threads: lambda wildcards: 8 if genome_bases() > 1e7 and "index" not in config else 1
    resources:
        mem_mb=index_mb,
        runtime=grown(10, 0.2),
        disk_mb=grown(100, 10),
    params:
        protocol=PROTOCOL,
        prebuilt=literal(config.get("index")),
    script:
        "../scripts/index_genome.py"


if PROTOCOL == "fast":

    rule align_minibwa:
        input:
            unpack(part_source),
            genome=GENOME,
            # The index follows from the genome, so building it again is no reason to realign.
            index=ancient(INDEX),
        output:
            bam=temp(f"{ALIGNED}/{{unit}}/{{lane}}-{{part}}.bam"),
            figures=f"{ALIGNED}/{{unit}}/{{lane}}-{{part}}.json",
        log:
            "logs/align_minibwa/{unit}/{lane}-{part}.log",
        conda:
            "../envs/reads.yaml"
        threads: aligner_threads(16)
        resources:
            mem_mb=aligner_mb,
            runtime=grown_by_part(15, 0.03),
            disk_mb=grown_by_part(100, 5),
        params:
            settings=kit_settings(*TRIMMING, "max_insert"),
            # Only the subsample is called here, for the conversion rate.
            calling=lambda w: kit_settings("mask_", "inverted")(w)["kit"] if w.part == SUBSAMPLE else {},
            code=module_digest("align.minibwa", "align.minibwa_runner", "align.strand_tags", "fastq.trim"),
        script:
            "../scripts/align_minibwa.py"

    rule mark_duplicates:
        input:
            unpack(aligned_sample),
        output:
            bam="work/bam/{unit}.bam",
            index="work/bam/{unit}.bam.bai",
            notes="work/bam/{unit}.json",
        log:
            "logs/mark_duplicates/{unit}.log",
        conda:
            "../envs/reads.yaml"
        threads: merging_threads
        resources:
            mem_mb=grown(1000, 0.05),
            runtime=grown(10, 0.005),
            disk_mb=grown(100, 3),
        params:
            settings=kit_settings("deduplicate"),
            code=module_digest("align.duplicates"),
        script:
            "../scripts/mark_duplicates.py"

else:

    rule align_bismark:
        input:
            reads="work/trimmed/{unit}/{lane}-{part}",
            genome=GENOME,
            index=ancient(INDEX),
        output:
            bam=temp(f"{ALIGNED}/{{unit}}/{{lane}}-{{part}}.bam"),
            figures=f"{ALIGNED}/{{unit}}/{{lane}}-{{part}}.json",
            reports=directory("work/qc/bismark/{unit}/{lane}-{part}"),
        log:
            "logs/align_bismark/{unit}/{lane}-{part}.log",
        conda:
            "../envs/bismark.yaml"
        threads: aligner_threads(8)
        resources:
            mem_mb=aligner_mb,
            runtime=grown_by_part(30, 0.17),
            disk_mb=grown_by_part(100, 10),
        params:
            settings=kit_settings("direction", "max_insert"),
            code=module_digest("align.bismark"),
        script:
            "../scripts/align_bismark.py"

    rule deduplicate_bismark:
        input:
            unpack(aligned_sample),
        output:
            bam="work/bam/{unit}.bam",
            index="work/bam/{unit}.bam.bai",
            notes="work/bam/{unit}.json",
            reports=directory("work/qc/deduplication/{unit}"),
        log:
            "logs/deduplicate_bismark/{unit}.log",
        conda:
            "../envs/bismark.yaml"
        threads: merging_threads
        resources:
            # The position of every fragment is held in memory.
            mem_mb=grown(2500, 0.8),
            runtime=grown(10, 0.015),
            disk_mb=grown(100, 4),
        params:
            settings=kit_settings("deduplicate"),
            code=module_digest("align.bismark"),
        script:
            "../scripts/deduplicate_bismark.py"

    rule methyldackel_extract:
        input:
            bam="work/bam/{unit}.bam",
            index="work/bam/{unit}.bam.bai",
            genome=GENOME,
        output:
            bedgraph=temp("work/methyldackel/{unit}_CpG.bedGraph"),
        log:
            "logs/methyldackel_extract/{unit}.log",
        conda:
            "../envs/methyldackel.yaml"
        threads: lambda wildcards, input: 4 if input_mb([input.bam]) > 100 else 1
        resources:
            mem_mb=grown(1000),
            runtime=grown(10, 0.003),
            disk_mb=grown(100, 0.5),
        params:
            settings=kit_settings("mask_", "direction"),
            filters=config["calling"],
            code=module_digest("align.methyldackel"),
        script:
            "../scripts/methyldackel_extract.py"
