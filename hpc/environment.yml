# The one environment for running, testing and developing turbhpc. hpc/run installs it in .env/.
name: turbhpc
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - dedalus >=3.0.4
  - mpich
  - mpi4py
  # With MKL in the environment, Dedalus stops with "FFTW could not create plans".
  - libblas * *openblas
  - adios2 * mpi_mpich*
  - gfortran
  - numpy
  - scipy
  - numba
  - h5py
  - netcdf4
  - xarray
  - pydantic >=2.7
  - threadpoolctl
  - pysindy >=2.1
  - pytorch * cpu_generic*
  - scikit-learn
  - safetensors
  - matplotlib-base
  - markupsafe
  - pytest
  - pytest-timeout
  - hypothesis
  - ruff
  - mypy
  - pip
  - hatchling
  - editables
  - pip:
      - gurobipy
      - import-linter
