channels:
  - conda-forge
  - bioconda
dependencies:
  - methyldackel =0.6.1
  - python =3.12
  - pip
  - pip:
      - filelock==4.7.0
      - platformdirs==4.16.0
