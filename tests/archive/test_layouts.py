"""Each awkward layout gives the clean data, or a message that names the flag which settles it."""

import itertools

import numpy as np
import pytest
from archive.stored import GRID, NAMES, T, X, Y, Z, assert_is_the_flow, everything, flow, in_memory
from hypothesis import given
from hypothesis import strategies as st

from turbhpc.errors import InputError
from turbhpc.grid.axes import ChebyshevAxis, FourierAxis
from turbhpc.grid.domain import Component, Field
from turbhpc.sources.archive.archive import Archive
from turbhpc.sources.archive.catalog import Catalog, Variable
from turbhpc.study.data import DataSettings


@given(st.permutations(range(4)), st.sets(st.sampled_from("xyz")), st.booleans())
def test_any_order_and_direction(order, descending, fortran):
    grid = {name: points[::-1] if name in descending else points for name, points in GRID.items()}
    arrays = {
        name: values.transpose(order).copy("F" if fortran else "C")
        for name, values in flow(**grid).items()
    }
    assert_is_the_flow(in_memory(arrays | grid))


def test_a_square_array_is_ambiguous():
    arrays = {"u": flow(np.arange(20.0))["ux"][..., 0, 0], "x": X, "t": np.arange(20.0)}
    with pytest.raises(InputError, match=r"x,t or t,x.*--axes"):
        in_memory(arrays)
    assert np.array_equal(everything(in_memory(arrays, axes="t,x"), Component("u")), arrays["u"])


def test_no_grid_or_time_is_invented():
    with pytest.raises(InputError, match=r"--axes.*--extent"):
        in_memory(flow())
    with pytest.raises(InputError, match="--dt"):
        in_memory(flow() | {"z": Z}, axes="t,x,y,z")
    with pytest.raises(InputError, match="no grid along x, y"):
        in_memory(flow() | {"z": Z}, axes="t,x,y,z", dt=0.1)
    extent = {"x": "0:4", "y": (0, 2)}
    assert_is_the_flow(in_memory(flow() | {"z": Z}, axes="t,x,y,z", dt=0.1, extent=extent))


@pytest.mark.parametrize("position", range(5))
@pytest.mark.parametrize("axes", [(), "t,x,y,z"])
def test_components_in_one_variable(position, axes):
    *velocity, rho = flow().values()
    assert_is_the_flow(in_memory({"u": np.stack(velocity, position), "rho": rho} | GRID, axes=axes))


def test_components_by_index_and_unusual_coordinates():
    arrays = {"q": np.stack(list(flow().values())[::-1]), "when": T, "x": X, "y": Y, "height": Z}
    fields = {"u": "q[3],q[2],q[1]", "rho": "q[0]"}
    coords = {"t": "when", "z": "height"}
    assert_is_the_flow(in_memory(arrays, axes="t,x,y,z", fields=fields, coords=coords))


@pytest.mark.parametrize(
    "names", ["u v w", "u_x u_y u_z", "u1 u2 u3", "mx my mz", "rhou rhov rhow", "xmom ymom zmom"]
)
def test_usual_names_of_velocity_and_momentum(names):
    *velocity, rho = flow().values()
    factor = 1 if names.startswith("u") else rho
    arrays = {name: factor * values for name, values in zip(names.split(), velocity, strict=True)}
    assert_is_the_flow(in_memory(arrays | {"rho": rho} | GRID))


def test_stated_momentum_needs_a_positive_density():
    *velocity, rho = flow().values()
    arrays = {"q": np.stack(velocity) * rho, "d": rho} | GRID
    settings = {"fields": {"u": "q", "rho": "d"}, "momentum": {"u": "rho"}}
    assert_is_the_flow(in_memory(arrays, **settings))
    rho[4, 0, 0, 0] = -1
    with pytest.raises(InputError, match=r"'d' .* t = 0.4: it is not positive"):
        everything(in_memory(arrays, **settings), Component("u", (0,)))


def test_a_slice_keeps_the_third_component_as_a_scalar():
    arrays = flow(y=Y[3:4])
    archive = in_memory(arrays | GRID | {"y": Y[3:4]})
    assert archive.domain.axis_names == ("x", "z")
    assert set(archive.domain.fields) == {Field("u", 1), Field("uy"), Field("rho")}
    assert np.array_equal(everything(archive, Component("u", (1,))), arrays["uz"][:, :, 0])
    stacked = in_memory({"u": np.stack([arrays[n] for n in NAMES[:3]]), "t": T, "x": X, "z": Z})
    assert np.array_equal(everything(stacked, Component("u_y")), arrays["uy"][:, :, 0])


@pytest.mark.parametrize("periodic", [None, "x,y"])
@pytest.mark.parametrize("stored_points", [True, False])
def test_a_repeated_end_point(periodic, stored_points):
    x = np.append(X, 4)
    arrays, extent = flow(x=x) | GRID | {"x": x}, {}
    if not stored_points:
        del arrays["x"]
        extent = {"x": (0, 4)}
    assert_is_the_flow(in_memory(arrays, periodic=periodic, extent=extent))


def test_ghost_cells():
    x, y = 0.2 * np.arange(-2, 22), 0.125 * np.arange(-2, 18)
    z = np.pad(Z, 2, "reflect", reflect_type="odd")
    arrays = flow(T, x, y, z)
    with pytest.raises(InputError, match="--ghosts 2"):
        in_memory(arrays | {"t": T, "x": x, "y": y, "z": z})
    for values in arrays.values():
        values[..., :2] = values[:, :2] = np.nan
    assert_is_the_flow(in_memory(arrays | {"t": T, "x": x, "y": y, "z": z}, ghosts=2))
    assert_is_the_flow(in_memory(arrays | GRID, ghosts=2, axes="t,x,y,z"))
    arrays = flow(T, x, y) | GRID | {"x": x, "y": y}
    assert_is_the_flow(in_memory(arrays, ghosts={"z": 0}))


@pytest.mark.parametrize("lobatto", [False, True])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_chebyshev_points_are_recognised(lobatto, precision):
    axis = ChebyshevAxis("z", 11, 0.0, 1.5, lobatto)
    arrays = flow(z=axis.points) | GRID | {"z": axis.points}
    archive = in_memory({name: values.astype(precision) for name, values in arrays.items()})
    assert archive.domain.axes == (FourierAxis("x", 20, 0, 4), FourierAxis("y", 16, 0, 2), axis)
    np.testing.assert_allclose([stamp.time for stamp in archive.stamps], T, atol=1e-15)
    assert everything(archive, Component("rho")).dtype == precision
    points = {"z": "lobatto" if lobatto else "gauss"}
    assert in_memory(arrays, extent={"z": (0, 1.5)}, points=points).domain.axes[2] == axis


def test_meshes_must_be_cartesian():
    x, y, z = np.meshgrid(X, Y, Z, indexing="ij")
    assert_is_the_flow(in_memory(flow() | {"t": T, "X": x, "Y": y, "Z": z}, axes="t,x,y,z"))
    with pytest.raises(InputError, match="not Cartesian"):
        in_memory(flow() | {"t": T, "X": x + z, "Y": y, "Z": z}, axes="t,x,y,z")


@pytest.mark.parametrize("indexing", ["ij", "xy"])
def test_meshes_settle_the_order_of_a_square_array(indexing):
    square = flow(y=X / 2, z=0)["ux"][..., 0].transpose(1, 2, 0)
    x, y = np.meshgrid(X, X / 2, indexing=indexing)
    stored = square if indexing == "ij" else square.swapaxes(0, 1)
    archive = in_memory({"q": stored, "X": x, "Y": y, "t": T})
    assert np.array_equal(everything(archive, Component("q")), square.transpose(2, 0, 1))
    with pytest.raises(InputError, match="--axes"):
        in_memory({"q": stored, "X": X, "Y": X / 2, "t": T})


def test_the_note_on_a_joined_vector_says_how_to_keep_its_parts():
    arrays = {"u": flow()["ux"][..., 0], "v": flow()["uy"][..., 0], "t": T, "x": X, "y": Y}
    assert any("--field u --field v keeps them apart" in n for n in in_memory(arrays).notes)
    assert in_memory(arrays, fields={"u": "u", "v": "v"}).domain.fields == (Field("u"), Field("v"))


def test_the_field_that_is_not_periodic_is_named():
    arrays = flow() | GRID
    arrays["uz"] = arrays["uz"] + 100 * X[:, None, None]
    with pytest.raises(InputError, match=r"^'uz' in 'arrays' jumps between the two ends of x"):
        in_memory(arrays, periodic="x,y")


def test_complex_arrays():
    assert_is_the_flow(in_memory({name: each + 1e-9j for name, each in flow().items()} | GRID))
    arrays = {"psi": flow()["ux"] + 1j * flow()["uy"]} | GRID
    with pytest.raises(InputError, match=r"--field a=psi\.real"):
        in_memory(arrays)
    archive = in_memory(arrays, fields={"a": "psi.real", "b": "psi.imag"})
    assert np.array_equal(everything(archive, Component("b")), flow()["uy"])


def test_other_variables_are_left_out_and_names_made_valid():
    extras = {
        "energy": T**2,
        "mean": flow()["ux"][0],
        "my field": flow()["ux"],
        "lambda": flow()["uy"],
    }
    archive = in_memory(flow() | GRID | extras)
    assert {field.name for field in archive.domain.fields} == {"u", "rho", "my_field", "lambda_"}
    assert any("energy, mean" in note for note in archive.notes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields": {"u": "rh"}}, "nearest valid name is 'rho'"),
        ({"fields": {"u": "ux,uy"}}, "2 components"),
        ({"fields": {"u": "ux[1]"}}, "components 0 to 0"),
        ({"coords": {"t": "tau"}}, "--coord t=tau"),
        ({"axes": "t,y,x,z"}, "16 cells along x but there are 20"),
        ({"axes": "t,x"}, "--axes t,x"),
        ({"periodic": "x,y,z"}, "jumps between the two ends of z"),
        ({"ghosts": 6}, "--ghosts"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(InputError, match=message):
        in_memory(flow() | GRID, **settings)


WAVES = {
    "periodic": (lambda x, t: np.exp(np.sin(2 * np.pi * x - t)), True),
    "small jump": (lambda x, t: np.sin(2 * np.pi * x - t) + 1e-6 * x, False),
    "two fixed walls": (lambda x, t: np.sin(np.pi * x) * np.exp(-t), False),
    "kink in the second derivative": (lambda x, t: x * (1 - x) * (1 - 2 * x) * (1 + t), False),
    "open ends": (lambda x, t: np.sin(7 * x - t), False),
    "constant": (lambda x, t: 0 * x + t, False),
    "noise": (lambda x, t: np.random.default_rng(0).normal(size=(len(t), len(x))), False),
}


@pytest.mark.parametrize(("name", "closed"), list(itertools.product(WAVES, [False, True])))
def test_periodicity_is_found_only_when_plain(name, closed):
    function, periodic = WAVES[name]
    x = np.linspace(0, 1, 128 + closed, endpoint=closed)
    archive = in_memory({"u": function(x, T[:, None]), "x": x, "t": T})
    assert archive.domain.axes[0].periodic == periodic
    assert archive.domain.shape == (128 if periodic else len(x),)
    assert any("x is periodic" in note for note in archive.notes) == periodic


def test_noisy_data_only_suggests_periodicity():
    noise = 0.1 * np.random.default_rng(0).normal(size=(40, 128))
    x, t = np.arange(128) / 128, np.arange(40.0)
    archive = in_memory({"u": np.sin(2 * np.pi * x - t[:, None]) + noise, "x": x, "t": t})
    assert not archive.domain.axes[0].periodic
    assert any("--periodic" in note for note in archive.notes)


@given(st.integers(-25, 25), st.integers(0, 45), st.integers(0, 10))
def test_boxes_wrap(first, count, low):
    archive = in_memory(flow(x=X[::-1]) | GRID | {"x": X[::-1]})
    box = range(first, first + count), range(-1, 2), range(low, 11)
    expected = flow()["rho"][2].take(box[0], 0, mode="wrap").take(box[1], 1, mode="wrap")
    assert np.array_equal(archive.read(2, Component("rho"), box), expected[..., low:])


def test_steps_of_a_stream_keep_the_first_layout():
    def step(time, **extra):
        arrays = {name: values[0] for name, values in flow([time]).items()} | extra
        return Catalog(
            "stream", {k: Variable.holding(v) for k, v in arrays.items()}, {"time": time}
        )

    first = Archive([step(0.5, x=X, y=Y, z=Z)], DataSettings())
    assert_is_the_flow(first.following(step(0.75)), [0.75])
    with pytest.raises(InputError, match="'rho' is missing or has a new shape"):
        first.following(step(1.0, rho=np.ones(3)))
