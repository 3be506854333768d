"""python forked.py MODULE N...: run MODULE.main() on N MPI ranks, more than would otherwise fit.

A rank's memory is mostly imported and compiled code. So this process calls MODULE.prepare() and
then forks the ranks, which share those pages. What mpiexec starts is a stub for each rank, which
hands over its environment and its connection to the launcher.
"""

import ctypes
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import traceback

import mpi4py

mpi4py.rc.initialize = False
from mpi4py import MPI  # noqa: E402

PR_SET_PDEATHSIG = 1
ADDRESS = "ranks.socket"
STUB = f"""
import json, os, socket, sys
link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
link.connect({ADDRESS!r})
launcher = [int(os.environ["PMI_FD"])] if "PMI_FD" in os.environ else []
socket.send_fds(link, [json.dumps(dict(os.environ)).encode()], launcher)
sys.exit([link.recv(2), link.recv(2)] != [b"ok", b""])
"""


def be_a_rank(link, work):
    try:
        # Ranks that outlived this launcher would wait for each other, and spin, for ever.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        os.nice(19)
        environment, launcher, *_ = socket.recv_fds(link, 1 << 20, 1)
        os.environ.update(json.loads(environment))
        if launcher:
            os.environ["PMI_FD"] = str(launcher[0])
        MPI.Init()
        work()
        MPI.Finalize()
        link.send(b"ok")
        ctypes.CDLL(None).exit(0)  # MPICH takes leave of its launcher in a C exit handler.
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def launch(server, count, work):
    job = subprocess.Popen(["mpiexec", "-n", str(count), sys.executable, "-S", "-c", STUB])
    children = []
    try:
        for _ in range(count):
            with server.accept()[0] as link:
                children.append(os.fork() or be_a_rank(link, work))
        if job.wait():
            sys.exit(f"FAILED on {count} ranks")
    finally:
        job.terminate()
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


module = importlib.import_module(sys.argv[1])
module.prepare()
gc.freeze()
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
    server.bind(ADDRESS)
    server.listen(1024)
    server.settimeout(300)
    for count in sys.argv[2:]:
        launch(server, int(count), module.main)
