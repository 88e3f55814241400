"""The image task in a worker: it rehearses, trains and times runs, each in a lane of the device."""

import contextlib
import functools
import multiprocessing
import signal
import statistics
import sys
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import torch
from pytorch_lightning.utilities.exceptions import SIGTERMException

from ablate.execution.job import Context, Request, Runtime, Update
from ablate.machine import keep_freed_memory
from ablate.spec.placement import Placement
from ablate.tasks.images.classifier import ImageClassifier
from ablate.tasks.images.data.augment import NONE, augment
from ablate.tasks.images.engines.cpu.swap import with_fallback
from ablate.tasks.images.engines.gpu.lanes import Lanes
from ablate.tasks.images.engines.gpu.turns import Engine
from ablate.tasks.images.engines.trainer import check_setup
from ablate.tasks.images.job import ImageJob
from ablate.tasks.images.pruning.start import try_cut
from ablate.tasks.images.records.predictions import INFERENCE_FILE
from ablate.tasks.images.spec import without_metrics
from ablate.tasks.images.training.added_metrics import try_metrics
from ablate.tasks.images.training.background import Background, Pause
from ablate.tasks.images.training.checkpoint import restore
from ablate.tasks.images.training.fine_tuning import start_from
from ablate.tasks.images.training.lifecycle import train_and_score
from ablate.tasks.images.training.ranks import Ranks, join_group
from ablate.tasks.images.training.run import Run
from ablate.tasks.images.training.weights import copy_for_writing, weights_of


class ImageRuntime(Runtime):
    OUT_OF_MEMORY = (torch.OutOfMemoryError,)

    def __init__(self, placement: Placement, meeting_file: str) -> None:
        super().__init__(placement, meeting_file)
        tune_process()
        if sys.platform == "linux":  # so that what a DataLoader's processes read is watched too
            multiprocessing.set_start_method("fork", force=True)
        if placement.group:
            join_group(placement, meeting_file)
        self.lanes = Lanes(placement.device, placement.lanes)
        self.timings: dict[str, dict[str, float]] = {}

    def answer(self, request: Request, context: Context) -> Generator[None, None, Any]:
        def warn(text: str) -> None:
            context.tell(Update("warning", text))

        wants_kernels = self.placement.fast_path and self.placement.device == "cpu"
        work = functools.partial(self._work, request, context)
        try:
            return (
                yield from self.lanes.carry(with_fallback(work, warn if wants_kernels else None))
            )
        except SIGTERMException:  # Lightning would exit with status 0
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    def has_room(self) -> bool:
        return self.lanes.has_room()

    def tidy(self) -> None:
        self.lanes.tidy()

    def from_lead(self, value: Any) -> Any:
        return Ranks.of(self.placement).from_lead(value)

    def _work(self, request: Request, context: Context) -> Generator[Pause, None, Any]:
        job, stored = request.job, request.stored
        assert isinstance(job, ImageJob)
        inputs = context.watch(without_metrics(job.spec).plain())
        if request.action == "run":
            probe = functools.partial(_probe, job)
            is_shared = self.placement.device != "cpu" or bool(self.placement.lanes)
            with contextlib.closing(Background(is_on=is_shared)) as background:
                arguments = (job, request, self.placement, context.tell, inputs, probe, background)
                return (yield from train_and_score(*arguments))
        run = Run(job.spec, job.data, replace(self.placement, group=()))
        if request.action == "time":
            if not restore(run, stored.weights_path):
                raise ValueError(f"{stored.weights_path} is damaged")
            # Variants that differ only in their head's training are as fast as each other.
            key = run.features.key() if run.features else job.id
            if key not in self.timings:
                self.timings[key] = time_inference(run)
            timings = {**self.timings[key], "threads": self.placement.threads}
            return stored.write(INFERENCE_FILE, timings)
        # So that a mistake shows before any training.
        try_metrics(job.spec, job.judged_by)
        if job.earlier:
            try_cut(run, job.earlier.spec)
        if job.spec.init_from and not (job.spec.pruning or job.spec.grown):
            start_from(stored.sibling(job.spec.init_from), run.classifier.network, job.spec)
        if job.spec.probe:
            # Here and below on use, since importing scikit-learn takes half a second.
            from ablate.tasks.images.transfer.probe import probe_splits

            probe_splits(job.spec, job.probe_data)
        return [seconds / (job.spec.devices or 1) for seconds in rehearse(run)]


def _probe(job: ImageJob, run: Run) -> dict[str, Any]:
    if job.spec.probe is None:
        return {}
    from ablate.tasks.images.transfer.probe import probe

    return probe(run, job.probe_data)


def tune_process() -> None:
    # Decayed weights and their moments end up denormal, which some CPUs handle very slowly.
    torch.set_flush_denormal(True)
    keep_freed_memory()


def rehearse(run: Run) -> tuple[float, float]:
    """Seconds for one epoch and for the final scoring, from a few steps. This spoils the run."""
    copy_for_writing(weights_of(run.classifier), {})  # refuses what could not be stored
    run.warm_up()
    if run.features:
        run.features.pretend()
    engine = Engine(run) if run.placement.lanes else None
    if run.has_own_hooks:
        check_setup(run)
        run.classifier.to(run.device)
    batch = run.sample_batch()

    def step() -> None:
        if type(run.module) is not ImageClassifier:  # a user's step may need its `Trainer`
            return run.warm_up(run.spec.batch_size)
        run.find_gradients(batch)
        run.update()

    sizes = {name: len(images) for name, images in run.splits.items()}
    if engine and len(batch[1]) == run.spec.batch_size:
        per_step = engine.step_seconds(batch)
    else:
        per_step = _seconds(run, step, repeats=3, budget=0.1)
    training = per_step * len(run.datamodule.train_bounds())
    sample = min(
        32 if run.device.type == "cpu" else run.splits["train"].scoring_batch_size, sizes["train"]
    )
    per_image = _inference_seconds(run, sample, repeats=2, budget=0.02) / sample
    per_image *= run.placement.lanes or 1  # each of them fills the GPU
    views = run.spec.tta.views * (2 if run.spec.tta.mirror else 1)
    if run.features:  # which stand in for one view, and are left out as all runs share them
        return training, per_image * sum(sizes.values()) * (views - 1)
    return training + per_image * sizes["val"], per_image * sum(sizes.values()) * views


def time_inference(run: Run) -> dict[str, float]:
    return {
        f"infer_{count}_ms": 1000 * _inference_seconds(run, count, repeats=9, budget=0.1)
        for count in (1, 128)
    }


@torch.no_grad()
def _inference_seconds(run: Run, count: int, repeats: int, budget: float) -> float:
    train = run.splits["train"]
    images = train.images(torch.arange(count, device=run.device) % len(train))
    run.classifier.eval()
    draws = torch.Generator()
    return _seconds(run, lambda: run.classifier(augment(images, NONE, draws)), repeats, budget)


def _seconds(run: Run, action: Callable[[], object], repeats: int, budget: float) -> float:
    """The median after a warm-up call, over `repeats` calls or as many as fit the budget."""
    action()
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        started = run.clock()
        action()
        times.append(run.clock() - started)
    return statistics.median(times)
