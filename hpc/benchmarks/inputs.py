"""The benchmarks' data. Each file is made on first use and kept in the working directory."""

import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType

import h5py
import numpy as np

from turbhpc.grid.axes import ChebyshevAxis, FourierAxis

FIELDS = ("p", "T", "ux", "uz")
SIMULATION, DIFFUSIVITY = "2d-1e8", 1e-4
FRAMES, INTERVAL = 260, 0.01
X, Z = FourierAxis("x", 256, 0, 4), ChebyshevAxis("z", 96, 0, 1)


def kept(write: Callable[..., None]) -> Callable[..., Path]:
    """Turns `write(file, *sizes)` into `path = write(*sizes)`."""

    @functools.wraps(write)
    def path_of(*sizes: int) -> Path:
        path = Path(f"{'-'.join(map(str, [write.__name__, *sizes]))}.h5")
        if not path.exists():
            with h5py.File(path.with_suffix(".part"), "w") as file:
                write(file, *sizes)
            path.with_suffix(".part").rename(path)
        return path

    return path_of


def _validation(module: str) -> ModuleType:
    sys.path.append(str(Path(__file__).parents[1] / "validation"))
    return importlib.import_module(module)


def developed_flow() -> str:
    """Convection at R = 1e8. Spinning it up takes about 3 minutes."""
    return _validation("simulations").developed_state(SIMULATION, Path.cwd())


def true_laws(componentwise: bool) -> list[dict[str, float]]:
    """Its evolution equations, each with its rate first."""
    return _validation("trials").true_laws(DIFFUSIVITY, componentwise=componentwise)[1:]


def _simulated() -> dict[str, np.ndarray]:
    return _validation("simulations").frames(SIMULATION, FRAMES, INTERVAL, 3, Path.cwd())


def _write(file: h5py.File, name: str, count: int, frames: Iterable[np.ndarray]) -> None:
    for at, frame in enumerate(frames):
        file.require_dataset(name, (count, *frame.shape), frame.dtype)[at] = frame


def _replayed(count: int) -> np.ndarray:
    """Times for frames that start again from the first, after a gap that no window spans."""
    return INTERVAL * (np.arange(count) + np.arange(count) // FRAMES * 10)


@kept
def convection(file: h5py.File, copies: int, count: int) -> None:
    """`count` frames of that many copies side by side, which obey the same equations."""
    flow = _simulated()
    x = FourierAxis("x", copies * X.size, 0, copies * X.length)
    file.update(x=x.points, z=Z.points, t=_replayed(count))
    file.attrs["axes"] = "t,x,z"
    for name in FIELDS:
        frames = (np.tile(flow[name][at % FRAMES], (copies, 1)) for at in range(count))
        _write(file, name, count, frames)


@kept
def for_peers(file: h5py.File, copies: int) -> None:
    """The same as the peers need it: on evenly spaced heights, and ordered x, z, t."""
    flow, heights = _simulated(), np.linspace(0, 1, Z.size)
    x = FourierAxis("x", copies * X.size, 0, copies * X.length)
    file.update(x=x.points, z=heights, t=flow["t"])
    for name in FIELDS:
        even = (flow[name] @ Z.interpolation(heights).T).transpose(1, 2, 0)
        file[name] = np.tile(even, (copies, 1, 1))


@kept
def paper_grid(file: h5py.File, count: int) -> None:
    """The flow's own interpolant on 1024x384 points."""
    flow, x, z = _simulated(), FourierAxis("x", 1024, 0, 4), ChebyshevAxis("z", 384, 0, 1)
    along, up = X.interpolation(x.points), Z.interpolation(z.points)
    file.update(x=x.points, z=z.points, t=_replayed(count))
    file.attrs["axes"] = "t,x,z"
    for name in FIELDS:
        _write(file, name, count, (along @ flow[name][at % FRAMES] @ up.T for at in range(count)))


@kept
def cube(file: h5py.File, size: int) -> None:
    """A smooth velocity and density in float32."""
    x = np.linspace(0, 2 * np.pi, size, endpoint=False)
    file.update(x=x, y=x, z=x)
    file.attrs["axes"] = "z,y,x"
    for k, name in enumerate(["ux", "uy", "uz", "rho"], 1):
        plane = np.outer(np.cos(k * x + 1), np.sin(3 * x + k))
        _write(file, name, size, ((2 + plane * np.sin(k * z + 0.3)).astype("f4") for z in x))
