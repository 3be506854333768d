"""Progress on a real pseudo-terminal, alone and under mpiexec."""

import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

SCRIPT = """
import itertools
from turbhpc.errors import warn
from turbhpc.parallel import Ranks
from turbhpc.progress import Progress

ranks = Ranks.world()
progress = Progress(ranks, 10, clock=itertools.count(0, 3).__next__)
progress.say("begun")
for done in range(1, 9):
    progress.update(done, "t = 123456.789 " * 3)
    if done == 4 and ranks.leads:
        warn("a warning")
"""


def on_a_terminal(launcher, term="xterm", **streams):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 70))
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PMI")}
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs} | streams
    command = [*launcher, sys.executable, "-c", SCRIPT]
    subprocess.run(command, env=environment | {"TERM": term}, check=True, timeout=60, **streams)
    os.close(theirs)
    written = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while part := terminal.read(4096):
            written += part
    return written.decode()


def screen(written):
    """What a terminal shows at the end."""
    lines, row, column = [""], 0, 0
    for token in re.findall(r"\x1b\[[AJ]|[\r\n]|[^\x1b\r\n]+", written):
        if token == "\r":
            column = 0
        elif token in ("\n", "\x1b[A"):
            row += 1 if token == "\n" else -1
            lines += [""] * (row == len(lines))
        elif token == "\x1b[J":
            lines = [*lines[:row], lines[row][:column]]
        else:
            lines[row] = lines[row][:column] + token + lines[row][column + len(token) :]
            column += len(token)
    return lines


@pytest.mark.parametrize("launcher", [[], ["mpiexec", "-n", "2"]])
def test_a_terminal_gets_one_bar_that_fits_and_leaves_only_the_messages(launcher):
    written = on_a_terminal(launcher)
    bars = re.findall(r"\[[#-]+\][^\x1b]*", written)
    assert len(bars) == 8
    assert bars[4] == "[#####-----]  50%  about 15 s left     t = 123456.789 t = 123456.789"
    assert screen(written) == ["begun", "turbhpc: warning: a warning", ""]


def test_a_launch_from_a_terminal_into_a_log_gets_plain_lines():
    with open("log", "w+") as log:
        assert on_a_terminal(["mpiexec", "-n", "2"], stderr=log) == ""
        log.seek(0)
        lines = log.read().splitlines()
    assert [line[:4] for line in lines] == ["begu", " 20%", " 40%", "turb", " 60%", " 80%"]
    assert lines[-1].endswith("about 6 s left")


def test_a_dumb_terminal_gets_plain_lines():
    written = on_a_terminal([], term="dumb")
    assert "\x1b" not in written
    assert written.count("s left") == 4
