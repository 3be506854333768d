"""The [diagnostics] table of a study."""

from turbhpc.study.section import Section


class DiagnosticsSettings(Section):
    """Spectra, correlation scales and the verdict on resolution."""
