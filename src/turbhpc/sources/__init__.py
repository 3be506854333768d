"""Where frames come from: a live Dedalus solver, an ADIOS2 stream, archives or arrays."""
