"""Study files as people save them."""

from pathlib import Path

import pytest

from turbhpc.errors import InputError
from turbhpc.study import load_study

CLEAN = 'output = "my run"\n[case]\nrayleigh = 1e8\n[discovery]\nmax_rows = 1000\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("1000", "1e3").replace("1e8", "100_000_000").encode(),
        CLEAN.replace("1e8", '"1e8"').rstrip().encode(),
    ],
    ids=["crlf", "bom", "numbers", "quoted"],
)
def test_other_spellings_give_the_clean_study(content):
    Path("my study.toml").write_bytes(content)
    study = load_study("my study.toml")
    assert (study.output, study.case.rayleigh, study.discovery.max_rows) == ("my run", 1e8, 1000)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "as UTF-8 text"),
        (b"\r\n", "is empty"),
        (CLEAN.replace("1e8", "1d8").encode(), "line 3.*'rayleigh = 1d8'"),
        (CLEAN.replace("= 1e8", "=\xa01e8").encode(), r"'rayleigh =\\xa01e8'"),
        (rb'output = "D:\temp\run"', "output.*single quotes"),
        (b'output = ""', "output.*not a path"),
        (CLEAN.replace("1000", "1000.5").encode(), "discovery.max_rows = 1000.5"),
    ],
)
def test_a_file_that_cannot_be_meant_names_the_cause(content, cause):
    Path("study.toml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_study("study.toml")


def test_a_home_folder_is_expanded(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    Path("study.toml").write_text('output = "~/run"\ncase.start_from = "~/coarse"')
    study = load_study("study.toml")
    assert (study.output, study.case.start_from) == ("/home/someone/run", "/home/someone/coarse")
