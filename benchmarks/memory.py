"""A worker's private memory over 100 runs of the baseline on CIFAR-100.

The runs are short. A whole one adds only its predictions, which a last run on all the data shows.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil


def watch(*overrides):
    """The worker's largest private memory while each run was under way, in MB."""
    with tempfile.TemporaryDirectory() as folder:
        settings = ["epochs=1", "tta=none", "workers=1", "threads=1", "wandb=disabled"]
        command = [sys.executable, "-m", "ablate", *overrides, *settings]
        sweep, peaks = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL), {}
        while sweep.poll() is None:
            done = len(list(Path(folder).glob("multirun/runs/*/result.json")))
            try:
                children = psutil.Process(sweep.pid).children(recursive=True)
                # Anonymous pages: neither the mapped data nor the libraries.
                sizes = [sum(m.anonymous for m in each.memory_maps()) for each in children]
            except psutil.Error:
                continue
            peaks[done] = max(peaks.get(done, 0), *sizes, 0)
            time.sleep(0.3)
    assert sweep.returncode == 0
    return {done: round(size / 1e6) for done, size in peaks.items()}


if __name__ == "__main__":
    peaks = watch("subset=300", "seed=range(100)")
    by_tens = [max(size for run, size in peaks.items() if run // 10 == ten) for ten in range(10)]
    print("MB in each ten runs:", json.dumps(by_tens))
    print("MB in a run on all the data:", max(watch().values()))
