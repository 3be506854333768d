"""Sparse regression on bare matrices: it knows nothing of terms, fields or files."""
