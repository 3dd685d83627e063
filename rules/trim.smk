# Trimming under the bismark protocol. The fast protocol trims on the way into its aligner.

from workflow_lib.fastq.adapters import SMALL_RNA
from workflow_lib.fastq.parts import read_metrics

TRIM_GALORE_EXTRA = project.extra("trim_galore")
ADAPTER_OPTIONS = "-a --adapter --illumina --stranded_illumina --nextera --small_rna --bgiseq"


def trim_galore_options(kit, paired, extra):
    clips = {"--clip_R1": kit.clip_5p_r1, "--three_prime_clip_R1": kit.clip_3p_r1}
    if paired:
        clips |= {"--clip_R2": kit.clip_5p_r2, "--three_prime_clip_R2": kit.clip_3p_r2}
    flags = {"--paired": paired, "--rrbs": kit.rrbs, "--non_directional": kit.rrbs and kit.direction != "directional"}
    options = [[flag] for flag, wanted in flags.items() if wanted] + [[o, str(n)] for o, n in clips.items() if n]
    return [word for option in options for word in unless_given(extra, option[0], option)]


def trim_galore_adapter(lane, paired, extra):
    if lane["commonest_adapter"] == SMALL_RNA:
        return unless_given(extra, ADAPTER_OPTIONS, ["--small_rna"])
    first, second = ADAPTERS[lane["commonest_adapter"]]
    mate = unless_given(extra, "-a2 --a2 --adapter2", ["--adapter2", second] * paired)
    return unless_given(extra, ADAPTER_OPTIONS, ["--adapter", first, *mate])


def trim_galore_poly_g(lane, extra):
    return unless_given(extra, "--poly_g --no_poly_g", ["--poly_g" if lane["poly_g"] else "--no_poly_g"])


# Adapter and poly-G trimming are decided once for a lane, so that all its chunks are trimmed alike.
# Version 0.6 knows no poly-G trimming, and runs up to three processes for each of its --cores.
rule trim_galore:
    input:
        RUN_MARK,
        unpack(part_source),
    output:
        reads=temp(directory("work/trimmed/{unit}_lane{lane}_{part}")),
        reports=directory("work/qc/trim_galore/{unit}_lane{lane}_{part}"),
    log:
        "logs/trim_galore/{unit}_lane{lane}_{part}.log",
    benchmark:
        "logs/trim_galore/{unit}_lane{lane}_{part}.time.tsv"
    conda:
        "../envs/trim_galore.yaml"
    threads: lambda wildcards, input: 6 if input_mb(part_reads(wildcards)) > 100 else 1
    resources:
        mem_mb=per_attempt(1000),
        runtime=part_per_attempt(10, 0.03),
        disk_mb=part_per_attempt(100, 3),
    params:
        reads=part_reads,
        kit=lambda w: trim_galore_options(sample_of(w).kit, sample_of(w).paired, TRIM_GALORE_EXTRA),
        adapter=lambda w, input: trim_galore_adapter(read_metrics(input.lane), sample_of(w).paired, TRIM_GALORE_EXTRA),
        poly_g=lambda w, input: trim_galore_poly_g(read_metrics(input.lane), TRIM_GALORE_EXTRA),
        cores=lambda wildcards, threads: max(threads // 3, 1),
        extra=literal(TRIM_GALORE_EXTRA),
        contents=lambda wildcards: tool_contents("trim_galore", "trim_galore"),
    shell:
        r"""
        source {TOOL_JOB:q} {log:q}
        mkdir {output.reads} {output.reports}
        has_reads {params.reads[0]} || exit 0
        [[ $(trim_galore --help) == *--poly_g* ]] && poly_g='{params.poly_g}' || poly_g=
        trim_galore {params.kit} {params.adapter} $poly_g {params.extra:q} \
            --cores {params.cores} --basename {wildcards.unit}_lane{wildcards.lane}_{wildcards.part} \
            --output_dir $scratch {params.reads}
        mv $scratch/*.fq.gz {output.reads}
        mv $scratch/*_trimming_report.* {output.reports}
        """
