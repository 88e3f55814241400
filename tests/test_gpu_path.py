"""Several runs in turns, and replayed steps. Without a GPU, a tape stands in for the graph."""

import contextlib
import shutil

import numpy as np
import pytest
import torch
from helpers import in_turns, run_of, tiny_job, train, use_cpu_lanes
from recorded import record
from torch import nn

from ablate.execution.job import Declined, Request
from ablate.execution.worker import Turns
from ablate.spec.placement import Placement
from ablate.store.store import Store
from ablate.tasks.images.engines.gpu import compiled
from ablate.tasks.images.engines.gpu.python_state import PythonState
from ablate.tasks.images.runtime import ImageRuntime
from ablate.tasks.images.training.run import Run

SMALL = ("subset=250", "batch_size=32", "precision=fp32", "epochs=3")


@pytest.fixture(autouse=True)
def _without_earlier_runs(monkeypatch):
    """Together they would look like a sweep that is worth compiling."""
    monkeypatch.setattr(compiled, "_compilations", {})


def assert_same_weights(one, other):
    states = (each.classifier.state_dict() for each in (one, other))
    torch.testing.assert_close(*states, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        "augmentation=affine regularization=orthogonality bias=false",
        "recipe=fast augmentation=shift stopping.unaugmented_tail=0.4 bias=false",
        "optimizer=momentum schedule=cosine pooling=stochastic label_smoothing=0.1",
        "recipe=modern mix=both balance=weights gradient_clip=0.5 ema=0.9 scored_epoch=best "
        "label_smoothing=0.1 augmentation=crop+trivialaugment+erasing",
        "mix=cutmix balance=sampling gradient_clip=0.5 ema=0.9 schedule=exponential bias=false "
        "schedule.warmup=1.5 stopping=short stopping.unaugmented_tail=0.4",
    ],
)
def test_replayed_steps_equal_the_trainers(options):
    job = tiny_job(*SMALL, *options.split())
    replayed, ordinary = in_turns(run_of(job, False), record), train(run_of(job, False))
    assert replayed.fast_paths == ["channels_last", "lanes", "cuda_graph"]
    assert_same_weights(replayed, ordinary)
    for ours, theirs in zip(replayed.history, ordinary.history, strict=True):
        assert ours | {"seconds": 0} == pytest.approx(theirs | {"seconds": 0}, rel=1e-4)


class Unreplayable(nn.Module):
    def __init__(self):
        super().__init__()
        self.epochs = 0

    def train(self, mode=True):
        self.epochs += not mode
        return super().train(mode)

    def forward(self, x):
        return x * (1 if self.epochs < 2 else 3)


def test_a_replay_that_comes_to_differ_from_the_eager_step_is_noticed():
    run = run_of(tiny_job(*SMALL, "bias=false"), False)
    run.classifier.network.append(Unreplayable())
    with pytest.raises(Declined, match="another result than the ordinary step"):
        in_turns(run, record)
    assert len(run.history) == 2


def test_a_users_loss_is_replayed():
    loss = ("loss=custom", "loss._target_=own_code.scaled_loss", "+loss.scale=2")
    job = tiny_job(*SMALL, *loss, "bias=false")
    replayed = in_turns(run_of(job, False), record)
    assert "cuda_graph" in replayed.fast_paths
    assert_same_weights(replayed, train(run_of(job, False)))


HABITS = {
    "self.steps += 1": "changes a Python value",
    "Layer.total += 1": "changes a Python value",
    "COUNTS['steps'] += 1": "changes a Python value",
    "settings.step += 1": "changes a Python value",
    "self.count()": "changes a Python value",
    "self.plain.add_(1)": "changes a Python value",
    "self.kept = self.kept + 1": "changes a Python value",
    "self.random.random()": "changes a Python value",
    "x = x * next(self.endless)": "cannot be watched",
    "x = x * random.random()": "draws random numbers",
    "x = x * np.random.rand()": "draws random numbers",
    "self.kept.add_(1); x = x * torch.rand(()) * COUNTS['steps'] * (self.kept > 0)": None,
}
LAYER = """
import random, types, numpy as np, torch
COUNTS, settings = {{"steps": 1}}, types.ModuleType("settings")
settings.step = 0
def counter(count=0):
    def add():
        nonlocal count
        count += 1
    return add
class Layer(torch.nn.Module):
    total = 0
    def __init__(self):
        super().__init__()
        self.steps, self.count, self.plain = 0, counter(), torch.zeros(())
        self.random = np.random.default_rng(0)
        self.endless = (1 for _ in range(999)) if "endless" in {0!r} else None
        self.register_buffer("kept", torch.zeros(()))
    def forward(self, x):
        {0}
        return x
"""


@pytest.mark.parametrize(("habit", "reason"), HABITS.items())
def test_code_is_replayed_only_if_it_does_nothing_in_python(habit, reason):
    exec(LAYER.format(habit), names := {"__name__": "theirs"})
    run = run_of(tiny_job(*SMALL, "epochs=1"), False)
    run.classifier.network.append(names["Layer"]())
    with pytest.raises(Declined, match=reason) if reason else contextlib.nullcontext():
        state = PythonState(run.classifier)
        in_turns(run, record)
        state.check()
    assert reason or "cuda_graph" in run.fast_paths


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_step_that_overflows_in_fp16_changes_no_weight_and_halves_the_scale(optimizer):
    run = run_of(tiny_job(f"optimizer={optimizer}", "precision=fp16"), False)
    run.scaler, batch = torch.amp.GradScaler("cpu", 2.0**40), run.sample_batch()
    before = [each.clone() for each in run.classifier.parameters()]
    run.find_gradients(batch)
    run.update()
    assert all(map(torch.equal, before, run.classifier.parameters()))
    assert run.scaler.get_scale() == 2.0**39
    assert not any(each.any() for state in run.optimizer.state.values() for each in state.values())


def test_a_failed_compiler_is_named_once_and_costs_no_run(monkeypatch):
    monkeypatch.setattr(compiled, "SECONDS_WORTH_COMPILING", 0)
    monkeypatch.setattr("sys.executable", shutil.which("false"))
    warnings = []
    for seed in (0, 1):
        run = in_turns(run_of(tiny_job(*SMALL, f"seed={seed}"), False), warn=warnings.append)
        assert run.finished and run.fast_paths[-1] == "cuda_graph"
    assert warnings == ["going on without torch.compile (status 1)"]


@pytest.mark.slow
def test_a_run_in_a_group_has_the_bits_of_a_run_under_the_trainer(ablate, monkeypatch):
    settings = ("activation=elu,prelu", "seed=0,1", "augmentation=affine", "schedule=cosine")
    ids = ablate.tiny(*settings, *SMALL, "fast_path=false").runs.run_id
    alone = [ablate.probs(each) for each in ids]
    ablate.store = ablate.store.with_name("together")
    use_cpu_lanes(monkeypatch)
    ids = ablate.tiny(*settings, *SMALL, "workers=3").runs.run_id
    np.testing.assert_array_equal([ablate.probs(each) for each in ids], alone)


@pytest.mark.slow
def test_a_run_that_kills_its_worker_fails_alone(ablate, monkeypatch):
    use_cpu_lanes(monkeypatch)
    deadly = ("activation=relu", "activation._target_=own_layers.Deadly", "+activation.at=15,999")
    runs = ablate.tiny(*deadly, "seed=0,1", "workers=4", status=1).runs
    assert list(runs.status) == ["failed", "failed", "done", "done"]


@pytest.mark.slow
def test_fewer_processes_share_a_device_when_memory_runs_out(ablate, monkeypatch):
    use_cpu_lanes(monkeypatch)
    monkeypatch.setattr("ablate.machine.cores", lambda: 3)
    monkeypatch.setattr("ablate.machine.memory_bytes", lambda: 10**11)
    possessive = ("activation=relu", "activation._target_=own_layers.Possessive")
    assert list(ablate.tiny(*possessive, "seed=range(4)", "workers=4").runs.status) == ["done"] * 4


@pytest.mark.slow
@pytest.mark.parametrize(("room", "endings"), [(2, "ok"), (0, "crowded")])
def test_fewer_runs_go_at_once_when_memory_runs_out(tmp_path, monkeypatch, room, endings):
    placement = Placement(device="cpu", threads=1, workers_on_device=4, fast_path=True, lanes=4)
    monkeypatch.setattr("ablate.tasks.images.runtime.tune_process", lambda: None)
    turns = Turns(ImageRuntime(placement, ""), lambda *_: None)
    find_gradients, refusals = Run.find_gradients, []

    def within_memory(run, *arguments):
        if len(turns.active) > room:
            refusals.append(run)
            raise torch.OutOfMemoryError("CUDA out of memory")
        find_gradients(run, *arguments)

    monkeypatch.setattr(Run, "find_gradients", within_memory)
    jobs = [tiny_job(*SMALL, "epochs=6", f"seed={seed}") for seed in range(4)]
    turns.waiting.extend(Request("run", job, Store(tmp_path).run(job.id)) for job in jobs)
    found = []
    while not turns.is_idle:
        found += [ending.kind for _, ending in turns.advance()]
    assert found == [endings] * 4 and len(refusals) == (1 if room else 4)
