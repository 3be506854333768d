"""Files made elsewhere, against what is known of them."""

import h5py
import numpy as np
import pytest
import scipy.io
from archive.stored import everything, open_archive

import turbhpc
from turbhpc.errors import InputError
from turbhpc.grid.domain import Component

EQUATIONS = {
    "burgers": ("usol", {"u*dx(u)": 1, "dx(dx(u))": -0.1}),
    "kdv": ("usol", {"u*dx(u)": 6, "dx(dx(dx(u)))": 1}),
    "kuramoto_sivishinky": ("uu", {"u*dx(u)": 1, "dx(dx(u))": 1, "dx(dx(dx(dx(u))))": 1}),
}
CUBE = dict.fromkeys("xyz", (0, 1))


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-5), (0.2, 0.02)])
@pytest.mark.parametrize("name", EQUATIONS)
def test_equations_in_one_dimension(public_data, name, noise, tolerance):
    variable, terms = EQUATIONS[name]
    data = public_data / "pysindy" / f"{name}.mat"
    if noise:
        data = scipy.io.loadmat(data)
        u = data[variable].real
        data[variable] = u + noise * u.std() * np.random.default_rng(0).normal(size=u.shape)
    result = turbhpc.analyze(data, fields={"u": variable}, only="discovery")
    (relation,) = result.relations
    assert relation.terms == pytest.approx({"dt(u)": 1, **terms}, rel=tolerance)


def laws(path, **options):
    result = turbhpc.analyze(path, only="discovery", **options)
    return {(relation.wall, *relation.terms) for relation in result.relations}


def test_isotropic_turbulence_is_solenoidal_only_in_its_stored_order(public_data):
    path = public_data / "sapsan_jhtdb/u_dim32_fm15.h5"
    assert laws(path, axes="z,y,x", extent=CUBE, periodic="x,y,z") == {(None, "div(u)")}
    assert not laws(path, axes="x,y,z", extent=CUBE, periodic="x,y,z")


def test_couette_flow(public_data):
    found = laws(public_data / "channelflow_couette/ufinal.nc")
    assert {(None, "div(Velocity)"), ("y=-1", "ex@Velocity"), ("y=1", "ex@Velocity")} <= found


def test_a_closed_cube_in_one_file_per_field(public_data):
    fields = {"u": "U.V1r,U.V2r,U.V3r", "T": "T.Fr"}
    options = {"axes": "x,y,z", "extent": CUBE, "fields": fields}
    archive = open_archive(public_data / "fastsf_rbc3d", **options)
    assert not any(axis.periodic for axis in archive.domain.axes)
    assert (None, "div(u)") in laws(public_data / "fastsf_rbc3d", **options)


def test_only_y_of_the_sheared_box_is_periodic(public_data):
    archive = open_archive(public_data / "pencil_ism")
    assert [axis.periodic for axis in archive.domain.axes] == [False, True, False]
    assert archive.domain.shape == (40, 40, 210)


def test_cylindrical_output_is_refused_but_readable(public_data):
    folder = public_data / "dedalus2_taylor_couette/snapshots"
    with pytest.raises(InputError, match="not Cartesian"):
        open_archive(folder)
    archive = open_archive(folder, axes="t,z,x", fields={"p": "p"})
    with h5py.File(folder / "snapshots_s1/snapshots_s1_p0.h5") as file:
        expected = file["tasks/p"][1:].transpose(0, 2, 1)
    assert np.array_equal(everything(archive, Component("p")), expected)


def test_zero_fields_give_no_law(public_data):
    assert not laws(public_data / "dedalus3_qces")
