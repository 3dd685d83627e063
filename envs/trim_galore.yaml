channels:
  - conda-forge
  - bioconda
dependencies:
  - trim-galore =2.3.0
  - python =3.12
  - pip
  - pip:
      - filelock==4.7.0
      - platformdirs==4.16.0
