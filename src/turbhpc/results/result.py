"""What every analysis returns."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turbhpc.results.folder import read_summary


@dataclass(frozen=True, repr=False)
class Result:
    """A run's folder and its summary. It prints as equations."""

    folder: Path
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return json.dumps(self.summary, indent=1)


def open_run(folder: str | os.PathLike[str]) -> Result:
    """The result of a finished run."""
    return Result(Path(folder), read_summary(Path(folder)))
