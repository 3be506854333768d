"""The CPU time and size of each run's report.html: python hpc/benchmarks/report.py RUN..."""

import sys
import time

import turbhpc
from turbhpc.report.page import page

for folder in sys.argv[1:]:
    result, seconds = turbhpc.open_run(folder), []
    for _ in range(5):
        started = time.process_time()
        html = page(result.folder, result.summary)
        seconds.append(time.process_time() - started)
    size = len(html.encode()) / 1e6
    print(f"{folder}: {seconds[0]:.3f} s at first, then {min(seconds):.3f} s; {size:.2f} MB")
