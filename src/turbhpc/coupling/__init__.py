"""Closures as terms of a Dedalus problem."""
