"""Coarse runs with closures, judged against a filtered fine run."""
