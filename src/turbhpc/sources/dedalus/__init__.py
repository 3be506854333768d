"""A running Dedalus solver as a source of frames."""
