channels:
  - conda-forge
  - bioconda
  - nodefaults
dependencies:
  - methyldackel =0.6.1
