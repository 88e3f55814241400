"""The one call behind `ablate KEY=VALUE ...` and `ablate.run`."""

import argparse
import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from ablate.app.mistakes import explained
from ablate.app.outside import read_call, sweep_function
from ablate.app.yaml_files import reading_yaml
from ablate.errors import UserError
from ablate.paths import CONF
from ablate.tasks.images.options import canonical
from ablate.tasks.outside.task import sweeper_settings


def run_sweep(
    arguments: list[str], function: Callable[..., Any] | None = None
) -> tuple[Path | None, bool]:
    """The sweep's folder, unless Hydra was only asked a question, and whether every run is done.

    `hydra.main` would read `sys.argv`, print errors itself and return nothing.
    """
    flags = _parse(arguments)
    search_path = create_config_search_path(str(CONF))
    if flags.config_dir:
        if not (folder := Path(flags.config_dir).absolute()).is_dir():
            raise UserError(f"--config-dir: there is no folder {folder}.")
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    with explained(), reading_yaml():
        version.setbase("1.3")
        call = read_call(flags.overrides, function)
        name = "function" if call else "config"
        overrides = call.settings if call else canonical(flags.overrides)
        hydra = Hydra.create_main_hydra2("ablate", search_path)
        try:
            if flags.cfg:
                hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
            elif flags.info:
                hydra.show_info(flags.info, name, overrides)
            elif flags.hydra_help:
                hydra.hydra_help(name, get_args_parser(), flags)
            elif call:
                config = _compose(hydra, name, overrides)
                return sweep_function(config, hydra.config_loader, call, arguments)
            else:
                return _sweep(hydra, overrides, arguments)
            return None, True
        finally:
            GlobalHydra.instance().clear()


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = get_args_parser()
    parser.allow_abbrev = False
    flags, unknown = parser.parse_known_intermixed_args(arguments)
    for name, _, value in (each.partition("=") for each in unknown):
        key = name.lstrip("-").replace("-", "_")
        raise UserError(f"There is no flag {name}. Keys are written as {key}={value or 'VALUE'}")
    if flags.config_name or flags.config_path or flags.shell_completion or flags.experimental_rerun:
        raise UserError("Of Hydra's flags, ablate takes --config-dir, --cfg and --info.")
    return flags


def _compose(hydra: Hydra, name: str, overrides: list[str]) -> DictConfig:
    return hydra.compose_config(name, [*overrides, "hydra.mode=MULTIRUN"], RunMode.MULTIRUN, True)


def _sweep(hydra: Hydra, overrides: list[str], arguments: list[str]) -> tuple[Path, bool]:
    """As `Hydra.multirun`, which has no place for a refusal before the sweeper is built."""
    # Here, since a function's sweep needs nothing of the image task.
    from ablate.app.launch import announce_best, is_optuna, prepare_sweeper, run_one

    config = _compose(hydra, "config", overrides)
    is_ours = config.hydra.sweeper._target_.endswith(".AblationSweeper")
    for key in sweeper_settings(config.hydra.sweeper) if is_ours else []:
        raise UserError(f"hydra.sweeper.{key} is for your own application. Here, write {key}=.")
    as_composed = copy.deepcopy(config.hydra.sweeper)
    prepare_sweeper(config)
    (callbacks := Callbacks(config)).on_multirun_start(config=config, config_name="config")
    sweeper = Plugins.instance().instantiate_sweeper(
        config=config,
        hydra_context=HydraContext(hydra.config_loader, callbacks),
        task_function=run_one,
    )
    config.hydra.sweeper = as_composed  # Hydra 1.4 compares it with each job's
    sweeper.command = arguments  # type: ignore[attr-defined]
    is_complete = sweeper.sweep(list(config.hydra.overrides.task)) is not False
    callbacks.on_multirun_end(config=config, config_name="config")
    if is_optuna(config.hydra.sweeper):
        announce_best(config)
    return Path(config.hydra.sweep.dir).expanduser().absolute(), is_complete
