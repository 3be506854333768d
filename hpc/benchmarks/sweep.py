"""The convection paper's sweep: 324 window sizes, 300 windows each, 104 terms, at 1024x384x400.

One command projects every size and fits them together. Then each size is fitted alone, as there.
The sizes span the paper's: 9 widths along each axis, and 4 durations.
"""

import time
from collections import defaultdict
from collections.abc import Iterator

import h5py
import inputs
import numpy as np
from archives import RUN, busiest_rank, posthoc
from measure import header, row

from turbhpc.discovery.findings import add_findings
from turbhpc.discovery.rows import Rows
from turbhpc.storage.folder import open_run_file
from turbhpc.study import load_study

SETTINGS = {
    "widths": "19,24,30,38,51,64,85,102,128",
    "durations": "17,25,33,50",
    "windows": 81 * 32,
    "max_rows": 324 * 300,
    "library": "paper",
    "method": "miosr",
    "time_limit": 0.1,
}


def by_size(group: h5py.Group) -> Iterator[h5py.Group]:
    """The stored rows of each size in turn."""
    stored = {key: dataset[()] for key, dataset in group.items()}
    sizes = np.column_stack([stored["width"][stored["window"]], stored["duration"]])
    for size in np.unique(sizes, axis=0):
        chosen = (sizes == size).all(axis=1)
        with h5py.File("size", "w", driver="core", backing_store=False) as file:
            file.attrs.update(group.attrs)
            for key, values in stored.items():
                file[key] = values[chosen] if np.shape(values)[:1] == chosen.shape else values
            yield file


def fit_each_size() -> None:
    started, counts, exact = time.process_time(), [], 0
    truth = [set(law) for law in inputs.true_laws(componentwise=True)]
    with open_run_file(RUN) as (file, domain, saved, _):
        study = load_study(None, (), saved)
        for group in by_size(file["discovery"]):
            rows, summary = Rows(group, domain), defaultdict(list)
            add_findings(rows, study, summary)
            counts.append(len(rows))
            exact += all(
                law in [set(found["terms"]) for found in summary["relations"]] for law in truth
            )
    print(
        f"\n{len(counts)} sizes of {min(counts)} to {max(counts)} windows, {sum(counts)} in all, "
        f"fitted one by one: {time.process_time() - started:.0f} CPU s. "
        f"{exact} give exactly the three equations."
    )


if __name__ == "__main__":
    flags = [
        word for key, value in SETTINGS.items() for word in ("--set", f"discovery.{key}={value}")
    ]
    usage = posthoc(inputs.paper_grid(400), "--only", "discovery", *flags, ranks=2)
    header("On 2 ranks", "Wall s", "CPU s in all", "Busier rank", "Larger rank, GB")
    costs = (f"{value:.0f}" for value in (usage.wall, usage.cpu, busiest_rank(usage)))
    row("Project, and fit all sizes together", *costs, f"{usage.megabytes / 1000:.1f}")
    fit_each_size()
