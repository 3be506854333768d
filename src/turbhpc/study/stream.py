"""The [stream] table of a study."""

from turbhpc.study.section import Section


class StreamSettings(Section):
    """The live ADIOS2 stream to read."""
