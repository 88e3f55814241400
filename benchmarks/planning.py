"""Times 1,000 tiny runs: until their plan is printed, and the whole command once they are done."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from whole_process import timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import tiny

SHAPES = {
    "10 variants × 100 seeds": ("batch_size=range(2,12)", "seed=range(100)"),
    "100 variants × 10 seeds": ("batch_size=range(2,102)", "seed=range(10)"),
}


def main():
    for name, shape in SHAPES.items():
        command = ["-m", "ablate", *tiny(*shape, "subset=10", "epochs=1", "wandb=disabled")]
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            with subprocess.Popen(
                [sys.executable, *command], cwd=folder, stdout=subprocess.PIPE
            ) as sweep:
                next(line for line in sweep.stdout if b"1,000 to train" in line)
                planning = time.perf_counter() - started
                sweep.communicate()
            repeat = timed(command, folder)
        print(f"{name}: planned in {planning:.1f} s, found finished in {repeat:.1f} s")


if __name__ == "__main__":
    main()
