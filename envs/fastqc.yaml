channels:
  - conda-forge
  - bioconda
dependencies:
  - fastqc =0.12.1
  - python =3.12
