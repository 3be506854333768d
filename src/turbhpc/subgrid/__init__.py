"""Filters, the stresses and fluxes below their width, and samples of those for closures."""
