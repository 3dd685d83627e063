# README.md, beside this file, explains every key and column. Paths start from the project's folder.
samples: config/samples.tsv

# Build an atlas from reference methylomes,
references: config/references.tsv
# or remove that line and take a finished one: a file, or celfie, moss, uxm-u25 or uxm-u250.
# atlas: celfie

# A FASTA file, plain or gzipped, or hg38 or hg19 to download it.
genome: genome.fa
build: hg38
# For call files on another build. Between hg19 and hg38 the chain is downloaded unless you name one.
# chains: {hg19: hg19ToHg38.over.chain.gz}

# bismark: FastQC, Trim Galore, Bismark and MethylDackel; run with --use-conda unless they are on PATH.
# fast: cutadapt, minibwa and cytosift's own caller, which are all installed already.
protocol: bismark
# markers aligns only the reads that can touch a marker: far faster, but a new atlas means reading the FASTQ again.
scope: genome
# standard, celfie, swift, em-seq, pbat, single-cell, zymo-pico, truseq, rrbs or taps.
kit: standard
# Further options for the tools of protocol: bismark. `cytosift run -n -p` shows the commands.
# extra: {fastqc: "", trim_galore: "", bismark: "--score_min L,0,-0.4", methyldackel: ""}

markers:
  method: tim
  per_type: 100
  window: 250
  min_depth: 15
  max_missing: 0

# The first is the headline. Also: emeth, nnls, ls, projection, rls, svr, qp, uxm, fragment.
methods: [adaptive, celfie]
unknowns: auto
seed: 0

# cell_groups:
#   lymphoid: [b_cell, t_cell]
# statistics:
#   baseline: control
#   covariates: [age]
