channels:
  - conda-forge
  - bioconda
  - nodefaults
dependencies:
  - multiqc =1.35
