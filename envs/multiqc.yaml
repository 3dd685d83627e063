channels:
  - conda-forge
  - bioconda
dependencies:
  - multiqc =1.35
  - python =3.12
