channels:
  - conda-forge
  - bioconda
  - nodefaults
dependencies:
  - fastqc =0.12.1
