"""Times one CIFAR-100 sweep as whole processes: ablate, then a plain Hydra + Lightning script.

ablate starts with an empty cache, so it pays for preparing the data and compiling its kernels.
Run this on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from ablate import machine
from ablate.data.prepare import prepare
from ablate.paths import data_dir

TRAINING_IMAGES = 45_000
ACTIVATIONS = ("elu", "relu", "prelu")


def timed(command, folder, **environment):
    started = time.perf_counter()
    ran = subprocess.run(
        [sys.executable, *command], cwd=folder, env=os.environ | environment, capture_output=True
    )
    if ran.returncode:
        sys.exit((ran.stdout + ran.stderr).decode())
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument(
        "--plain-seeds",
        type=int,
        default=1,
        help="it runs one after the other, so one shows its rate",
    )
    options = parser.parse_args()
    data = data_dir() / "cifar100.npz"
    data = data if data.exists() else prepare("cifar100", data_dir())
    sweep = ["-m", f"activation={','.join(ACTIVATIONS)}", f"epochs={options.epochs}"]
    seeds = {"ablate": options.seeds, "plain": options.plain_seeds}
    print(f"{machine.cpu_name()}, {machine.cores()} cores, bf16: {machine.cpu_has_bf16()}")
    print(" ".join(sweep), flush=True)

    with tempfile.TemporaryDirectory() as folder:
        ours = ["-m", "ablate", *sweep, "tta=none", "wandb=offline", "hydra.sweep.dir=ours"]
        ours.append(f"seed=range({seeds['ablate']})")
        environment = {
            "ABLATE_DATA": str(data.parent),
            "ABLATE_CACHE": f"{folder}/cache",
            "NUMBA_CACHE_DIR": f"{folder}/numba",
        }
        seconds = {"ablate": timed(ours, folder, **environment)}
        repeat = timed(ours, folder, **environment)
        script = str(Path(__file__).absolute().with_name("plain_lightning.py"))
        plain = [script, *sweep, f"seed=range({seeds['plain']})", f"data='{data}'", "out=."]
        seconds["plain"] = timed(plain, folder)
        scores = {
            "ablate": pd.read_csv(f"{folder}/ours/runs.csv"),
            "plain": pd.read_json(f"{folder}/scores.jsonl", lines=True),
        }

    rates = {}
    for name, runs in scores.items():
        rates[name] = len(runs) * options.epochs * TRAINING_IMAGES / seconds[name]
        accuracy = runs.groupby("activation", sort=False).test_acc.mean()
        listed = ", ".join(f"{activation} {value:.1%}" for activation, value in accuracy.items())
        speed = f"{len(runs)} runs in {seconds[name]:.0f} s, {rates[name]:,.0f} images/s"
        print(f"{name:<7}{speed}; test accuracy: {listed}")
    print(f"ablate handles {rates['ablate'] / rates['plain']:.2f}× the images per second")
    print(f"repeating the finished sweep: {repeat:.1f} s")


if __name__ == "__main__":
    main()
