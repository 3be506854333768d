"""The top level of a study."""

from typing import Literal

from pydantic import NonNegativeInt

from turbhpc.study.case import CaseSettings
from turbhpc.study.checkpoint import CheckpointSettings
from turbhpc.study.closure import ClosureSettings
from turbhpc.study.data import DataSettings
from turbhpc.study.diagnostics import DiagnosticsSettings
from turbhpc.study.discovery import DiscoverySettings
from turbhpc.study.les import LesSettings
from turbhpc.study.meanfield import MeanFieldSettings
from turbhpc.study.section import PathText, Section, Several
from turbhpc.study.stream import StreamSettings
from turbhpc.study.subgrid import SubgridSettings


class Study(Section):
    """Every setting of a run."""

    output: PathText | None = None
    """The run's folder. Unset: the first free name of run, run-2, run-3 ..."""
    overwrite: bool = False
    """Replace an earlier run in that folder."""
    resume: bool | Literal["auto"] = False
    """Continue from the checkpoint in that folder. "auto" starts afresh if there is none."""
    only: Several[Literal["discovery", "subgrid", "diagnostics", "meanfield"]] = ()
    """The analyses to run. Empty: all that the data supports."""
    start: float | None = None
    """Ignore frames before this time. Unset: a built-in case's spin-up, or else the first frame."""
    fields: Several[str] = ()
    """The fields to analyse. Empty: all of them."""
    seed: NonNegativeInt = 0
    """Places the windows and draws the samples."""

    case: CaseSettings = CaseSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    data: DataSettings = DataSettings()
    stream: StreamSettings = StreamSettings()
    discovery: DiscoverySettings = DiscoverySettings()
    subgrid: SubgridSettings = SubgridSettings()
    closure: ClosureSettings = ClosureSettings()
    meanfield: MeanFieldSettings = MeanFieldSettings()
    les: LesSettings = LesSettings()
    diagnostics: DiagnosticsSettings = DiagnosticsSettings()
