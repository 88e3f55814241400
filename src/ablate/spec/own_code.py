"""A hash of the user's own code that a spec names, so that no edit is answered from the store."""

import ast
import functools
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ablate.errors import UserError
from ablate.spec.identity import bare_source, digest


def own_code_digest(config: dict[str, Any]) -> str | None:
    """Over each `_target_`'s package and what that imports, leaving out installed libraries."""
    waiting = {target.replace(":", ".").partition(".")[0] for target in targets(config)}
    sources: dict[str, list[str]] = {}
    while waiting:
        name = waiting.pop()
        sources[name] = [_source(path, path.stat().st_mtime_ns) for path in _own_files(name)]
        waiting |= {found for text in sources[name] for found in _imports(text)} - set(sources)
    own = {name: texts for name, texts in sources.items() if texts}
    return digest(own) if own else None


def targets(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from [str(item)] if key == "_target_" else targets(item)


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
    return sorted(file for file in files if file.suffix == ".py")


@functools.cache
def _source(path: Path, modified: int) -> str:
    try:
        return bare_source(path)
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}.") from error


@functools.cache
def _imports(source: str) -> set[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}
