import pytest

from turbhpc.cli import main


@pytest.fixture
def closure(capsys):
    def command(words, expect=0):
        code = main(["closure", *words.split()])
        printed = "".join(capsys.readouterr())
        assert code == expect, printed
        return printed

    return command
