# README.md, beside this file, explains every key and column. Paths start from the project's folder.
samples: config/samples.tsv

# A finished atlas: a file, or celfie, moss, uxm-u25 or uxm-u250 to download one.
atlas: celfie
# Or remove that line, and build an atlas from reference methylomes:
# references: config/references.tsv
# With `references` and no `samples`, only the atlas is built.
# exclude_types: [placenta]

# hg38 or hg19 to download it, or a FASTA file, plain or gzipped.
genome: hg38
build: hg38
# For call files on another build. Between hg19 and hg38 the chain is downloaded unless you name one.
# chains: {hg19: hg19ToHg38.over.chain.gz}

# fast: cutadapt, minibwa and cytosift's own caller, which are all installed already.
# bismark: FastQC, Trim Galore, Bismark and MethylDackel; run with --use-conda unless they are on PATH.
protocol: fast
# markers aligns only the reads that can touch a marker, and runs on a laptop. A new atlas means reading the FASTQ again.
# genome aligns every read, and needs an index of the whole genome.
scope: markers
# standard, celfie, swift, em-seq, pbat, single-cell, zymo-pico, truseq, rrbs or taps.
kit: standard
# Further options for the tools of protocol: bismark. `cytosift run -n -p` shows the commands.
# extra: {fastqc: "", trim_galore: "", bismark: "--score_min L,0,-0.4", methyldackel: ""}

# For an atlas that is built from references.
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
