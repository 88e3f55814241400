"""Images per second on one GPU: ablate, plain Lightning, and Lightning tuned to fill the GPU.

All train the thesis's baseline on made-up images of CIFAR-100's shape and number, so nothing is
downloaded. ablate starts with empty caches. Without a GPU this runs on the CPU, in small.
"""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.profiler import ProfilerActivity, profile
from whole_process import HERE, describe_machine, timed

from ablate import machine
from ablate.app.mistakes import compose_one
from ablate.spec.placement import Placement
from ablate.tasks.images.engines.gpu.captured import STEPS_UNTIL_TRUSTED, Stepper, recorder_for
from ablate.tasks.images.engines.gpu.compiled import compiled
from ablate.tasks.images.task import ImageTask
from ablate.tasks.images.training.run import Run, loss_of

ON_GPU = torch.cuda.is_available()
DEVICE = "gpu" if ON_GPU else "cpu"
IMAGES = 50_000 if ON_GPU else 1_000
TRAINING_IMAGES = IMAGES * 0.9
PRECISION = (
    "fp32" if not ON_GPU else "bf16" if torch.cuda.get_device_capability()[0] > 7 else "fp16"
)


def write_data(path):
    """Each class is a pattern under much noise."""
    random, arrays = np.random.default_rng(0), {}
    patterns = random.integers(0, 40, (100, 4, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    for split, count in (("train", IMAGES), ("test", IMAGES // 5)):
        arrays[f"y_{split}"] = labels = np.arange(count) % 100
        noise = random.integers(0, 216, (count, 32, 32, 3), np.uint8)
        arrays[f"x_{split}"] = noise + patterns[labels]
    np.savez(path, **arrays)


def time_lightning(data, folder, processes, *settings):
    """One run in each process. Its first epoch includes the start of CUDA and of the loaders."""
    folder.mkdir()
    loaders = min(machine.cores() // processes - 1, 8) if ON_GPU else 0
    command = [HERE / "plain_lightning.py", f"data='{data}'", f"out='{folder}'", *settings]
    command += [f"accelerator={DEVICE}", f"loader_workers={loaders}", "epochs=2"]
    with ThreadPoolExecutor(processes) as threads:
        list(threads.map(lambda seed: timed([*command, f"seed={seed}"], folder), range(processes)))
    runs = pd.read_json(folder / "scores.jsonl", lines=True)
    return sum(TRAINING_IMAGES / seconds[-1] for seconds in runs.seconds), runs.val_acc.mean()


def time_ablate(settings, folder, seeds):
    command = ["-m", "ablate", "-m", *settings, f"seed=range({seeds})", "hydra.sweep.dir=sweep"]
    seconds = timed([*command, "store=runs"], folder)
    ids = pd.read_csv(folder / "sweep/runs.csv").run_id
    return seconds, [pd.read_csv(folder / "runs" / each / "history.csv") for each in ids]


def rate_between(histories, start, stop):
    """Over a share of the time in which all runs were training."""
    ends = [np.r_[0, each.seconds.cumsum()] for each in histories]
    times = np.array([start, stop]) * min(each[-1] for each in ends)
    epochs = sum(np.interp(times, each, np.arange(len(each))) for each in ends)
    return (np.diff(epochs) / np.diff(times)).item() * TRAINING_IMAGES


def print_kernels(settings, is_compiled, most):
    config = compose_one(settings)
    job, device = ImageTask(config).resolve(config, config.hydra), "cuda:0" if ON_GPU else "cpu"
    with torch.cuda.stream(torch.cuda.Stream() if ON_GPU else None):
        placement = Placement(device=device, threads=1, workers_on_device=1, fast_path=False)
        run = Run(job.spec, job.data, placement)
        stepper, batch = Stepper(run, recorder_for(run.device)), run.sample_batch()
        stepper.use(compiled(loss_of) if is_compiled else loss_of)
        for _ in range(STEPS_UNTIL_TRUSTED):
            stepper.step(batch)
        run.clock()
        with profile(
            activities=[ProfilerActivity.CUDA if ON_GPU else ProfilerActivity.CPU]
        ) as seen:
            stepper.step(batch)
            run.clock()
    kind = "self_device_time_total" if ON_GPU else "self_cpu_time_total"
    kernels = [(getattr(each, kind), each.count, each.key) for each in seen.key_averages()]
    kernels = sorted((each for each in kernels if each[0]), reverse=True)
    total, count = (sum(each[column] for each in kernels) for column in (0, 1))
    print(f"One {'compiled ' * is_compiled}step alone: {count} kernels, {total:.0f} µs")
    for microseconds, calls, name in kernels[:most]:
        print(f"{microseconds:7.0f} µs {calls:3}× {name[:100]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--epochs", type=int, default=50 if PRECISION == "bf16" else 4 if ON_GPU else 2
    )
    parser.add_argument("--seeds", type=int, default=10 if ON_GPU else 2)
    parser.add_argument("--kernels", type=int, default=12, help="how many to list")
    options = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(data := folder / "data.npz")
        os.environ.update(ABLATE_CACHE=f"{name}/cache", TORCHINDUCTOR_CACHE_DIR=f"{name}/compiled")
        os.environ.update({} if ON_GPU else {"OMP_NUM_THREADS": "1"})
        settings = ["dataset=npz", f"dataset.path='{data}'", "augmentation=shift_flip", "tta=none"]
        settings += [f"epochs={options.epochs}", f"precision={PRECISION}", "wandb=disabled"]
        settings += [] if ON_GPU else ["fast_path=false"]  # Numba would compile for a minute
        seconds, histories = time_ablate(settings, folder, options.seeds)
        whole = options.seeds * options.epochs * TRAINING_IMAGES / seconds
        ours = rate_between(histories, 0.7, 0.95)
        print(f"ablate, {options.seeds} seeds of {options.epochs} epochs in {seconds:.0f} s")
        print(f"{whole:9,.0f} images/s over the whole command")
        print(f"{rate_between(histories, 0.08, 0.2):9,.0f} images/s early in the training")
        accuracy = np.mean([each.val_acc[1] for each in histories])
        print(f"{ours:9,.0f} images/s late in it; {accuracy:.1%} right after two epochs")
        half = {"bf16": "bf16-mixed", "fp16": "16-mixed", "fp32": "32-true"}[PRECISION]
        processes = min(max(machine.cores() // 3, 2), 6)
        tuned = (
            f"Lightning, {half}, {processes} processes",
            processes,
            "tuned=true",
            f"precision={half}",
        )
        for title, count, *more in (("plain Lightning", 1), tuned):
            rate, accuracy = time_lightning(data, folder / str(count), count, *more)
            print(
                f"{title}\n{rate:9,.0f} images/s in its second epoch; {accuracy:.1%} right after it"
            )
            print(f"          ablate is {ours / rate:.1f}× late, {whole / rate:.1f}× as a whole")
        provenance = next(folder.glob("runs/*/provenance.json")).read_text()
        print_kernels(settings, '"compiled"' in provenance, options.kernels)


if __name__ == "__main__":
    main()
