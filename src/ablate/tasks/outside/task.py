"""The settings, seeds and revisions of a sweep over a user's function or application."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from omegaconf import DictConfig
from pydantic import Field

from ablate.design.compose import Composer, Task, asks_for_gpus, plain
from ablate.design.overrides import key_of, value_of
from ablate.execution.job import Job
from ablate.paths import default_of
from ablate.spec.base import label, validated
from ablate.spec.digest import digest
from ablate.spec.settings import Settings
from ablate.store.revisions import Revisions
from ablate.store.store import Store

NOT_SETTINGS = ("_target_", "params")
AS_FOR_IMAGES = ("store", "alpha", "design", "dry_run")


class OutsideSettings(Settings):
    timeout: Annotated[float, Field(gt=0)] | None
    gpus: Annotated[int, Field(strict=True, ge=0)] | None

    @classmethod
    def is_setting(cls, key: str) -> bool:
        return False  # they stand apart from the user's keys, under `hydra.sweeper`


def sweeper_settings(sweeper: DictConfig) -> dict[str, Any]:
    """Those that were given."""
    values = plain(sweeper, [key for key in sweeper if key not in NOT_SETTINGS])
    return {key: value for key, value in values.items() if value is not None}


def _orders(value: Any) -> list[Any]:
    """Of the keys of the dicts within it. A hash ignores that, but a chain of steps does not."""
    children = list(value) if isinstance(value, list) else []
    if isinstance(value, dict):
        children = [value[key] for key in sorted(value, key=str)]
    chains = [list(each) for each in children if isinstance(each, dict) and "_target_" not in each]
    return chains + [order for each in children for order in _orders(each)]


class OutsideTask(Task):
    REPLICATE_KEYS = ("seed",)

    def __init__(
        self, config: DictConfig, source: str | None, packages: frozenset[str], seed: Any = 0
    ) -> None:
        """`source` names the first revision, so that other code has other ids in any store."""
        given = sweeper_settings(config.hydra.sweeper)
        wandb = given.pop("wandb", "auto")
        wandb = {"mode": "auto", **wandb} if isinstance(wandb, dict) else {"mode": label(wandb)}
        wandb |= {
            k: given.pop(f"wandb_{k}") for k in ("project", "entity") if f"wandb_{k}" in given
        }
        values: dict[str, Any] = {
            **dict.fromkeys(("workers", "threads", "until", "max_seeds", "timeout", "gpus")),
            **{key: default_of(key) for key in AS_FOR_IMAGES},
            "metric": "auto",
            **given,
            **{key: label(given[key]) for key in ("reference", "store") if key in given},
            "wandb": wandb,
            "trainer": {"accelerator": "auto"},
            "fast_path": False,
            "stale": "stop",
            "gpus_elsewhere": asks_for_gpus(config),
        }
        self.settings = validated(OutsideSettings, values)
        self.packages, self.usual_seed = packages, seed if type(seed) is int and seed >= 0 else 0
        self.search_path = (*sys.path, str(Path.cwd()))
        store = Store.at(self.settings.store)
        self.revisions = Revisions(store, self._family, self._is_ours, lambda _: source)

    def shared_fields(self, spec: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
        """Of the job for this spec, in which `keys` are the user's."""
        spec = {"task": self.NAME, **spec, "order": digest(_orders(keys))}
        return {
            "task": self.NAME,
            "spec": spec,
            "family": self._family(spec),
            "revision": self.revisions.name(spec) or "",
            "packages": self.packages,
            "search_path": self.search_path,
            "timeout": self.settings.timeout,
        }

    def _family(self, spec: dict[str, Any]) -> str:
        own = {key: value for key, value in spec.items() if key not in ("seed", "own_code")}
        return digest(json.loads(json.dumps(own)))  # as stored, where every key is a text

    def _is_ours(self, spec: dict[str, Any]) -> bool:
        return spec.get("task") == self.NAME


class OutsideComposer(Composer):
    """Resolves once for each variant, since the seed is no part of a spec."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.variants: dict[tuple[str, ...], Job] = {}

    def job(self, overrides: Sequence[str]) -> Job:
        *others, seed = overrides
        if (own := tuple(others)) not in self.variants:
            job = self.task.resolve(self.config(own), self.master.hydra)
            choices = self.labels(own, list(map(key_of, own)))
            self.variants[own] = replace(job, overrides=own, choices=choices)
        return replace(self.variants[own], seed=value_of(seed))
