"""`torch.compile` for the runs that it pays for, without making any run wait for the compiler.

Another process compiles and checks a network, which fills torch's cache on disk. The worker then
takes it from there between two epochs. `python -m` on this module is that other process.
"""

import contextlib
import functools
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

import torch

from ablate import machine
from ablate.errors import summary
from ablate.spec.digest import digest
from ablate.tasks.images.engines.gpu.captured import (
    STEPS_UNTIL_TRUSTED,
    Scorer,
    Stepper,
    logits_of,
    recorder_for,
)
from ablate.tasks.images.training.run import Run, loss_of

SECONDS_WORTH_COMPILING = 30.0
SECONDS_WORTH_LOADING = 15.0
"""Of training that is left. Loading from the cache holds up all runs for a few seconds."""
CORES_TO_COMPILE = 4
MOST_NETWORKS = 100
"""In one process, since torch keeps a limited number of compiled forms of a function."""
NOT_COMPILED = (
    "seed", "fold", "folds", "subset", "train_size", "validation", "augmentation", "optimizer",
    "schedule", "stopping", "regularization", "teachers", "tta", "probe", "metrics",
    "metrics_code", "init_from", "grown", "gradient_clip", "ema", "scored_epoch",
)  # fmt: skip


@functools.cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """All runs of one network share the compiled code, as their weights are only its arguments."""
    torch._dynamo.config.recompile_limit = 2 * MOST_NETWORKS
    # With torch's own random numbers, a compiled step can be compared with an eager one.
    options = {"fallback_random": True, "compile_threads": _compile_threads}
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)  # type: ignore[arg-type]


_compile_threads = 1


class Compilation:
    """Of one network at one batch size."""

    def __init__(self) -> None:
        self.first_needed = time.monotonic()
        self.process: subprocess.Popen[bytes] | None = None
        self.is_loaded = self.has_failed = False

    def is_ready(self, run: Run, seconds_left: float, warn: Callable[[str], None]) -> bool:
        """Whether the run should now take the compiled functions. It starts what is due."""
        if self.has_failed or self.is_loaded:
            return not self.has_failed
        # Many short runs are worth as much as a long one, but nothing tells how many will follow.
        seconds = seconds_left + (0 if run.history else time.monotonic() - self.first_needed)
        if self.process is None:
            if seconds >= SECONDS_WORTH_COMPILING and _has_room():
                self._start(run)
        elif status := self.process.poll():
            self.output.seek(0)
            reason = self.output.read().decode(errors="replace").strip().rpartition("\n")[2]
            self.fail(reason or f"status {status}", warn)
        elif status == 0:
            self.is_loaded = seconds >= SECONDS_WORTH_LOADING
        return self.is_loaded

    def fail(self, reason: str, warn: Callable[[str], None]) -> None:
        if not self.has_failed:
            warn(f"going on without torch.compile ({reason})")
        self.has_failed = True

    def _start(self, run: Run) -> None:
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=self.output,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            pickle.dump((run.given_spec, run.data, run.placement), self.process.stdin)
            self.process.stdin.flush()


_compilations: dict[str, Compilation] = {}


def compilation_of(run: Run) -> Compilation | None:
    spec: dict[str, Any] = run.spec.plain() | dict.fromkeys((*NOT_COMPILED, "pruned_from"))
    pruning = spec.pop("pruning", {})  # masks are outside the compiled part
    key = digest([spec, pruning["amount"] if pruning.get("kind") == "filters" else None])
    if key not in _compilations and len(_compilations) < MOST_NETWORKS:
        _compilations[key] = Compilation()
    return _compilations.get(key)


def _has_room() -> bool:
    busy = sum(bool(c.process and c.process.poll() is None) for c in _compilations.values())
    return busy < max(machine.cores() // CORES_TO_COMPILE, 1)


def compile_and_check(run: Run) -> None:
    """This spoils the run."""
    record = recorder_for(run.device)
    stepper, scorer, batch = Stepper(run, record), Scorer(run, record), run.sample_batch()
    stepper.use(compiled(loss_of))
    scorer.use(compiled(logits_of))
    for _ in range(STEPS_UNTIL_TRUSTED):
        stepper.step(batch)
    run.classifier.eval()
    with torch.no_grad():
        scorer(batch[0][torch.arange(scorer.batch_size) % len(batch[0])])


def _exit_with_worker() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    global _compile_threads
    _compile_threads = min(machine.cores(), CORES_TO_COMPILE)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(_compile_threads)
    os.nice(10)
    try:
        spec, data, placement = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_exit_with_worker, daemon=True).start()
        on_gpu = placement.device != "cpu"
        with torch.cuda.stream(torch.cuda.Stream(placement.device) if on_gpu else None):
            compile_and_check(Run(spec, data, placement))
    except Exception as error:
        print(f"\n{summary(error)}")
        sys.exit(1)


if __name__ == "__main__":
    _main()
