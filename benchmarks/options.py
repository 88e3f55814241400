"""Times a training step under every option: ablate's workers beside a plain Lightning run.

ablate gets a process per core, as in a sweep. The plain side is the same network of torch's own
layers in fp32, on all cores, with torchvision's transforms in a DataLoader. The last column is the
share of ablate's step that its convolutions and matrix products take. Run this on an idle machine.
"""

import argparse
import contextlib
import itertools
import logging
import math
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import pytorch_lightning as pl
import torch
from plain_lightning import Images
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.transforms import v2
from whole_process import describe_machine

from ablate import machine
from ablate.app.mistakes import compose_one
from ablate.execution.processes import CONTEXT, forking_from, start_fork_server
from ablate.spec.placement import Placement
from ablate.tasks.images.engines import trainer
from ablate.tasks.images.engines.cpu import winograd
from ablate.tasks.images.job import ImageJob
from ablate.tasks.images.models.build import build_network, kernels
from ablate.tasks.images.options import groups
from ablate.tasks.images.task import ImageTask
from ablate.tasks.images.training import optimizers as regularization
from ablate.tasks.images.training.optimizers import build_optimizer
from ablate.tasks.images.training.run import Run

GROUPS = (
    *("activation", "pooling", "bias", "batchnorm", "color_transform", "regularization"),
    *("augmentation", "optimizer", "model"),
)
INGREDIENTS = (
    "recipe=modern augmentation=crop+flip+trivialaugment+erasing label_smoothing=0.1 "
    "mix=both gradient_clip=1 ema=0.999"
)
OTHERS = (
    *(f"batch_size={size}" for size in (8, 16, 32, 128)),
    *("label_smoothing=0.1", "dropout=none", "dataset.size=96"),
    *("model=resnet18", "model=custom model._target_=own_resnet.ResNet20"),
    *(f"model={name} {INGREDIENTS}" for name in ("resnet20", "resnet18_cifar")),
)
WARM_UP_STEPS = 2


class Enough(Exception):
    pass


class Stopwatch(pl.Callback):
    """Ends training once it has timed a few steps and some seconds."""

    def __init__(self, seconds):
        self.seconds, self.marks = seconds, []

    def on_train_batch_end(self, *_):
        self.marks.append(time.perf_counter())
        timed = self.marks[WARM_UP_STEPS - 1 :]
        if len(timed) > 3 and timed[-1] - timed[0] > self.seconds:
            raise Enough

    @property
    def step_seconds(self):
        timed = self.marks[WARM_UP_STEPS - 1 :]
        return statistics.median(after - before for before, after in itertools.pairwise(timed))


class Products(TorchDispatchMode):
    seconds = 0.0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        counts = any(name in str(operation) for name in ("convolution", "mm.", "mm_."))
        return (self.timed(operation) if counts else operation)(*args, **(kwargs or {}))

    def timed(self, function):
        def call(*args, **kwargs):
            started = time.perf_counter()
            result = function(*args, **kwargs)
            self.seconds += time.perf_counter() - started
            return result

        return call


def time_ours(job, seconds, barrier):
    from ablate.tasks.images.runtime import tune_process

    tune_process()
    run = Run(
        job.spec, job.data, Placement(device="cpu", threads=1, workers_on_device=1, fast_path=True)
    )
    watch = Stopwatch(seconds)
    run.module.configure_callbacks = lambda: [watch]
    run.warm_up()
    barrier.wait()
    with contextlib.suppress(Enough):
        trainer.fit(run, lambda share: None, lambda: None)
    products = []
    for _ in range(2):
        mode = Products()
        loops = {name: mode.timed(getattr(winograd, name)) for name in ("_forward", "_backward")}
        with mode, mock.patch.multiple(winograd, **loops):
            run.find_gradients(run.sample_batch())
        products.append(mode.seconds)
    return watch.step_seconds, min(products)


class Plain(pl.LightningModule):
    def __init__(self, spec):
        super().__init__()
        self.spec, self.network = spec, build_network(spec)
        if spec.mix:
            kinds = {"mixup": [v2.MixUp], "cutmix": [v2.CutMix], "both": [v2.MixUp, v2.CutMix]}
            options = {"alpha": spec.mix.alpha, "num_classes": spec.outputs}
            self.mix = v2.RandomChoice([each(**options) for each in kinds[spec.mix.kind]])

    def training_step(self, batch):
        batch = self.mix(*batch) if self.spec.mix else batch
        smoothing = self.spec.label_smoothing.amount if self.spec.label_smoothing else 0.0
        loss = torch.nn.functional.cross_entropy(
            self.network(batch[0]), batch[1], label_smoothing=smoothing
        )
        if self.spec.regularization and self.spec.regularization.kind != "l2":
            return loss + regularization.penalty(self.spec.regularization, kernels(self))
        return loss

    def configure_optimizers(self):
        if self.spec.optimizer.target.endswith("KerasAdam"):
            return torch.optim.Adam(self.parameters(), 1e-4, weight_decay=2e-4)
        return build_optimizer(self.spec.optimizer, self)


def torchvision_transform(jitter, size):
    steps = [v2.RandomResizedCrop(size, (jitter.resized_crop, 1))] if jitter.resized_crop else []
    steps += [transforms.RandomHorizontalFlip()] * jitter.flip
    steps += [transforms.RandomVerticalFlip()] * jitter.vertical_flip
    if jitter.rotation or jitter.zoom or jitter.shear:
        scale = 1 - jitter.zoom, 1 + jitter.zoom
        shear = math.degrees(jitter.shear)
        steps.append(transforms.RandomAffine(jitter.rotation, [jitter.shift] * 2, scale, shear))
    elif jitter.shift:
        steps.append(transforms.RandomCrop(size, round(jitter.shift * size), padding_mode="edge"))
    if jitter.elastic:
        steps.append(transforms.ElasticTransform(sigma=2.0))
    if jitter.policy == "randaugment":
        steps.append(transforms.RandAugment(jitter.operations, jitter.magnitude))
    elif jitter.policy:
        steps.append(transforms.TrivialAugmentWide())
    colors = [
        jitter.brightness or jitter.channel_shift,
        jitter.contrast,
        jitter.saturation,
        jitter.hue,
    ]
    if any(colors := [0.3, 0, 0.3, 0.2] if jitter.hsv else colors):
        steps.append(transforms.ColorJitter(*colors))
    noise = [v2.GaussianNoise(sigma=jitter.noise)] if jitter.noise else []
    erasing = [transforms.RandomErasing(jitter.erasing, value="random")] if jitter.erasing else []
    return transforms.Compose([*steps, transforms.ToTensor(), *noise, *erasing])


def time_plain(job, seconds):
    torch.set_num_threads(machine.cores())
    transform = torchvision_transform(job.spec.augmentation, job.spec.dataset.size)
    images = Images(job.data.load("images"), job.data.load("labels"), transform)
    watch = Stopwatch(seconds)
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_checkpointing"), False)
    averages = [pl.callbacks.EMAWeightAveraging(decay=job.spec.ema)] if job.spec.ema else []
    plain = pl.Trainer(
        accelerator="cpu",
        callbacks=[*averages, watch],
        gradient_clip_val=job.spec.gradient_clip,
        enable_model_summary=False,
        **quiet,
    )
    with contextlib.suppress(Enough):
        plain.fit(Plain(job.spec), DataLoader(images, job.spec.batch_size, shuffle=True))
    return watch.step_seconds


def main():
    everything = [
        f"{group}={option}"
        for group in GROUPS
        for option in groups()[group]
        if option not in ("native", "custom", "torchvision", "timm")
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("options", nargs="*", default=[*everything, *OTHERS])
    parser.add_argument("--seconds", type=float, default=2, help="for each side of each option")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    describe_machine()
    print(f"{'images/s':<30}{'ablate':>8}{'plain':>8}{'ratio':>7}{'products':>10}")
    server = forking_from(start_fork_server(ImageJob.PRELOAD))
    cores, seen = machine.cores(), set()
    with server, CONTEXT.Manager() as manager, ProcessPoolExecutor(cores, CONTEXT) as workers:
        barrier = manager.Barrier(cores)
        for option in arguments.options:
            config = compose_one(option.split())
            job = ImageTask(config).resolve(config, config.hydra)
            if job.id in seen:  # each group's default is the same run
                continue
            seen.add(job.id)
            calls = [
                workers.submit(time_ours, job, arguments.seconds, barrier) for _ in range(cores)
            ]
            steps, products = zip(*(call.result() for call in calls), strict=True)
            ours = sum(job.spec.batch_size / step for step in steps)
            plain = job.spec.batch_size / time_plain(job, arguments.seconds)
            share = sum(products) / sum(steps)
            print(
                f"{option[:29]:<30}{ours:>8,.0f}{plain:>8,.0f}{ours / plain:>7.2f}{share:>10.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
