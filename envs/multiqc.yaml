channels:
  - conda-forge
  - bioconda
dependencies:
  - multiqc =1.35
  - python =3.12
  - pip
  - pip:
      - filelock==4.7.0
      - platformdirs==4.16.0
