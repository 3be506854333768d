"""A plug-in whose closure feeds the smallest scales."""

from turbhpc.closures.classical import Smagorinsky

CLOSURES = [Smagorinsky("backwards", c_s=-1)]
