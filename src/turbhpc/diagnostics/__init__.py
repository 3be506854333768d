"""Correlation scales, spectra and the verdict on a simulation's resolution."""
