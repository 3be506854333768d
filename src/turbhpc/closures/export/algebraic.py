"""Fortran for the closures that are formulas in derivatives: classical and discovered ones."""

import numpy as np

from turbhpc.closures.classical import (
    C_C,
    C_S,
    TURBULENT_PRANDTL,
    Gradient,
    Smagorinsky,
    Vreman,
)
from turbhpc.closures.export.routine import Routine
from turbhpc.closures.export.source import listed, real
from turbhpc.closures.formulas.discovered import Discovered
from turbhpc.closures.formulas.slopes import listed_orders
from turbhpc.subgrid.derivatives import Orders
from turbhpc.subgrid.filters import Filter
from turbhpc.subgrid.stencils import second_moment

_WEIGHTS = """
! Weights on the nodes that give their interpolant's derivative of this order at 0.
pure function difference_weights(nodes, order) result(weights)
  real(dp), intent(in) :: nodes(:)
  integer, intent(in) :: order
  real(dp) :: weights(size(nodes)), series(0:size(nodes))
  integer :: node, root, n
  do node = 1, size(nodes)
    series = 0
    series(0) = 1
    do root = 1, size(nodes)
      if (root == node) cycle
      do n = order, 1, -1
        series(n) = (n*series(n - 1) - nodes(root)*series(n))/(nodes(node) - nodes(root))
      end do
      series(0) = -nodes(root)*series(0)/(nodes(node) - nodes(root))
    end do
    weights(node) = series(order)
  end do
end function difference_weights
"""


def write_gradient(routine: Routine, closure: Gradient) -> None:
    card, carried = routine.model.card, _slopes(routine, 1)
    factor = real(closure.factor * second_moment(Filter(card.filter, card.width)))
    routine.body += [
        f"{routine.result}({at}) = {factor}*dot_product(du(:, {i}), {carried}(:, {j}))"
        for at, (i, j) in enumerate(routine.pairs, 1)
    ]


def write_smagorinsky(routine: Routine, closure: Smagorinsky) -> None:
    _slopes(routine, 1)
    _strain(routine)
    routine.body.append(f"{routine.local('viscosity')} = {real(closure.c_s)}*area*rate")
    _eddy_viscosity(routine, closure.c_c)


def write_vreman(routine: Routine, closure: Vreman) -> None:
    _slopes(routine, 1)
    _strain(routine) if routine.field is None else _gradient(routine)
    pairs = [(i, j) for j in range(1, routine.dimension + 1) for i in range(1, j)]
    minors = (
        f"(du({k}, {i})*du({m}, {j}) - du({m}, {i})*du({k}, {j}))**2"
        for i, j in pairs
        for k, m in pairs
    )
    routine.body += [
        f"{routine.local('viscosity')} = {' + '.join(minors)}",
        f"if (viscosity > 0) viscosity = {real(2.5 * C_S)}*sqrt(viscosity/sum(gradient**2))",
    ]
    _eddy_viscosity(routine, C_C)


def write_discovered(routine: Routine, closure: Discovered) -> None:
    order, eddy = closure.facts["order"], float(closure.arrays["eddy"])
    routine.description += [
        "The sum of these terms, where D_k is widths(k) times the derivative along axis k:",
        *(f"  {value:+.6g} {name}" for name, value in closure.facts["formula"]["terms"].items()),
    ]
    carried = _slopes(routine, order, closure.fine_derivatives)
    count, form = len(listed_orders(routine.dimension, order)), closure.arrays["form"]
    routine.body.append(f"{routine.result} = 0")
    for at, left, right in np.argwhere(form):
        entry, weight = f"{routine.result}({at + 1})", form[at, left, right]
        a, b = (f"{n % count + 1}, {n // count + 1}" for n in (left, right))
        sign = "-" if weight < 0 else "+"
        routine.body.append(f"{entry} = {entry} {sign} {real(abs(weight))}*du({a})*{carried}({b})")
    if eddy:
        _strain(routine)
        driver = _driver(routine)
        routine.body.append(
            f"{routine.result} = {routine.result} + ({real(eddy)})*area*rate*{driver}"
        )


def _eddy_viscosity(routine: Routine, energy: float) -> None:
    if routine.field is not None:
        routine.body.append(f"flux = -viscosity/{real(TURBULENT_PRANDTL)}*{_driver(routine)}")
        return
    diagonal = f"stress(1:{routine.dimension})"
    routine.body += [
        f"stress = -2*viscosity*{_driver(routine)}",
        f"{diagonal} = {diagonal} + {real(2 / routine.dimension * energy)}*area*rate**2",
    ]


def _gradient(routine: Routine) -> None:
    d = routine.dimension
    routine.body.append(f"{routine.local('gradient', d, d)} = du(1:{d}, :)/spread(widths, 2, {d})")


def _strain(routine: Routine) -> None:
    """Sets `strain`, its size `rate`, and `area`, the square of the mean width."""
    d = routine.dimension
    _gradient(routine)
    routine.body += [
        f"{routine.local('strain', d, d)} = (gradient + transpose(gradient))/2",
        f"{routine.local('rate')} = sqrt(2*sum(strain**2))",
        f"{routine.local('area')} = product(widths)**(2.0_dp/{d})",
    ]


def _driver(routine: Routine) -> str:
    """The strain's deviator, or the scalar's gradient."""
    d = routine.dimension
    if routine.field is not None:
        return f"ds(1:{d}, 1)/widths"
    trace = " + ".join(f"strain({i}, {i})" for i in range(1, d + 1))
    routine.body.append(f"{routine.local('dilation')} = ({trace})/{d}")
    entries = (f"strain({i}, {j})" + " - dilation" * (i == j) for i, j in routine.pairs)
    return f"[{listed(entries)}]"


def _slopes(routine: Routine, order: int, exact: bool = False) -> str:
    """Set du(derivative, component), and for a flux ds, in cell widths. Returns the carried one."""
    names = {None: "du"} | ({} if routine.field is None else {routine.field: "ds"})
    d, span = routine.dimension, f"-{routine.margin}:{routine.margin}"
    every = listed_orders(d, order)
    if not exact:
        routine.helpers["difference_weights"] = _WEIGHTS
        routine.local("weights", span, order, d)
        routine.body += [
            f"weights(:, {n}, {k}) = difference_weights(offsets(:, {k})/widths({k}), {n})"
            for k in range(1, d + 1)
            for n in range(1, order + 1)
        ]
    for field, name in names.items():
        routine.local(name, len(every), routine.components(field))
        for component in range(1, routine.components(field) + 1):
            own = [component] * (field is None)
            for at, orders in enumerate(every, 1):
                value = (_exact if exact else _differenced)(routine, field, own, orders)
                routine.body.append(f"{name}({at}, {component}) = {value}")
    return names[routine.field]


def _exact(routine: Routine, field: str | None, own: list[int], orders: Orders) -> str:
    alike = [each for each in listed_orders(len(orders), sum(orders)) if sum(each) == sum(orders)]
    scales = "".join(f"*widths({k})" * count for k, count in enumerate(orders, 1))
    index = listed([alike.index(orders) + 1, *own])
    return f"{routine.derivative(field, sum(orders))}({index}){scales}"


def _differenced(routine: Routine, field: str | None, own: list[int], orders: Orders) -> str:
    """The middle value is taken off first, so that a mean flow costs no digits."""
    cells = [index if count else "0" for index, count in zip("ijk", orders, strict=False)]
    name, middle = routine.stencil(field), [0] * len(orders)
    value = f"{name}({listed([*cells, *own])}) - {name}({listed([*middle, *own])})"
    for axis, (index, count) in enumerate(zip(cells, orders, strict=True), 1):
        if count:
            line = f"[({value}, {index} = -{routine.margin}, {routine.margin})]"
            value = f"dot_product(weights(:, {count}, {axis}), {line})"
    return value
