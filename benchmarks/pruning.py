"""Times the baseline's inference with all its filters and with a share of them removed."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from whole_process import describe_machine

from ablate.app.mistakes import compose_one
from ablate.spec.placement import Placement
from ablate.tasks.images.models.build import blank_images, count_parameters
from ablate.tasks.images.models.costs import trace_layers
from ablate.tasks.images.runtime import time_inference, tune_process
from ablate.tasks.images.task import ImageTask
from ablate.tasks.images.training.run import Run


def untrained(overrides):
    """Weights do not change the time, and a pruned network's shape follows from its spec."""
    config = compose_one(overrides)
    job = ImageTask(config).resolve(config, config.hydra)
    placement = Placement(device="cpu", threads=1, workers_on_device=1, fast_path=True)
    return Run(job.spec, job.data, placement)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--amount", type=float, default=0.5)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    parser.add_argument("overrides", nargs="*", help="such as model=resnet20")
    arguments = parser.parse_args()
    describe_machine()
    tune_process()
    with tempfile.TemporaryDirectory() as folder:
        images = np.random.default_rng(0).integers(0, 256, (400, 32, 32, 3), np.uint8)
        labels, path = np.arange(400) % 100, Path(folder) / "like_cifar100.npz"
        np.savez(
            path,
            x_train=images[:300],
            y_train=labels[:300],
            x_test=images[300:],
            y_test=labels[300:],
        )
        shared = ["dataset=npz", f"dataset.path={path}", "dataset.size=32", f"data_dir={folder}"]
        shared += arguments.overrides
        pruning = ["pruning=filters", f"pruning.amount={arguments.amount}"]
        runs = {"dense": untrained(shared), "pruned": untrained([*shared, *pruning])}
        for run in runs.values() if arguments.cpu_time else ():
            run.clock = time.thread_time
        # In turns, so that a change in the machine's load reaches both.
        timings = [list(map(time_inference, runs.values())) for _ in range(arguments.repeats)]
    for name, run in runs.items():
        flops = sum(each.flops for each in trace_layers(run.classifier, blank_images(run.spec)))
        print(f"{name}: {count_parameters(run.classifier):,} parameters, {flops:,} FLOPs")
    for key in timings[0][0]:
        dense, pruned = (statistics.median(pair[side][key] for pair in timings) for side in (0, 1))
        print(f"{key}: {dense:.2f} dense, {pruned:.2f} pruned, {dense / pruned:.2f} times as fast")


if __name__ == "__main__":
    main()
