"""Separable projections of pointwise products: the kernel, and the weights along each axis."""
