# From a lane's parts to a sample's sorted, deduplicated BAM file and its metrics, in work/bam/.

from workflow_lib.align.index import alignment_memory, index_folder, index_memory
from workflow_lib.align.versions import package_versions
from workflow_lib.fastq.parts import SUBSAMPLE, SURVIVORS

# Links to one file of each index, which is prebuilt or in the cache.
INDEXES = {PROTOCOL: GENOME, f"{PROTOCOL}_reduced": REDUCED_GENOME}


def is_reduced(sample):
    return sample.scope == "markers" and project.reduces_genome


def index_name(wildcards):
    """In an index's own rule, or for a sample."""
    return wildcards.get("name") or f"{PROTOCOL}{'_reduced' * is_reduced(sample_of(wildcards))}"


def indexed_genome(wildcards):
    return INDEXES[index_name(wildcards)]


def genome_bases(wildcards):
    return int(1e6 * input_mb(indexed_genome(wildcards)[:1]))


def index_threads(wildcards):
    return 8 if genome_bases(wildcards) > 1e7 and "index" not in config else 1


def index_mb(wildcards, attempt):
    return attempt * (500 + (0 if "index" in config else index_memory(genome_bases(wildcards), PROTOCOL) // 10**6))


def aligner_threads(most):
    """Small jobs run side by side, unless each would hold a large index."""
    return lambda w, input: most if input_mb(part_reads(w)) > 20 or genome_bases(w) > 1e8 else 1


def aligner_mb(wildcards, threads, attempt):
    needed = alignment_memory(genome_bases(wildcards), PROTOCOL, sample_of(wildcards).kit.direction) // 10**6
    # Doubling a human index's memory would leave few nodes to retry on.
    return int((needed + 300 * threads) * (1 + attempt) / 2)


def aligned_parts(wildcards):
    sample = sample_of(wildcards)
    return [f"work/{'restored' if is_reduced(sample) else PROTOCOL}/{part}.bam" for part in parts_of(sample, SURVIVORS)]


def measured_parts(wildcards):
    """Those that the sample's metrics come from. A reduced genome could place few of a subsample's reads."""
    return parts_of(sample_of(wildcards), SURVIVORS if is_reduced(sample_of(wildcards)) else SUBSAMPLE)


def restored_metrics(wildcards):
    return [f"work/restored/{part}.json" for part in measured_parts(wildcards)] * is_reduced(sample_of(wildcards))


def lane_metrics(wildcards):
    sample = sample_of(wildcards)
    return [f"{lane_folder(sample, lane + 1)}.json" for lane in range(len(sample.lanes))]


if PROTOCOL == "bismark":

    rule bismark_index:
        input:
            RUN_MARK,
            genome=indexed_genome,
        output:
            link="work/index/{name}",
        log:
            "logs/bismark_index/{name}.log",
        benchmark:
            "logs/bismark_index/{name}.time.tsv"
        priority: 10
        conda:
            "../envs/bismark.yaml"
        threads: index_threads
        resources:
            mem_mb=index_mb,
            runtime=per_attempt(10, 0.2),
            disk_mb=per_attempt(100, 10),
        params:
            folder=lambda wildcards, input: str(index_folder(input.genome[0], PROTOCOL, config.get("index"))),
            # Two indexes are built at once, each on this many threads.
            parallel=lambda wildcards, threads: f"--parallel {threads // 2}" if threads >= 4 else "",
            contents=setting_contents("index"),
        shell:
            r"""
            source {TOOL_JOB:q} {log:q}
            folder={params.folder:q}
            if [ ! -d "$folder" ]; then
                # Projects share the cache, so one builds while the others wait.
                mkdir -p "$(dirname "$folder")"
                exec 9>"$folder.lock" && flock 9
            fi
            if [ ! -d "$folder" ]; then
                mkdir $scratch/genome && ln -s "$PWD/{input.genome[0]}" $scratch/genome
                bismark_genome_preparation {params.parallel} $scratch/genome
                rm -rf "$folder.partial" $scratch/genome/genome.fa
                # Unlike a move, a copy takes the group of a shared cache.
                cp -R $scratch/genome "$folder.partial" && mv "$folder.partial" "$folder"
            fi
            ln -s "$folder/Bisulfite_Genome/CT_conversion" $scratch/index
            bowtie2-inspect --summary $scratch/index/BS_CT \
                | sed -nE 's/^Sequence-[0-9]+\t(\S+)_CT_converted\t/\1\t/p' | sort >$scratch/contigs
            cut -f 1,2 {input.genome[1]} | sort | cmp -s - $scratch/contigs \
                || fail "The index $folder is of another genome. Give its own FASTA file as 'genome', or remove 'index'."
            ln -s "$folder"/Bisulfite_Genome/CT_conversion/BS_CT.1.bt2* {output.link}
            """

    def bismark_options(kit, reads, extra):
        direction = unless_given(
            extra, "--pbat --non_directional", [f"--{kit.direction}"] * (kit.direction != "directional")
        )
        if len(reads) == 1:
            return [*direction, *reads]
        return [
            *direction,
            *unless_given(extra, "-X --maxins", ["--maxins", str(kit.max_insert)]),
            "-1",
            reads[0],
            "-2",
            reads[1],
        ]

    def bismark_threads(kit, threads, extra):
        """Two or four aligners run at once. Unlike --parallel, -p shares their index and keeps the reads in order."""
        each = threads // (4 if kit.direction == "non_directional" else 2)
        return unless_given(extra, "-p --parallel --multicore", ["-p", str(each)] * (each > 1))

    def trimmed_reads(wildcards):
        part = "{unit}_lane{lane}_{part}".format(**wildcards)
        names = ["val_1", "val_2"] if sample_of(wildcards).paired else ["trimmed"]
        return [f"work/trimmed/{part}/{part}_{name}.fq.gz" for name in names]

    # Bismark 0.25 ignores the failure of the programs that read and write for it, so its work is checked.
    rule bismark_align:
        input:
            RUN_MARK,
            reads="work/trimmed/{unit}_lane{lane}_{part}",
            genome=indexed_genome,
            link=lambda wildcards: f"work/index/{index_name(wildcards)}",
        output:
            bam=temp("work/bismark/{unit}_lane{lane}_{part}.bam"),
            reports=directory("work/qc/bismark/{unit}_lane{lane}_{part}"),
        log:
            "logs/bismark_align/{unit}_lane{lane}_{part}.log",
        benchmark:
            "logs/bismark_align/{unit}_lane{lane}_{part}.time.tsv"
        conda:
            "../envs/bismark.yaml"
        threads: aligner_threads(8)
        resources:
            mem_mb=aligner_mb,
            runtime=part_per_attempt(30, 0.17),
            disk_mb=part_per_attempt(100, 10),
        params:
            reads=trimmed_reads,
            kit=lambda w: bismark_options(sample_of(w).kit, trimmed_reads(w), project.extra("bismark")),
            threads=lambda w, threads: bismark_threads(sample_of(w).kit, threads, project.extra("bismark")),
            extra=literal(project.extra("bismark")),
            contents=lambda wildcards: tool_contents("bismark", "bismark", "bowtie2-align-s"),
        shell:
            r"""
            source {TOOL_JOB:q} {log:q}
            mkdir {output.reports} $scratch/genome
            has_reads {params.reads[0]} || {{ touch {output.bam}; exit 0; }}
            index=$(readlink {input.link})
            ln -s "$PWD/{input.genome[0]}" "${{index%/CT_conversion/*}}" $scratch/genome
            bismark {params.threads} {params.extra:q} --genome $scratch/genome --temp_dir $scratch --output_dir $scratch \
                {params.kit}
            samtools quickcheck $scratch/*.bam
            reads=$(($(gzip -dc {params.reads[0]} | wc -l) / 4))
            grep -qP "analysed in total:\t$reads$" $scratch/*_report.txt \
                || fail "Bismark did not analyse all $reads reads. Check for space in TMPDIR."
            mv $scratch/*_report.txt {output.reports}
            mv $scratch/*.bam {output.bam}
            """

    rule samtools_cat:
        input:
            RUN_MARK,
            parts=aligned_parts,
        output:
            bam=temp("work/merged/{unit}.bam"),
        log:
            "logs/samtools_cat/{unit}.log",
        conda:
            "../envs/bismark.yaml"
        resources:
            mem_mb=per_attempt(500),
            runtime=per_attempt(10, 0.001),
            disk_mb=per_attempt(100, 1),
        params:
            name=lambda wildcards: sample_of(wildcards).name,
        shell:
            r"""
            source {TOOL_JOB:q} {log:q}
            find {input.parts} -size +0 >$scratch/parts
            [ ! -s $scratch/parts ] || samtools cat --no-PG -b $scratch/parts -o {output.bam}
            [ -s {output.bam} ] && [ -n "$(samtools head -h 0 -n 1 {output.bam})" ] \
                || fail No read of sample {params.name:q} "aligns, or under 'scope: markers' none at a marker. Check the genome and the kit."
            """

    rule deduplicate_bismark:
        input:
            RUN_MARK,
            bam="work/merged/{unit}.bam",
        output:
            bam=temp("work/deduplicated/{unit}.bam"),
            reports=directory("work/qc/deduplication/{unit}"),
        log:
            "logs/deduplicate_bismark/{unit}.log",
        benchmark:
            "logs/deduplicate_bismark/{unit}.time.tsv"
        conda:
            "../envs/bismark.yaml"
        resources:
            # The position of every fragment is held in memory.
            mem_mb=per_attempt(2500, 0.8),
            runtime=per_attempt(10, 0.01),
            disk_mb=per_attempt(100, 2),
        params:
            layout=lambda wildcards: "--paired" if sample_of(wildcards).paired else "--single",
        shell:
            r"""
            source {TOOL_JOB:q} {log:q}
            deduplicate_bismark {params.layout} --output_dir $scratch {input.bam}
            samtools quickcheck $scratch/*.deduplicated.bam
            mkdir {output.reports} && mv $scratch/*.deduplication_report.txt {output.reports}
            mv $scratch/*.deduplicated.bam {output.bam}
            """

    rule samtools_sort:
        input:
            RUN_MARK,
            bam=lambda w: f"work/{'deduplicated' if sample_of(w).kit.deduplicate else 'merged'}/{w.unit}.bam",
            # Unlike the temporary files, these stay, and so show that the reads were aligned anew.
            reports=lambda w: [f"work/qc/bismark/{part}" for part in parts_of(sample_of(w), SURVIVORS)],
        output:
            bam="work/bam/{unit}.bam",
            bai="work/bam/{unit}.bam.bai",
        log:
            "logs/samtools_sort/{unit}.log",
        benchmark:
            "logs/samtools_sort/{unit}.time.tsv"
        conda:
            "../envs/bismark.yaml"
        threads: lambda wildcards, input: 4 if input_mb([input.bam]) > 100 else 1
        resources:
            mem_mb=per_attempt(2500),
            runtime=per_attempt(10, 0.005),
            disk_mb=per_attempt(100, 3),
        shell:
            r"""
            source {TOOL_JOB:q} {log:q}
            samtools sort -m 500M -@ $(({threads} - 1)) -T $scratch/sort -o {output.bam} {input.bam}
            samtools index {output.bam} {output.bai}
            """

    rule bismark_metrics:
        input:
            RUN_MARK,
            lanes=lane_metrics,
            parts=lambda w: [f"work/qc/bismark/{part}" for part in measured_parts(w)],
            restored=restored_metrics,
            duplicates=lambda w: [f"work/qc/deduplication/{w.unit}"] * sample_of(w).kit.deduplicate,
        output:
            metrics="work/bam/{unit}.json",
        log:
            "logs/bismark_metrics/{unit}.log",
        localrule: True
        conda:
            "../envs/python.yaml"
        params:
            name=lambda wildcards: sample_of(wildcards).name,
            version=VERSIONS["calls"],
        script:
            "../scripts/bismark_metrics.py"

else:

    rule minibwa_index:
        input:
            RUN_MARK,
            genome=indexed_genome,
        output:
            link="work/index/{name}",
        log:
            "logs/minibwa_index/{name}.log",
        benchmark:
            "logs/minibwa_index/{name}.time.tsv"
        priority: 10
        conda:
            "../envs/reads.yaml"
        threads: index_threads
        resources:
            mem_mb=index_mb,
            runtime=per_attempt(10, 0.2),
            disk_mb=per_attempt(100, 10),
        params:
            prebuilt=literal(config.get("index")),
            contents=setting_contents("index"),
        script:
            "../scripts/minibwa_index.py"

    rule minibwa_align:
        input:
            RUN_MARK,
            unpack(part_source),
            link=lambda wildcards: f"work/index/{index_name(wildcards)}",
        output:
            bam=temp("work/fast/{unit}_lane{lane}_{part}.bam"),
            metrics="work/fast/{unit}_lane{lane}_{part}.json",
        log:
            "logs/minibwa_align/{unit}_lane{lane}_{part}.log",
        benchmark:
            "logs/minibwa_align/{unit}_lane{lane}_{part}.time.tsv"
        conda:
            "../envs/reads.yaml"
        threads: aligner_threads(16)
        resources:
            mem_mb=aligner_mb,
            runtime=part_per_attempt(15, 0.03),
            disk_mb=part_per_attempt(100, 5),
        params:
            reads=part_reads,
            settings=kit_settings("clip_", "rrbs", "direction", "max_insert"),
            programs=lambda wildcards: None if USE_CONDA else package_versions(),
        script:
            "../scripts/minibwa_align.py"

    rule mark_duplicates:
        input:
            RUN_MARK,
            parts=aligned_parts,
            lanes=lane_metrics,
            part_metrics=lambda w: [f"work/fast/{part}.json" for part in measured_parts(w)],
            restored=restored_metrics,
        output:
            bam="work/bam/{unit}.bam",
            bai="work/bam/{unit}.bam.bai",
            metrics="work/bam/{unit}.json",
        log:
            "logs/mark_duplicates/{unit}.log",
        benchmark:
            "logs/mark_duplicates/{unit}.time.tsv"
        conda:
            "../envs/reads.yaml"
        threads: lambda wildcards, input: 4 if input_mb(input.parts) > 100 else 1
        resources:
            mem_mb=per_attempt(1000, 0.05),
            runtime=per_attempt(10, 0.005),
            disk_mb=per_attempt(100, 3),
        params:
            settings=kit_settings("deduplicate"),
        script:
            "../scripts/mark_duplicates.py"


rule restore_coordinates:
    input:
        RUN_MARK,
        bam=f"work/{PROTOCOL}/{{unit}}_lane{{lane}}_{{part}}.bam",
        genome=GENOME,
        regions="work/regions.bed",
        left_out="work/results/left_out_markers.tsv",
    output:
        bam=temp("work/restored/{unit}_lane{lane}_{part}.bam"),
        metrics="work/restored/{unit}_lane{lane}_{part}.json",
    log:
        "logs/restore_coordinates/{unit}_lane{lane}_{part}.log",
    conda:
        "../envs/python.yaml"
    resources:
        mem_mb=per_attempt(1000),
        runtime=per_attempt(10),
    params:
        name=lambda wildcards: sample_of(wildcards).name,
    script:
        "../scripts/restore_coordinates.py"
