"""The [stream] table of a study."""

from pydantic import Field, PositiveFloat

from turbhpc.study.section import Section


class StreamSettings(Section):
    """The live ADIOS2 stream to read."""

    name: str | None = Field(default=None, min_length=1)
    """The name that the writer opens, as a path from here. Unset: run the built-in case."""
    open_timeout: PositiveFloat = 60.0
    """Seconds to wait for the writer to start."""
    step_timeout: PositiveFloat = 600.0
    """Seconds to wait for each step."""
    interface: str | None = None
    """The network interface on which the writer reaches us, such as ib0. Unset: ADIOS2 chooses."""
