"""Closures as formulas: a generated library, a sparse search, and the closure that results."""
