"""The [case] table of a study."""

from turbhpc.study.section import Section


class CaseSettings(Section):
    """The built-in simulation to run."""
