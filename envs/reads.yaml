channels:
  - conda-forge
  - nodefaults
dependencies:
  - python =3.12
  - pip
  - pip:
      - cutadapt==5.2
      - filelock==4.7.0
      - isal==1.9.1
      - llvmlite==0.50.0
      - minibwa==0.1.7
      - numba==0.68.1
      - numpy==2.4.6
      - pandas==3.1.2
      - platformdirs==4.16.0
      - pyarrow==27.0.0
      - pysam==0.24.1
      - xopen==2.1.0
