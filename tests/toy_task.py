"""A task with no images, weights or accuracy: the error of a noisy guess."""

from dataclasses import dataclass

import numpy as np

from ablate.design.compose import Task
from ablate.execution.job import Job, Runtime
from ablate.spec.digest import digest


@dataclass(frozen=True, kw_only=True)
class GuessJob(Job):
    RUNTIME = "toy_task:GuessRuntime"

    noise: float

    @property
    def id(self):
        return f"{digest([self.noise, self.seed])}-000000"

    @property
    def variant(self):
        return digest(self.noise)


class GuessRuntime(Runtime):
    def answer(self, request, context):
        if request.action == "run":
            errors = np.random.default_rng(request.job.seed).normal(0, request.job.noise, (2, 500))
            val, test = np.sqrt((errors**2).mean(1)).tolist()
            request.stored.begin({}, {})
            request.stored.finish({"val_rmse": val, "test_rmse": test})
        yield


class GuessTask(Task):
    NAME = "guess"

    def resolve(self, config, hydra):
        return GuessJob(noise=config.noise, seed=config.seed)
