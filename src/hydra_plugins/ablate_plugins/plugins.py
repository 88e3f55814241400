"""Hydra's side of ablate. Every Hydra app imports this, so the rest is imported on use."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class PlanLauncher(Launcher):
    """Sees a whole batch of jobs, and trains only what the store lacks."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        from ablate.sweep.jobs import Composer

        self.composer = Composer(hydra_context.config_loader, config)

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from ablate.sweep.launch import launch

        return launch(self.composer, job_overrides)


class AblationSweeper(Sweeper):
    """Chooses the variants and seeds, and reports on them."""

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        self.preset = [f"{key}={value}" for key, value in (params or {}).items()]

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )
        self.launched = 0

    def sweep(self, arguments: list[str]) -> None:
        from ablate.sweep.conduct import Sweep
        from ablate.sweep.design import Design
        from ablate.sweep.jobs import Composer

        assert self.hydra_context and self.config
        composer = Composer(self.hydra_context.config_loader, self.config)
        design = Design(composer, self.preset, arguments)
        folder = Path(self.config.hydra.sweep.dir).expanduser()
        if design.settings.experiment and design.settings.experiment.kind != "training":
            from ablate.sweep.describe import describe

            return describe(design, folder)
        other_launcher = None if isinstance(self.launcher, PlanLauncher) else self._launch
        if not Sweep(design, folder, other_launcher).conduct():
            raise SystemExit(1)

    def _launch(self, launches: Any) -> None:
        assert self.launcher
        # What became of each run is read from the store, not from what is returned.
        self.launcher.launch([list(overrides) for overrides in launches], self.launched)
        self.launched += len(launches)
