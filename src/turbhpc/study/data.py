"""The [data] table of a study."""

from turbhpc.study.section import Section


class DataSettings(Section):
    """How to read files that do not describe themselves."""
