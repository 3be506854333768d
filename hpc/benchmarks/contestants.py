"""One tool, from an archive to equations. `peers.py` runs each in a process of its own.

usage: contestants.py NAME ARCHIVE WINDOWS GIGABYTES

Each function imports its tool and returns the work to be timed, which gives the relations found.
The peers get what someone who knew the answer would choose. They are only called: PySPIDER is GPL.
"""

import contextlib
import json
import os
import re
import resource
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import h5py
import numpy as np

WIDTH, DURATION, POWER = 32, 50, 8
# pysindy would need over 8.5 GB for 256 windows at once.
SINDY_BATCH = 128

Relations = list[dict[str, float]]
Work = Callable[[], Relations]


def turbhpc_matched(archive: str, windows: int) -> Work:
    """PySPIDER's library, with 1 and ez, and the same windows. 16 fit in time at each place."""
    library = {"library": "paper", "add": ["p*T", "p**2*T", "p*T**2", "dt(div(u))", "p*T*u"]}
    sizes = {"widths": [WIDTH], "durations": [DURATION], "powers": [POWER]}
    counts = {"windows": windows // 16, "max_rows": windows}
    return _turbhpc(archive, library | sizes | counts | {"componentwise": False})


def turbhpc_componentwise(archive: str, windows: int) -> Work:
    """pysindy's library and method, and the same windows."""
    sizes = {"widths": [WIDTH], "durations": [DURATION], "powers": [POWER]}
    counts = {"windows": windows // 16, "max_rows": windows}
    return _turbhpc(archive, {"library": "paper", "method": "miosr"} | sizes | counts)


def turbhpc_default(archive: str, windows: int) -> Work:
    return _turbhpc(archive, {})


def _turbhpc(archive: str, discovery: dict[str, Any]) -> Work:
    import turbhpc

    def analyse(data: Any, **options: Any) -> Relations:
        with tempfile.TemporaryDirectory() as run:
            result = turbhpc.analyze(data, only="discovery", output=run, **options)
        return [law.terms for law in result.relations if law.kind != "boundary"]

    # Modules and compiled kernels load on first use. This problem shares no term with the real one.
    x, t = np.sin(np.pi * (np.arange(32) + 0.5) / 64) ** 2, 0.01 * np.arange(24)
    decay = sum(np.outer(np.exp(-k * k * t / 10), np.cos(k * x + k)) for k in (1, 3, 5, 7))
    method = {"method": discovery.get("method", "spider"), "complexity": 2, "windows": 64}
    analyse({"q": decay}, coords={"x": x, "t": t}, discovery=method)
    return partial(analyse, archive, discovery=discovery)


def _read(archive: str) -> dict[str, np.ndarray]:
    with h5py.File(archive) as file:
        return {name: dataset[()] for name, dataset in file.items()}


def pyspider(archive: str, windows: int) -> Work:
    np.trapz = np.trapezoid  # noqa: NPY201  # It still uses the name that NumPy has dropped.
    from PySPIDER.commons import sparse_reg_bf as regression
    from PySPIDER.commons.identify_models import interleave_identify
    from PySPIDER.commons.library import Observable
    from PySPIDER.commons.z3base import FullRank
    from PySPIDER.continuous.library import generate_terms_to
    from PySPIDER.continuous.process_library_terms import SRDataset

    def work() -> Relations:
        data = _read(archive)
        fields = {
            "p": data["p"],
            "T": data["T"],
            "u": np.stack([data.pop("ux"), data.pop("uz")], -1),
        }
        # It has no unit vectors, so T*ez and p*ez are fields of their own.
        upward = {f"{name}z": fields[name][..., None] * [0.0, 1.0] for name in "pT"}
        scalar, vector = FullRank(rank=0), FullRank(rank=1)
        problem = SRDataset(
            world_size=data["p"].shape,
            data_dict=fields | upward,
            observables=[Observable(string=name, rank=int(name == "u")) for name in fields],
            dxs=[data[axis][1] - data[axis][0] for axis in "xzt"],
            irreps=(scalar, vector),
        )
        problem.make_libraries(max_complexity=3, max_rank=1)
        forces = generate_terms_to(1, [Observable(string=name, rank=1) for name in upward])
        problem.libs[vector].terms += [term for term in forces if term.rank == 1]
        np.random.seed(0)  # noqa: NPY002
        problem.make_domains(windows, [WIDTH, WIDTH, DURATION])
        problem.make_weights(m=POWER, qmax=0)
        problem.set_LT_scale(L=0.03, T=1)
        # Its serial way is the faster, but keeps 5 MB for every window.
        problem.make_library_matrices(parallel=windows > 1000, num_processors=1)
        options = [
            {
                "scaler": regression.Scaler(None, library.col_weights),
                "initializer": regression.Initializer("combinatorial", start_k=9999),
                "residual": regression.Residual("matrix_relative"),
                "model_iterator": regression.ModelIterator(len(library.terms), False),
                "threshold": regression.Threshold("jump", gamma=1.5),
            }
            for library in problem.libs.values()
        ]
        libraries = list(problem.libs.values())
        found = interleave_identify(libraries, options, threshold=1e-5)[0]
        return [
            {_spider_name(str(t)): float(c) for t, c in zip(e.terms, e.coeffs, strict=True)}
            for e in found
        ]

    return work


_SPIDER_NAMES = {
    "∂a u_a": "div(u)", "∂t T": "dt(T)", "∂a T · u_a": "u@grad(T)", "∂a² T": "lap(T)",
    "∂t u_a": "dt(u)", "u_b · ∂b u_a": "u@grad(u)", "∂a p": "grad(p)", "Tz_a": "T*ez",
    "∂b² u_a": "lap(u)", "∂t ∂a p": "dt(grad(p))",
}  # fmt: skip


def _spider_name(term: str) -> str:
    term = term.replace("\N{GREEK SMALL LETTER ALPHA}", "a").replace(
        "\N{GREEK SMALL LETTER BETA}", "b"
    )
    return _SPIDER_NAMES.get(term, term)


def pysindy(archive: str, windows: int) -> Work:
    import pysindy as ps

    names = {"p": "p", "T": "T", "ux": "ex@u", "uz": "ez@u"}

    def work() -> Relations:
        data = _read(archive)
        np.random.seed(0)  # noqa: NPY002
        steps = np.array([data[axis][1] - data[axis][0] for axis in "xzt"])
        grid = np.stack(np.meshgrid(*map(data.get, "xzt"), indexing="ij"), -1)
        fields, batches = np.stack([data.pop(name) for name in names], -1), []
        for _ in range(windows // SINDY_BATCH):
            library = ps.WeakPDELibrary(
                ps.PolynomialLibrary(1, include_bias=False),
                derivative_order=2,
                spatiotemporal_grid=grid,
                K=SINDY_BATCH,
                H_xt=steps * [WIDTH, WIDTH, DURATION] / 2,
                p=POWER,
                diff_kwargs={"is_uniform": True, "order": 6},
            )
            batches.append(
                (library.fit_transform([fields])[0], library.convert_u_dot_integral(fields))
            )
        columns, rates = (
            np.vstack([*map(np.asarray, part)]) for part in zip(*batches, strict=True)
        )
        labels = library.get_feature_names(list(names))
        relations = []
        for name, count in {"T": 4, "ux": 5, "uz": 6}.items():
            # Terms that div(u) = 0 makes redundant go, which also fits Gurobi's free licence.
            spare = "ux_(1|11|12)$" if name == "uz" else "uz_(2|12|22)$"
            kept = [at for at, label in enumerate(labels) if not re.search(spare, label)]
            rate = rates[:, list(names).index(name)]
            scale = 1e3 / np.linalg.norm(rate)
            fit = ps.MIOSR(target_sparsity=count, alpha=0, normalize_columns=True, unbias=True)
            found = fit.fit(columns[:, kept], scale * rate).coef_[0] / scale
            terms = {
                _sindy_name(labels[at], names): -c for at, c in zip(kept, found, strict=True) if c
            }
            relations.append({f"dt({names[name]})": 1.0, **terms})
        return relations

    return work


def _sindy_name(label: str, names: dict[str, str]) -> str:
    """uxT_1 is (ex@u)*dx(T)."""
    field = "|".join(names)
    factor, base, along = re.fullmatch(f"({field})??({field})_?([12]*)", label).groups()
    text = names[base]
    for axis in along:
        text = f"d{'xz'[int(axis) - 1]}({text})"
    if not factor:
        return text
    return f"({names[factor]})*{text}" if "@" in names[factor] else f"{factor}*{text}"


def _cpu() -> float:
    return sum(os.times()[:4])


if __name__ == "__main__":
    name, archive, windows, gigabytes = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_DATA, (int(float(gigabytes) * 1e9),) * 2)
    with contextlib.redirect_stdout(sys.stderr):
        work = globals()[name](archive, int(windows))
        started = _cpu()
        relations = work()
    print(json.dumps({"cpu": _cpu() - started, "relations": relations}))
