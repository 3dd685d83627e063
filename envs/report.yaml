channels:
  - conda-forge
dependencies:
  - python =3.12
  - pip
  - pip:
      - filelock==4.7.0
      - isal==1.9.1
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - numpy==2.4.6
      - pandas==3.1.2
      - platformdirs==4.16.0
      - pyarrow==27.0.0
      - python-calamine==0.12.0
      - scipy==1.17.1
      - statsmodels==0.15.0
      - threadpoolctl==3.8.0
      - xopen==2.1.0
