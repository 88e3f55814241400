"""Takes one run from whatever the store holds of it to its result."""

import contextlib
import datetime
import functools
import platform
import subprocess
import time
import uuid
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ablate import __version__
from ablate.errors import summary
from ablate.execution.job import Job, Request, Update
from ablate.forked import temporarily
from ablate.inputs.record import Inputs
from ablate.machine import cpu_name
from ablate.paths import IN_CLONE, PACKAGE
from ablate.spec.metrics import SPLITS
from ablate.spec.placement import Placement
from ablate.store.run import Claimed, StoredRun
from ablate.tasks.images.data.cache import CachedData
from ablate.tasks.images.edits import present_edits
from ablate.tasks.images.engines.gpu.turns import Engine
from ablate.tasks.images.engines.trainer import fit, logged_scores
from ablate.tasks.images.ids import run_id, variant_id
from ablate.tasks.images.job import ImageJob
from ablate.tasks.images.models.build import blank_images, count_parameters
from ablate.tasks.images.models.costs import count_nonzero, trace_layers
from ablate.tasks.images.pruning.start import start_pruned
from ablate.tasks.images.records.data import record_data
from ablate.tasks.images.records.predictions import (
    HELD_OUT_FILE,
    HELD_OUT_SPLITS,
    TRAIN_FILE,
    UPDATES_FILE,
    Predictions,
    copy_predictions,
    read_train,
    write_predictions,
)
from ablate.tasks.images.records.scores import UP_TO_DATE, class_scores, up_to_date
from ablate.tasks.images.report.metrics import DIRECTION, SCORE_NAMES
from ablate.tasks.images.spec import NUMERICS_VERSION
from ablate.tasks.images.training.added_metrics import added_scores
from ablate.tasks.images.training.background import Background, Pause
from ablate.tasks.images.training.checkpoint import (
    checkpoint_writer,
    follower_writer,
    restore,
    weights_writer,
)
from ablate.tasks.images.training.endings import best_epoch
from ablate.tasks.images.training.fine_tuning import start_from
from ablate.tasks.images.training.growing import grow_from
from ablate.tasks.images.training.run import Diverged, Run
from ablate.tasks.images.training.scoring import metrics, predict

WHOLE_WITH = ("history.csv", "weights.safetensors", HELD_OUT_FILE, TRAIN_FILE)
LIBRARIES = ("torch", "torchvision", "torchmetrics", "pytorch-lightning", "numpy", "numba")
BY_FAST_PATH = {"fused_layers", "frozen_features"}
SECONDS_BETWEEN_CHECKPOINTS = 15
"""Where an epoch can take less time than its checkpoint: on a GPU, or on frozen features."""

Tell = Callable[[Update], None]


def train_and_score(
    job: ImageJob,
    request: Request,
    placement: Placement,
    tell: Tell,
    inputs: Callable[[], Inputs | None],
    probe: Callable[[Run], dict[str, Any]],
    background: Background,
) -> Iterator[Pause]:
    """It yields wherever another run on the same GPU may have a turn."""
    spec, data, stored, twin = job.spec, job.data, request.stored, request.twin
    run, provenance, earlier = _resume(job, stored, twin, placement, tell)
    if not run.finished:
        run.datamodule.teacher_probs = _teacher_probs(run, stored)
        run.warm_up()
        if run.features:  # now, or the first epoch's time would hold theirs
            run.features.at(run.splits["train"].rows[:1])
    engine = Engine(run, lambda text: tell(Update("warning", text))) if placement.lanes else None
    leads = run.ranks.leads

    def note_inputs() -> None:
        # Of a run that began without a record, a record would vouch for too much.
        if leads and earlier is not None and (now := inputs()):
            stored.write_inputs(earlier | now)

    if leads:
        stored.begin(_config(job, data), describe(run, provenance))
        record_data(stored, spec, data)
    note_inputs()

    def on_steps(share: float) -> None:
        tell(Update("training", len(run.history) + share))

    next_save, saves_rarely = 0.0, background.is_on or bool(run.features)

    def on_epoch() -> None:
        nonlocal next_save
        if leads and time.monotonic() >= next_save:
            next_save = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS * saves_rarely
            note_inputs()
            writer = checkpoint_writer(run) if run.checkpoint else None
            background.start(_progress_writer(run, stored, writer, stored.checkpoint_path))
        if leads and job.bar and saves_rarely:  # a trial is judged by its stored history
            background.close()
            stored.write_history(run.history)
        tell(Update("epoch", run.history[-1]))

    try:
        if engine and not run.finished:
            yield from engine.fit(on_steps, on_epoch, job.epochs)
        elif not run.finished:
            fit(run, on_steps, on_epoch)
        if leads:
            note_inputs()
            yield from _hand_on(run, job, stored, background)
            writer = _progress_writer(run, stored, weights_writer(run), stored.weights_path)
            yield from background.result_of(writer)
            if rows := run.updates.rows():
                stored.write_rows(UPDATES_FILE, rows)
        # A run that only adds a probe or a metric has the predictions of its twin.
        if twin and _has_same_views(twin, run):
            scores = up_to_date(twin, twin.outcome().result).items()
            predictions, result = None, {key: each for key, each in scores if _is_shared(key)}
        else:
            predictions, result = yield from _score(run, engine, background, tell)
    except Diverged as error:
        note_inputs()
        if leads:
            yield from background.result_of(_progress_writer(run, stored, None, stored.folder))
            stored.diverge(str(error))
        return
    result |= probe(run) if leads else {}
    # Last, since a user's hooks then see the test set, and may no longer change any other result.
    result |= logged_scores(run)
    if leads:
        if predictions:
            yield from background.result_of(lambda: write_predictions(stored.folder, predictions))
        elif twin:
            copy_predictions(twin.folder, stored.folder)
        result |= _costs(run, tell) | added_scores(spec, stored, result)
        note_inputs()
        stored.finish(result, WHOLE_WITH)


def _costs(run: Run, tell: Tell) -> dict[str, int]:
    images = blank_images(run.spec).to(run.device)
    costs = {"nonzero_params": count_nonzero(run.classifier)}
    try:
        # With torch's own functions, since the fast ones multiply less.
        with temporarily(vars(run.classifier), {"around_network": contextlib.nullcontext}):
            layers = trace_layers(run.classifier, images, is_sparse=run.masks is not None)
        costs["flops"] = sum(layer.flops for layer in layers)
    except Exception as error:  # a network that cannot be traced has still been trained
        tell(Update("warning", f"its FLOPs could not be counted ({summary(error)})"))
    return costs


def _config(job: Job, data: CachedData) -> dict[str, Any]:
    assert isinstance(job, ImageJob)
    return {
        "variant": variant_id(job.spec),
        "test_set": data.test_set(job.spec),
        "class_names": data.names_of(job.spec),
        "crop": data.crop,
        "notices": data.notices,
        "choices": job.choices,
        "spec": job.spec.plain(),
    }


def _hand_on(run: Run, job: ImageJob, stored: StoredRun, background: Background) -> Iterator[Pause]:
    """Leaves each follower as a run that was interrupted between its training and its scoring."""
    by_id = {each.id: each for each in job.followers}
    for spec, weights, scores in run.endings.of_followers:
        follower, write = by_id[run_id(spec)], follower_writer(run, weights, scores)
        theirs, began = stored.sibling(follower.id), stored.provenance()
        paths = sorted({*began["fast_paths"], *run.fast_paths})
        with contextlib.suppress(Claimed), theirs.claim():
            if not theirs.has_progress():
                provenance = began | {"fast_paths": paths, "trained_with": stored.id}
                theirs.begin(_config(follower, job.data), provenance)
                yield from background.result_of(functools.partial(write, theirs.weights_path))


def _progress_writer(
    run: Run, stored: StoredRun, write_state: Callable[[Path], None] | None, path: Path
) -> Callable[[], None]:
    history, fast_paths = list(run.history), set(run.fast_paths)

    def write() -> None:
        if write_state:
            write_state(path)
        if history:
            stored.write_history(history)
        # Some are known to work only once the run is under way.
        if new := fast_paths.difference((began := stored.provenance())["fast_paths"]):
            stored.write(
                "provenance.json", began | {"fast_paths": began["fast_paths"] + sorted(new)}
            )

    return write


def _is_shared(key: str) -> bool:
    """Whether twins have this result in common. Probes, added and logged metrics are their own."""
    split, _, name = key.partition("_")
    if "probe" in key or key.startswith(DIRECTION):
        return False
    return split not in SPLITS or name in SCORE_NAMES


def _has_same_views(twin: StoredRun, run: Run) -> bool:
    is_done = twin.outcome().status == "done"
    return is_done and twin.config()["spec"]["tta"] == run.spec.tta.plain()


def _resume(
    job: ImageJob,
    stored: StoredRun,
    twin: StoredRun | None,
    placement: Placement,
    tell: Tell,
) -> tuple[Run, dict[str, Any], Inputs | None]:
    spec, data = job.spec, job.data
    followers = [each.spec for each in job.followers if isinstance(each, ImageJob)]
    sources = [(stored, stored.weights_path), (stored, stored.checkpoint_path)]
    for owner, path in sources + ([(twin, twin.weights_path)] if twin else []):
        if not path.exists():
            continue
        # Other threads or kernels would round differently from the run's first part.
        began = owner.provenance()
        threads = began.get("threads", placement.threads)
        fast_path = bool(BY_FAST_PATH & set(began["fast_paths"])) if began else placement.fast_path
        as_begun = replace(placement, threads=threads, fast_path=fast_path)
        run = Run(spec, data, as_begun, followers)
        if restore(run, path):
            return run, began, owner.inputs()
        tell(Update("warning", f"{path} is damaged, so what it held is computed again"))
    run = Run(spec, data, placement, followers)
    if job.earlier:
        start_pruned(run, stored.sibling(job.earlier.id))
    elif spec.init_from and not spec.pruning:
        source = stored.sibling(spec.init_from)
        if spec.grown:
            grow_from(source, run)
        else:
            start_from(source, run.classifier.network, spec)
    return run, {}, Inputs()


def _teacher_probs(run: Run, stored: StoredRun) -> torch.Tensor | None:
    if not run.spec.teachers:
        return None
    total = np.zeros((len(run.splits["train"]), run.spec.outputs), np.float32)
    for teacher in run.spec.teachers:
        read_train(stored.sibling(teacher).folder).add_to(total)
    return torch.from_numpy(total / total.sum(1, keepdims=True)).to(run.device)


def _score(
    run: Run, engine: Engine | None, background: Background, tell: Tell
) -> Generator[Pause, None, tuple[dict[str, Predictions], dict[str, Any]]]:
    started, scored, total = time.perf_counter(), 0, sum(map(len, run.splits.values()))

    def on_batch(count: int) -> Pause:
        nonlocal scored
        tell(Update("scoring", (scored := scored + count) / total))
        return engine.pause() if engine else None

    logits_of = engine.logits if engine else run.classifier
    result: dict[str, Any] = {}
    predictions = {}
    for name, images in run.splits.items():
        probs = yield from predict(run, images, run.spec.tta, logits_of, on_batch)
        labels = images.labels.cpu()
        if not probs.sum().isfinite():  # asking of each value would copy them all
            raise Diverged("the final predictions hold NaN")
        predictions[name] = Predictions(probs.numpy(), labels.numpy())
        result[f"{name}_images"] = len(images)
        if len(images):
            scores = yield from background.result_of(functools.partial(metrics, probs, labels))
            if name in HELD_OUT_SPLITS:
                by_class = functools.partial(class_scores, predictions[name].blocks)
                scores |= yield from background.result_of(by_class)
            result |= {f"{name}_{key}": value for key, value in scores.items()}
    if engine:
        engine.check_python()
    seconds = sum(row["seconds"] for row in run.history)
    return predictions, {
        "params": count_parameters(run.classifier),
        "epochs": len(run.history),
        **({"best_epoch": best_epoch(run.history)} if run.spec.scored_epoch else {}),
        **result,
        "sec_per_epoch": seconds / len(run.history),
        "total_sec": seconds,
        "score_sec": time.perf_counter() - started,
        **UP_TO_DATE,
    }


def describe(run: Run, began: dict[str, Any]) -> dict[str, Any]:
    """`began` is the record of the run's first part, if it had one."""
    if began:
        now = _software(run.spec.model.kind)["versions"]
        versions = {
            name: old if old.endswith(now.get(name, old)) else f"{old} then {now[name]}"
            for name, old in began["versions"].items()
        }
        return began | {"versions": versions}
    on_gpu = run.device.type == "cuda"
    return {
        "attempt": uuid.uuid4().hex[:8],
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "edits": present_edits(),
        "numerics": NUMERICS_VERSION,
        **_software(run.spec.model.kind),
        "device": torch.cuda.get_device_name(run.device) if on_gpu else cpu_name(),
        "threads": torch.get_num_threads(),
        "workers_on_device": run.placement.workers_on_device,
        "fast_paths": run.fast_paths,
    }


@functools.cache
def _software(model_kind: str) -> dict[str, Any]:
    versions = {"python": platform.python_version(), "ablate": __version__}
    versions |= {name: version(name) for name in (*LIBRARIES, *{model_kind} & {"timm"})}
    return {"versions": versions, "git": _git_state() if IN_CLONE else None}


def _git_state() -> str | None:
    command = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
