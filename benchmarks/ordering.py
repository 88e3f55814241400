"""Times `ablate order` and clana as whole commands, on shuffled confusion matrices.

Both draw a picture. clana gets the 400,000 steps of the thesis's script, or --steps. The real
matrices are read from <data_dir>/confusion. Run this on an idle machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from whole_process import PEERS_PYTHON, describe_machine, timed

from ablate.analysis.ordering.search import score
from ablate.paths import data_dir


def made_up(classes):
    """Classes at random places in three dimensions, each confused with those near it."""
    random = np.random.default_rng(0)
    places = random.normal(size=(classes, 3))
    nearness = np.exp(-3 * np.linalg.norm(places[:, None] - places, axis=2))
    return np.array([random.multinomial(100, row / row.sum()) for row in nearness])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400_000)
    parser.add_argument("--shuffles", type=int, default=3)
    options = parser.parse_args()
    describe_machine()
    files = sorted((data_dir() / "confusion").glob("*_cm.json"))
    matrices = {path.stem: np.array(json.loads(path.read_text())) for path in files}
    for name, matrix in {**matrices, "made_up_1000": made_up(1000)}.items():
        with tempfile.TemporaryDirectory() as folder:
            path, ours = Path(folder, "matrix.json"), []
            for shuffle in range(options.shuffles if name in matrices else 1):
                order = np.random.default_rng(shuffle).permutation(len(matrix))
                shuffled = matrix[np.ix_(order, order)]
                path.write_text(json.dumps(shuffled.tolist()))
                ours.append(time_ours(path))
            print(f"{name}: ablate", ", ".join(f"{s:,} in {t:.1f} s" for s, t in ours), flush=True)
            if name in matrices:
                clana = [
                    PEERS_PYTHON.with_name("clana"),
                    "visualize",
                    "--cm",
                    path,
                    "--steps",
                    options.steps,
                ]
                seconds = timed([*clana, "--output", f"{folder}/clana.png"], folder, PEERS_PYTHON)
                found = clana_order(Path(folder))
                print(f"{name}: clana {score(shuffled, found):,.0f} in {seconds:.1f} s", flush=True)


def time_ours(path):
    command = [sys.executable, "-m", "ablate", "order", path]
    found = json.loads(subprocess.check_output([*command, "--json"]))  # and compiles, if need be
    return found["score"], timed(command[1:], path.parent)


def clana_order(folder):
    (results,) = yaml.safe_load((folder / ".clana").read_text())["data"].values()
    (entry,) = results.values()
    return np.array(entry["permutation"])


if __name__ == "__main__":
    main()
