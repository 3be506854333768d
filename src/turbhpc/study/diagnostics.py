"""The [diagnostics] table of a study."""

from pydantic import PositiveInt

from turbhpc.study.section import Section


class DiagnosticsSettings(Section):
    """Spectra and the verdict on resolution."""

    every: PositiveInt | None = None
    """Solver steps or archived frames between spectra. Unset: the source chooses."""
