"""What a run would need on N ranks, worked out in one process with no MPI and no solver."""

import math
from collections.abc import Sequence

from turbhpc.cases.convection import case_domain
from turbhpc.cases.mesh import busy_ranks, choose_mesh, largest_block, largest_shares
from turbhpc.cases.run import check_case, completed
from turbhpc.grid.domain import Domain
from turbhpc.grid.frames import RING
from turbhpc.pipeline.checkpoint import Checkpoint
from turbhpc.runs.analyses import build_analyses
from turbhpc.study import Study

# Fitted to the peak resident memory of the built-in cases, which is mostly matrix factors.
_PROCESS_BYTES = 240e6
_SOLVER_BYTES_PER_POINT = {2: 13e3, 3: 22e3}
# The root holds its rows and samples, a sorted copy, and the image of the file.
_ROOT_COPIES = 4
# Arrays that a multistep scheme remembers for each unknown.
_MEMORIES = {"SBDF2": 6, "SBDF3": 9, "SBDF4": 12, "CNAB2": 6}


def forecast_case(study: Study, ranks: int, own_root: bool) -> str:
    study = completed(study)
    check_case(study, Checkpoint.in_folder(study))
    grid, solving = study.case.grid, ranks - own_root
    mesh = choose_mesh(grid, solving)
    modes, points = busy_ranks(grid, mesh)
    domain = case_domain(study.case, study.fields)
    solver = _SOLVER_BYTES_PER_POINT[len(grid)] * math.prod(grid)
    fullest = _PROCESS_BYTES + solver * largest_shares(grid, mesh)[0]
    output, lines = _output(domain, study)
    unknowns = (2 + len(grid)) * (1 + _MEMORIES.get(study.case.timestepper, 0))
    checkpoint = 8 * math.prod(grid) * (unknowns + RING * len(domain.components)) + 2 * output
    lines = {
        "grid": _by(grid),
        "mesh": f"{_by(mesh)}, and a root on a rank of its own" if own_root else _by(mesh),
        "idle ranks": f"{solving - modes} of {solving} hold no modes, "
        f"and {solving - points} no grid points",
        "largest block": f"{_by(largest_block(grid, mesh))} points",
        "memory per rank": f"about {_size(fullest)} on the fullest, "
        f"{_size(_ROOT_COPIES * output)} more on the root, "
        f"{_size(ranks * _PROCESS_BYTES + solver)} in all",
        **lines,
        "checkpoint": f"at most {_size(checkpoint)}, and two while one replaces the other",
    }
    if modes < solving:
        fewest = min(n for n in range(1, solving + 1) if _share(grid, n) <= _share(grid, solving))
        if fewest < solving:
            lines["advice"] = f"{fewest} ranks would give the fullest no more modes to solve"
    return _table(lines)


def forecast_archive(paths: list[str], study: Study, ranks: int) -> str:
    from turbhpc.sources.archive.archive import Archive
    from turbhpc.sources.archive.catalog import open_catalogs
    from turbhpc.sources.archive.driver import Schedule, bytes_per_point, plan_slabs, rounds

    catalogs = open_catalogs(paths, study.data)
    archive = Archive(catalogs, study.data, study.fields, study.start)
    domain, slabs = plan_slabs(archive.domain, archive.slowest_axis, study.data.memory)
    frames = Schedule(archive.stamps, build_analyses(domain, study)[0]).frames
    busy = min(ranks, max(map(len, rounds(frames, slabs, ranks))))
    block = [len(cells) for cells in slabs[0]]
    output, lines = _output(domain, study)
    fullest = _PROCESS_BYTES + bytes_per_point(domain) * math.prod(block)
    return _table(
        {
            "grid": f"{_by(domain.shape)}, {len(frames)} of {len(archive.stamps)} frames",
            "mesh": f"frames are shared out, each in {len(slabs)} of {_by(block)} points",
            "idle ranks": f"{ranks - busy} of {ranks}",
            "memory per rank": f"at most about {_size(fullest)}, "
            f"{_size(_ROOT_COPIES * output)} more on the root",
            **lines,
        }
    )


def _share(grid: tuple[int, ...], ranks: int) -> float:
    return largest_shares(grid, choose_mesh(grid, ranks))[0]


def _output(domain: Domain, study: Study) -> tuple[float, dict[str, str]]:
    analyses, skipped = build_analyses(domain, study)
    # Walls, spectra and the description of the run take well under a megabyte.
    size = 1e6 + sum(getattr(analysis, "most_bytes", 0) for analysis in analyses.values())
    lines = {"analyses": ", ".join(analyses)} | {f"no {k}": why for k, why in skipped.items()}
    return size, lines | {"output": f"at most {_size(size)}, however long the run"}


def _by(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _table(lines: dict[str, str]) -> str:
    return "\n".join(f"{topic:16} {text}" for topic, text in lines.items())
