"""Studies: every setting of a run, with its default, validated before any work starts."""

from turbhpc.study.loading import load_study
from turbhpc.study.model import Study

__all__ = ["Study", "load_study"]
