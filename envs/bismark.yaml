channels:
  - conda-forge
  - bioconda
  - nodefaults
dependencies:
  - bismark =3.1.0
  - bowtie2 =2.5.5
  - samtools =1.24
