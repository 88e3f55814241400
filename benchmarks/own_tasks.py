"""Times sweeps over an empty function and, beside Hydra's launchers, over a real application.

That is an archive of ashleve's lightning-hydra-template, which needs rootutils and hydra-colorlog.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from whole_process import Sliced, describe_machine, prepared, timed

SWEEP = ("src/train.py", "-m", "model.optimizer.lr=0.001,0.01", "seed=range(5)")
SIDES = {
    "ablate": ("hydra/sweeper=ablate", "hydra.sweeper.metric=acc", "hydra.sweep.dir=report"),
    "joblib": ("hydra/launcher=joblib",),
    "default": (),
}
# In proportion to the expected times, so that all sides end at about the same moment.
SECONDS_PER_TURN = {"ablate": 2, "joblib": 2, "default": 4}
# Without ablate, Lightning 2.6 refuses to load the template's own checkpoints.
FOR_HYDRA = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}


def empty_function(folder, rounds):
    command = ["-m", "ablate", "task=mine.train", "+x=range(10)", "seed=range(100)"]
    seconds = {"1,000 runs of an empty function": [], "a repeat": []}
    for number in range(rounds):
        (fresh := folder / str(number)).mkdir()
        (fresh / "mine.py").write_text("def train(x, seed):\n    return {'loss': x + seed}\n")
        for each in seconds.values():
            each.append(timed(command, fresh))
    for name, each in seconds.items():
        print(f"{name}: {np.median(each):.1f} s ({min(each):.1f} to {max(each):.1f})")


def unpack(archive, folder):
    """With MNIST in the files that torchvision would have downloaded."""
    shutil.unpack_archive(archive, folder / "template")
    (project,) = (folder / "template").iterdir()
    (raw := project / "data/MNIST/raw").mkdir(parents=True)
    arrays = np.load(prepared("mnist"))
    for split, prefix in (("train", "train"), ("test", "t10k")):
        for key, name in (("x", "images-idx3"), ("y", "labels-idx1")):
            values = arrays[f"{key}_{split}"].astype("u1").squeeze()
            header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
            (raw / f"{prefix}-{name}-ubyte").write_bytes(header + values.tobytes())
    return project


def template(archive, folder, sides, epochs):
    sweep, commands = [*SWEEP, f"trainer.max_epochs={epochs}"], {}
    projects = {side: unpack(archive, folder / side) for side in sides}
    for side, project in projects.items():
        variables = {} if side == "ablate" else FOR_HYDRA
        commands[side] = Sliced([*sweep, *SIDES[side]], project, **variables)
    going = sides
    while going:
        going = [side for side in going if commands[side].take_turn(SECONDS_PER_TURN[side])]
    for side, command in commands.items():
        print(f"{side}: {command.seconds:.1f} s", flush=True)
    if "ablate" not in sides:
        return
    project = projects["ablate"]
    print(pd.read_csv(project / "report/summary.csv").filter(regex="lr$|^n$|^acc|verdict"))
    command = [sys.executable, *sweep, *SIDES["ablate"], "hydra.sweeper.dry_run=true"]
    print("A repeat:", subprocess.check_output(command, cwd=project, text=True))
    network = project / "src/models/components/simple_dense_net.py"
    network.write_text(network.read_text().replace("ReLU", "GELU"))
    print("After an edit:", subprocess.check_output(command, cwd=project, text=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--template", type=Path, help="without it, the function is timed")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="for the function")
    options = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        if options.template:
            template(options.template, Path(folder), options.sides, options.epochs)
        else:
            empty_function(Path(folder), options.rounds)


if __name__ == "__main__":
    main()
