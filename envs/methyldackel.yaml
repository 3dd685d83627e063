channels:
  - conda-forge
  - bioconda
dependencies:
  - methyldackel =0.6.1
  - python =3.12
