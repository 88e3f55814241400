"""A frozen ResNet-18 over three rates and five seeds, and fine-tuning it on a folder of JPEGs."""

import argparse
import contextlib
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from whole_process import describe_machine, prepared, timed, wall_and_cpu

from ablate.app.mistakes import compose_one
from ablate.forked import forked_map
from ablate.spec.placement import Placement
from ablate.tasks.images.task import ImageTask

MODEL = ("model=timm", "model.name=resnet18.a1_in1k", "model.pretrained=true", "wandb=disabled")
PHOTO_SIZE = (500, 375)


def write_jpegs(folder, count):
    """CIFAR-100's images at the size of a photograph, in ten classes."""
    with np.load(prepared("cifar100")) as data:
        images, labels = data["x_train"][:count], data["y_train"] % 10

    def write(index):
        (path := folder / str(labels[index]) / f"{index}.jpg").parent.mkdir(exist_ok=True)
        Image.fromarray(images[index]).resize(PHOTO_SIZE).save(path)

    folder.mkdir()
    list(forked_map(write, range(count), items_per_process=100))
    return ("dataset=folder", f"dataset.path={folder}")


def frozen(folder, count):
    """Each command starts without features and runs, but with the decoded images and weights."""
    data = write_jpegs(folder / "images", count)
    command = ["-m", "ablate", "-m", *MODEL, *data, "frozen=all", "augmentation=none", "epochs=10"]
    timed([*command, "dry_run=true"], folder)
    seconds = []
    for keys in (["optimizer.lr=1e-3"], ["optimizer.lr=1e-3,3e-3,1e-2", "seed=range(5)"]):
        for path in folder.glob("cache/arrays/*/features/*/*.npy"):
            path.unlink()
        seconds.append(wall_and_cpu([*command, *keys, f"store=store{len(seconds)}"], folder))
    for clock, one, many in zip(("wall", "CPU"), *seconds, strict=True):
        print(f"{count:,} images, {clock}: 1 run {one:.1f} s, 15 {many:.1f} s, {many / one:.2f}×")


def fine_tuning(folder, count, steps):
    """Fetches every batch of an epoch, and then trains on the first few."""
    data = write_jpegs(folder / f"images{count}", count)
    config = compose_one([*MODEL, *data, "augmentation=shift_flip", "batch_size=32", "epochs=2"])
    started = time.perf_counter()
    job = ImageTask(config).resolve(config, config.hydra)
    print(f"{count:,} JPEGs: prepared once in {time.perf_counter() - started:.1f} s")
    # In a process of its own, whose memory is then a worker's.
    worker = multiprocessing.get_context("fork").Process(target=train, args=(job, steps))
    worker.start()
    worker.join()


def train(job, steps):
    from ablate.tasks.images.runtime import tune_process
    from ablate.tasks.images.training.run import Run

    tune_process()
    placement = Placement(device="cpu", threads=1, workers_on_device=1, fast_path=True)
    run, times = Run(job.spec, job.data, placement), []
    run.start_epoch(learning_rate=0)
    started = time.perf_counter()
    batches = sum(1 for _ in run.datamodule.train_dataloader())
    per_batch = (time.perf_counter() - started) / batches
    for _, batch in zip(range(steps + 1), run.datamodule.train_dataloader(), strict=False):
        started = time.perf_counter()
        run.find_gradients(batch)
        run.update()
        times.append(time.perf_counter() - started)
    per_step, memory = np.median(times[1:]), psutil.Process().memory_info()
    print(
        f"  a batch {per_batch * 1000:.0f} ms, a step {per_step * 1000:.0f} ms: data takes "
        f"{per_batch / (per_batch + per_step):.1%}. "
        f"Memory that is not file cache: {(memory.rss - memory.shared) / 1e6:,.0f} MB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frozen", type=int, nargs="*", default=[2000], metavar="IMAGES")
    parser.add_argument("--tuned", type=int, nargs="*", default=[2000, 20_000], metavar="IMAGES")
    parser.add_argument("--steps", type=int, default=5, help="that are timed when fine-tuning")
    arguments = parser.parse_args()
    describe_machine()
    for count in arguments.frozen:
        with scratch_folder() as folder:
            frozen(folder, count)
    with scratch_folder() as folder:
        for count in arguments.tuned:
            fine_tuning(folder, count, arguments.steps)


@contextlib.contextmanager
def scratch_folder():
    os.environ["ABLATE_DATA"] = str(prepared("cifar100").parent)  # or it would move with the cache
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ABLATE_CACHE"] = f"{folder}/cache"
        yield Path(folder)


if __name__ == "__main__":
    main()
