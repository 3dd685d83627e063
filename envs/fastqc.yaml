channels:
  - conda-forge
  - bioconda
dependencies:
  - fastqc =0.12.1
  - python =3.12
  - pip
  - pip:
      - filelock==4.7.0
      - platformdirs==4.16.0
