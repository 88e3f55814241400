"""Spreads Hydra's composing, which takes 0.1 s a variant, over the cores."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from ablate import machine

Item, Result = TypeVar("Item"), TypeVar("Result")
ITEMS_PER_PROCESS = 16

_function: Callable[[Any], Any]


def forked_map(function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """The children inherit `function`, so it need not be picklable. Its results must be."""
    global _function
    processes = min(machine.cores(), len(items) // ITEMS_PER_PROCESS)
    if processes < 2:
        return list(map(function, items))
    # The first one here, which prepares the data and meets most mistakes.
    first, _function = function(items[0]), function
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as children:
        return [first, *children.map(_call, items[1:])]


def _call(item: Any) -> Any:
    return _function(item)
