"""What can be told of a user's code from a spec and the source, before any of it has run."""

import ast
import functools
import re
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ablate.errors import UserError
from ablate.inputs.record import bare_tree
from ablate.spec.digest import digest

BUILT_IN = {"torch", "ablate"}
# Code that keeps to these, and to none of the words below, depends on nothing but its source.
SELF_CONTAINED = BUILT_IN | {
    *("torchvision", "torchmetrics", "pytorch_lightning", "numpy", "__future__", "abc", "copy"),
    *("collections", "dataclasses", "enum", "functools", "itertools", "math", "random", "typing"),
}
MAY_READ = re.compile(
    r"\b(open|exec|__import__|load\w*|from_?file|genfromtxt|memmap|hub|io|weights|pretrained)\b"
    # Version 0.2.1 did not run these as Lightning does.
    r"|WeightAveraging|estimated_stepping_batches|validation_step|on_validation"
)


def targets(value: Any) -> Iterator[str]:
    for component in _components(value):
        yield from (str(each["_target_"]) for each in _dicts(component) if "_target_" in each)


def argument_texts(value: Any) -> Iterator[str]:
    """The texts that are passed to any `_target_`."""
    return (text for component in _components(value) for text in _texts(component))


def has_own_code(spec: dict[str, Any]) -> bool:
    """Whether a run calls anything but ablate's and torch's classes with plain arguments."""
    named = list(targets(spec))
    return len(named) > len(list(_components(spec))) or not set(map(_top, named)) <= BUILT_IN


def source_digest(spec: dict[str, Any]) -> str | None:
    """Over each `_target_`'s package and what that imports, leaving out installed libraries."""
    own = {name: texts for name, texts in _sources(spec).items() if texts}
    return digest(own) if own else None


def imported_packages(spec: dict[str, Any]) -> set[str]:
    """Those that the `_target_`s and their own source name, as far as that can be read."""
    try:
        return set(_sources(spec))
    except UserError:  # perhaps about a file that no run imports
        return set(map(_top, targets(spec)))


def is_self_contained(spec: dict[str, Any]) -> bool:
    """Whether `source_digest` surely covers all that the run's code depends on."""
    sources = _sources(spec)
    texts = [*argument_texts(spec), *(text for each in sources.values() for text in each)]
    return (
        {name for name, found in sources.items() if not found} <= SELF_CONTAINED
        and len(list(targets(spec))) == len(list(_components(spec)))
        and not any(MAY_READ.search(text) for text in texts)
        and not any("/" in text or Path(text).is_file() for text in argument_texts(spec))
    )


def _components(value: Any) -> Iterator[dict[str, Any]]:
    """The outermost mappings that have a `_target_`."""
    if isinstance(value, dict) and "_target_" in value:
        yield value
    else:
        yield from (each for item in _children(value) for each in _components(item))


def _dicts(value: Any) -> Iterator[dict[str, Any]]:
    yield from [value] if isinstance(value, dict) else []
    yield from (each for item in _children(value) for each in _dicts(item))


def _texts(value: Any) -> Iterator[str]:
    yield from [value] if isinstance(value, str) else []
    yield from (each for item in _children(value) for each in _texts(item))


def _children(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if type(value) is list else []


def _top(target: str) -> str:
    return target.replace(":", ".").partition(".")[0]


def _sources(spec: dict[str, Any]) -> dict[str, list[str]]:
    waiting = set(map(_top, targets(spec)))
    sources: dict[str, list[str]] = {}
    while waiting:
        name = waiting.pop()
        files = [_read(path, path.stat().st_ctime_ns) for path in _own_files(name)]
        sources[name] = [text for text, _ in files]
        waiting |= {each for _, imports in files for each in imports} - set(sources)
    return sources


def _own_files(name: str) -> list[Path]:
    if name == "ablate" or name in sys.stdlib_module_names:
        return []
    found = PathFinder.find_spec(name, [*sys.path, str(Path.cwd())])
    places = (found.submodule_search_locations or [str(found.origin)]) if found else []
    installed = [sysconfig.get_path(kind) for kind in ("purelib", "platlib")]
    own = [
        path
        for path in map(Path, places)
        if not any(map(path.is_relative_to, installed)) and "site-packages" not in path.parts
    ]
    files = (file for path in own for file in (path.rglob("*.py") if path.is_dir() else [path]))
    return sorted(file for file in files if file.suffix == ".py" and file.is_file())


@functools.cache
def _read(path: Path, changed: int) -> tuple[str, set[str]]:
    """A file's bare source, and the packages that it imports."""
    try:
        tree = bare_tree(path)
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}.") from error
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return ast.unparse(tree), set(map(_top, names))
