# The demo: demo-data/ is simulated on first use. For your own cohort, start from `cytosift init`.
samples: config/samples.tsv
references: config/references.tsv
genome: demo-data/genome.fa.gz
build: demo2
chains:
  demo1: demo-data/demo1-to-demo2.chain
protocol: fast
kit: standard
methods: [adaptive, celfie]
unknowns: 0 # every simulated cell type is in the reference
seed: 0
