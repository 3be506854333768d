"""A live ADIOS2 SST stream as a source of frames."""

from turbhpc.sources.stream.driver import analyse_stream

__all__ = ["analyse_stream"]
