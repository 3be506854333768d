"""Axes, blocks and frames: what every source yields and every analysis reads."""
