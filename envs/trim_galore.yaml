channels:
  - conda-forge
  - bioconda
dependencies:
  - trim-galore =2.3.0
  - python =3.12
