"""An ADIOS2 writer that is not ours, with the faults that real ones have.

As a script it writes a stream: python adios_writers.py NAME '{"steps": 12, "ending": "die"}'
"""

import json
import os
import signal
import sys
import time

import numpy as np

from turbhpc.sources.adios_library import load

X, Z = 2 * np.pi * np.arange(24) / 24, np.linspace(0, 1, 20) ** 1.2
INSITU = [sys.executable, "-m", "turbhpc.insitu"]


def field(t):
    """Stored as (z, x)."""
    return 3 + np.cos(X - t) * np.exp(Z)[:, None]


def write(name, engine="BP5", steps=5, fault=None, at=3, ending="close", skip=()):
    adios2 = load()
    adios, sync = adios2.ADIOS(), adios2.Mode.Sync
    io = adios.DeclareIO("writer")
    io.SetEngine(engine)
    if engine == "SST":
        io.SetParameters({"DataTransport": "WAN", "NetworkInterface": "lo"})
    out = io.Open(name, adios2.Mode.Write)

    def put(key, values, rows=None):
        values = np.asarray(values)
        shape, start = list(values.shape), [0] * values.ndim
        variable = io.InquireVariable(key) or io.DefineVariable(key, values, shape, start, shape)
        if rows:
            variable.SetSelection([[rows.start, 0], [len(rows), shape[1]]])
            values = values[rows.start : rows.stop]
        out.Put(variable, np.ascontiguousarray(values), sync)

    for step in (step for step in range(steps) if step not in skip):
        now = fault if step == at else None
        out.BeginStep()
        put("time", 0.25 * step)
        if fault == "dropped":
            put("turbhpc_frame", step + (step >= at) - sum(s < step for s in skip))
        if step == 0 or fault == "moving":
            put("x", X)
            put("z", Z * (1.1 if now == "moving" else 1))
        values = field(0.25 * step)
        put("a", values)
        if now == "nan":
            values[4, 5] = np.nan
        if now != "absent":
            put("b", values, range(9))
            if now != "rank":
                put("b", values, range(9, 19 if now == "short" else 20))
        out.EndStep()
    if ending == "close":
        return out.Close()
    if ending == "freeze":
        os.kill(os.getpid(), signal.SIGSTOP)
    # A killed writer goes once the reader has had all its steps, which the test signals.
    while ending == "hang" or (ending == "await" and not os.path.exists("go")):  # noqa: PTH110
        time.sleep(0.05)
    os._exit(9)


def command(name, **options):
    return [sys.executable, __file__, name, json.dumps(options)]


if __name__ == "__main__":
    write(sys.argv[1], **json.loads(sys.argv[2]))
