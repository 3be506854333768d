"""Closures as Fortran modules that depend on nothing. docs/export.md describes them."""
