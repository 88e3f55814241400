"""Runs the real command, and builds real specs and runs from overrides."""

import functools
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ablate.app.mistakes import compose_one
from ablate.cli.main import run
from ablate.spec.placement import Placement
from ablate.tasks.images.task import ImageTask

# A network of a few hundred parameters with a layer of each kind, on 8-pixel digits.
TINY = (
    "dataset=digits",
    "dataset.size=8",
    "model.stages=[{type:conv,filters:[5]},{type:conv,filters:[8]}]",
    "model.head.filters=[16]",
    "model.head.kernel=2",
    "optimizer.lr=0.01",
)
TROUBLESOME = ("activation=relu", "activation._target_=own_layers.Troublesome")


def tiny(*overrides):
    """TINY, with the given overrides in place of its own."""
    return list({each.partition("=")[0]: each for each in (*TINY, *overrides)}.values())


@functools.cache
def job_for(*overrides):
    config = compose_one(list(overrides))
    return ImageTask(config).resolve(config, config.hydra)


def spec_for(*overrides):
    """Of a named data set, which need not be there."""
    config = compose_one(list(overrides))
    return ImageTask(config).spec_without_data(config)


def tiny_job(*overrides):
    return job_for(*tiny(*overrides))


def run_of(job, fast_path=True, device="cpu"):
    from ablate.tasks.images.training.run import Run

    placement = Placement(device=device, threads=1, workers_on_device=1, fast_path=fast_path)
    return Run(job.spec, job.data, placement)


def train(run, epochs=None):
    """Through Lightning, to the end or for some epochs."""
    from ablate.tasks.images.engines.trainer import fit

    class Enough(Exception):
        pass

    def on_epoch():
        if len(run.history) == epochs:
            raise Enough

    try:
        if not run.finished:
            fit(run, lambda share: None, on_epoch)
    except Enough:
        return run
    return run


def in_turns(run, record=None, warn=print):
    """Through the GPU's engine, in a lane."""
    from ablate.tasks.images.engines.gpu.lanes import Lanes
    from ablate.tasks.images.engines.gpu.turns import Engine

    run.clock()  # waits for what was queued outside the lane
    work = Engine(run, warn, record).fit(lambda share: None, lambda: None, usual_epochs=1)
    for _ in Lanes(str(run.device), 1).carry(work):
        pass
    return run


def use_cpu_lanes(monkeypatch, lanes=4):
    """Sweeps then take the GPU's route on the CPU."""

    def place(settings, runs, *_):
        count = min(settings.workers or lanes, runs) if settings.fast_path else None
        own = {"workers_on_device": count or 1, "lanes": count}
        return [Placement(device="cpu", threads=1, fast_path=False, **own)]

    monkeypatch.setattr("ablate.execution.job.place_workers", place)


def probs_of(run, images, views):
    from ablate.tasks.images.training.scoring import predict

    work = predict(run, images, views, run.classifier, lambda count: None)
    try:
        while True:
            next(work)
    except StopIteration as stop:
        return stop.value


def first_batch(run):
    run.start_epoch(learning_rate=0)
    return next(iter(run.datamodule.train_dataloader()))


def first_loss(run):
    return run.classifier.training_step(first_batch(run), 0).item()


@dataclass
class Ran:
    status: int
    out: str
    err: str
    folder: Path

    @property
    def runs(self):
        return pd.read_csv(self.folder / "runs.csv")

    @property
    def summary(self):
        return pd.read_csv(self.folder / "summary.csv")


class Command:
    def __init__(self, folder, capture):
        self.folder, self.capture, self.store, self.sweeps = folder, capture, folder / "store", 0

    def __call__(self, *arguments):
        self.capture.readouterr()
        status = run([str(each) for each in arguments])
        return Ran(status, *self.capture.readouterr(), self.folder / f"sweep{self.sweeps}")

    def arguments(self, *overrides):
        self.sweeps += 1
        own = [f"store={self.store}", f"hydra.sweep.dir={self.folder}/sweep{self.sweeps}"]
        given = {each.partition("=")[0] for each in overrides}
        own = [each for each in [*own, "wandb=disabled"] if each.partition("=")[0] not in given]
        return ["-m", *overrides, *own]

    def sweep(self, *overrides, status=0):
        ran = self(*self.arguments(*overrides))
        assert ran.status == status, ran.out + ran.err
        return ran

    def tiny(self, *overrides, status=0):
        return self.sweep(*tiny("epochs=2", "threads=1", "workers=1", *overrides), status=status)

    def start(self, *overrides, **options):
        """As a process of its own, in its own process group."""
        command = [sys.executable, "-m", "ablate", *self.arguments(*overrides)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, start_new_session=True, **pipes, **options)

    def probs(self, run_id):
        with np.load(self.store / run_id / "predictions.npz") as file:
            return file["test_probs"]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def write_dataset(path, channels=1, classes=4, size=8, train=40, test=20, seed=0):
    """Noise whose brightness gives away its class."""
    random, arrays = np.random.default_rng(seed), {}
    for split, count in (("train", train), ("test", test)):
        arrays[f"y_{split}"] = labels = np.arange(count) % classes
        noise = random.integers(0, 50, (count, size, size, channels))
        arrays[f"x_{split}"] = (noise + labels[:, None, None, None] * 200 // classes).astype(
            "uint8"
        )
    np.savez(path, **arrays, class_names=[f"class {label}" for label in range(classes)])
    return path
