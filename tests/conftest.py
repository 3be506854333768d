import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
# Waiting ranks sleep, so that more ranks than cores still make progress.
os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("TURBHPC_TEST_DATA")
    if not folder:
        pytest.skip("TURBHPC_TEST_DATA is not set")
    return Path(folder)
