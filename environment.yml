# Create it from the repository's root: micromamba create -f environment.yml
# Libraries come through pip, at the versions that requirements.lock pins: torch, pandas,
# scikit-learn, xgboost, matplotlib, seaborn, jupyter, papermill, nbval and pytest.
name: harmonize
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - make
  - pip
  - pip:
      - --constraint requirements.lock
      - --editable .[dev]
