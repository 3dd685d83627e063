channels:
  - conda-forge
  - bioconda
dependencies:
  - bismark =3.1.0
  - bowtie2 =2.5.5
  - samtools =1.24
  - python =3.12
  - pip
  - pip:
      - filelock==4.7.0
      - isal==1.9.1
      - numpy==2.4.6
      - platformdirs==4.16.0
      - xopen==2.1.0
