"""The [subgrid] table of a study."""

from turbhpc.study.section import Section


class SubgridSettings(Section):
    """Filtered stresses and closures."""
