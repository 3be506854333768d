"""The [discovery] table of a study."""

from turbhpc.study.section import Section


class DiscoverySettings(Section):
    """Equation discovery."""
