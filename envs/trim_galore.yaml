channels:
  - conda-forge
  - bioconda
  - nodefaults
dependencies:
  - trim-galore =2.3.0
