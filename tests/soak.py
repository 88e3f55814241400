"""Kills a sweep at random moments, and checks that it ends as an undisturbed one does.

Too slow for the test suite, since every restart imports torch: `make soak`.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from helpers import Command, tiny

# Short runs of two phases with many views, so that kills also meet phase changes and scoring.
SWEEP = tiny(
    *("activation=elu,prelu", "seed=range(5)", "stopping.patience=2", "subset=600"),
    *("dataset.views=12", "threads=1"),
)
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def outcome(command):
    """Each run's predictions, and its history without the times."""
    found = {}
    for path in command.store.glob("*/predictions.npz"):
        history = path.with_name("history.csv").read_text().splitlines()
        found[path.parent.name] = dict(np.load(path)), [row.rpartition(",")[0] for row in history]
    return found


def disturb(command, chance, tally):
    """Whether the sweep got to its end."""
    process = command.start(*SWEEP, f"workers={chance.choice([1, 2])}")
    if chance.random() < 0.1:
        time.sleep(chance.uniform(0.2, 4))  # while it starts up
    else:
        any("Estimated time" in line for line in process.stdout)
        time.sleep(chance.uniform(0, 1.5))
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        family = parent.children(recursive=True)
        workers = list(set(family) - set(parent.children()))
        sign, target = chance.choice(SIGNALS), chance.choice(["parent", "group", "worker"])
        if target == "worker" and workers:
            chance.choice(workers).send_signal(sign)
            time.sleep(chance.uniform(0.3, 1))  # it is replaced, or stops the sweep
            process.kill()
        elif target == "group":
            os.killpg(process.pid, sign)
        else:
            process.send_signal(sign)
        # Every descendant holds this pipe, so it closes only when none is left.
        process.communicate(timeout=30)
        tally[f"{sign.name} to the {target}"] += process.returncode != 0  # else it came too late
    return process.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    kills, chance, tally, compared = parser.parse_args().kills, random.Random(0), Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        command = Command(Path(folder), capture=None)

        def finish():
            process = command.start(*SWEEP)
            output = process.communicate()[0]
            if process.returncode:
                sys.exit(output)

        finish()
        expected = outcome(command)
        while tally.total() < kills:
            command.store = Path(folder, f"store{compared}")
            while tally.total() < kills and len(outcome(command)) < len(expected):
                if disturb(command, chance, tally):
                    break
            finish()
            np.testing.assert_equal(outcome(command), expected)
            compared += 1
            print(f"{tally.total()} kills: sweep {compared} equals the undisturbed one", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()
