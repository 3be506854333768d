"""Fields with known spectra, and the diagnostics run over them in memory."""

import functools
import io
import json

import h5py
import numpy as np
from blocks import ArrayBlock

from turbhpc.grid.axes import ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Component, Domain, Field
from turbhpc.grid.frames import Frame, Stamp
from turbhpc.study import Study

T, UX, UZ = Component("T"), Component("u", (0,)), Component("u", (1,))
SCALAR = (Field("T"),)


def layer(nx=96, nz=48, fields=SCALAR):
    return Domain((FourierAxis("x", nx, 0, 4), ChebyshevAxis("z", nz, 0, 1)), fields)


def box(*shape):
    axes = (FourierAxis(name, size, 0, 2 * np.pi) for name, size in zip("xyz", shape, strict=False))
    return Domain(tuple(axes), SCALAR)


def mesh(domain):
    return np.meshgrid(*(axis.points for axis in domain.axes), indexing="ij")


def waves(size, energy, seed=0):
    """A periodic line whose mode k has the mean square energy(k), with random phases."""
    k = np.arange(1, (size + 1) // 2)
    phases = np.exp(2j * np.pi * np.random.default_rng(seed).random(len(k)))
    return np.fft.irfft(np.r_[0, np.sqrt(energy(k) / 2) * phases], size, norm="forward")


def run(kind, domain, frames, times=None, step=None, pieces=((None, None),), **found):
    """The summary, and the saved group, for frames that each map components to arrays."""
    study = Study()
    analysis = kind(domain, study)
    for number, arrays in enumerate(frames):
        stamp = Stamp(number, float(number if times is None else times[number]), 0, step)
        blocks = [ArrayBlock(domain, arrays, *piece) for piece in pieces]
        shares = [analysis.reduce(Frame(stamp, block)) for block in blocks]
        analysis.collect(stamp, functools.reduce(analysis.merge, shares))
    group = h5py.File(io.BytesIO(), "w")
    analysis.save(group)
    summary = {"relations": [], "artefacts": [], **found}
    kind.summarise(group, domain, study, summary)
    return json.loads(json.dumps(summary, allow_nan=False)), group


def datasets(group):
    names = []
    group.visit(names.append)
    return {name: group[name][()] for name in names if isinstance(group[name], h5py.Dataset)}
