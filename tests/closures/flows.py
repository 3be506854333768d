"""Samples and runs for the tests of closures."""

import numpy as np
from blocks import ArrayBlock

import turbhpc
from turbhpc.closures.analysis import SubgridAnalysis
from turbhpc.grid.domain import Domain, Field
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.study import load_study
from turbhpc.subgrid.moments import stress_pairs
from turbhpc.subgrid.roles import Roles
from turbhpc.subgrid.samples import Samples


def sample(axes, values, kind="block", **options):
    """Samples of a velocity and a scalar T, given as one array of d + 1 components."""
    domain = Domain(tuple(axes), (Field("u", 1), Field("T")))
    study = load_study(options={"subgrid": {"filters": kind, "samples": 2000, **options}})
    block = ArrayBlock(domain, dict(zip(domain.components, values, strict=True)))
    shares = SubgridAnalysis(domain, study).reduce(Frame(Stamp(0, 0), block))
    [((filter, favre), [rows])] = shares.tables.items()
    return Samples(rows, filter, favre, Roles("u", None, ("T",)), domain)


def mesh(axes):
    return np.array(np.meshgrid(*(axis.points for axis in axes), indexing="ij"))


def unpacked(stress, dimension):
    tensor = np.empty((len(stress), dimension, dimension))
    for column, (i, j) in enumerate(stress_pairs(dimension)):
        tensor[:, i, j] = tensor[:, j, i] = stress[:, column]
    return tensor


def turbulence(frames=4, shape=(24, 24), seed=0):
    """Random fields with a steep spectrum, shaped (frames, ...), and a stratified density."""
    rng, names = np.random.default_rng(seed), ["ux", "uy", "uz"][: len(shape)]
    k = np.sqrt(sum(k**2 for k in np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")))
    axes = tuple(range(1, len(shape) + 1))
    arrays = {}
    for name in [*names, "T"]:
        spectrum = np.fft.fftn(rng.normal(size=(frames, *shape)), axes=axes) / (1 + (k / 0.06) ** 4)
        arrays[name] = np.fft.ifftn(spectrum, axes=axes).real
    return arrays | {
        "rho": np.exp(arrays["T"] - 2 * np.cos(2 * np.pi * np.arange(shape[-1]) / shape[-1]))
    }


def analyse(arrays, output="run", length=1.0, **options):
    """A run of block samples, from arrays that are periodic along every axis."""
    axes = "xyz"[: arrays["ux"].ndim - 1]
    fields = {"u": [f"u{axis}" for axis in axes]} | {n: n for n in arrays if not n.startswith("u")}
    return turbhpc.analyze(
        arrays,
        axes=["t", *axes],
        fields=fields,
        periodic=list(axes),
        extent=dict.fromkeys(axes, (0, length)),
        dt=1,
        only="subgrid",
        output=output,
        **{"subgrid.filters": "block", "subgrid.favre": False, "subgrid.samples": 800} | options,
    )
