"""The kernels' cache, and the memory that frames reuse."""

import importlib.util
import sys

import numpy as np
import pytest

from turbhpc.compiled import cache, memory

SOURCE = """
from turbhpc.compiled.cache import cached
from turbhpc.helper import AMOUNT

@cached()
def add(value):
    return value + AMOUNT
"""


@pytest.fixture
def start_rank(tmp_path, monkeypatch):
    """Each call imports a kernel afresh, as a new process would."""

    def load(name, text):
        path = tmp_path / f"{name}.py"
        path.write_text(text)
        spec = importlib.util.spec_from_file_location(name, path)
        monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
        exec(text, vars(module))
        return module

    def start(*folders, amount=1):
        monkeypatch.setattr(cache, "folders", lambda: [tmp_path / name for name in folders])
        cache._source_digest.cache_clear()
        load("turbhpc.helper", f"AMOUNT = {amount}")
        return load("kernel", SOURCE).add

    return start


def compiled_anew(kernel):
    return bool(kernel.stats.cache_misses)


def test_ranks_that_compile_at_once_keep_each_others_code(start_rank, tmp_path):
    first, second = start_rank("cache"), start_rank("cache")
    assert (first(1), second(0.5)) == (2, 1.5)
    later = start_rank("cache")
    assert (later(0.25), later(3)) == (1.25, 4)
    assert not compiled_anew(later)
    assert len(list((tmp_path / "cache").iterdir())) == 2


def test_a_change_in_a_helper_or_a_damaged_file_only_costs_a_compilation(start_rank, tmp_path):
    assert start_rank("cache")(1) == 2
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert start_rank("cache")(1) == 2
    assert start_rank("cache", amount=5)(1) == 6


def test_an_install_that_cannot_be_written_still_works(start_rank, tmp_path):
    (tmp_path / "file").touch()  # No folder can be made below a file, even by root.
    assert start_rank("file/install", "file/home")(1) == 2
    assert start_rank("file/install", "home")(1) == 2
    filled_in_advance = start_rank("file/install", "empty", "home")
    assert filled_in_advance(1) == 2
    assert not compiled_anew(filled_in_advance)


def test_memory_is_reused_only_when_its_last_view_is_gone():
    array = memory.reusable(7, 11)
    address, view = array.ctypes.data, array.T[1:].reshape(-1, 7)[::2]
    del array
    other = memory.reusable(11, 7)
    assert not np.shares_memory(other, view)
    del view
    assert memory.reusable(77).ctypes.data == address
    assert address % 64 == 0
