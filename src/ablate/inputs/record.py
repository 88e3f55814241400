"""The record of what a user's code loaded and read, and how to tell whether that has changed.

Each input has a key, `kind:name`, and a state, which is a hash or None for something absent.

    module:mine.layers     the file that this name would import
    file:settings.json     a file's content; the path is relative if it is in the working folder
    exists:extra.yaml      only whether it is there
    folder:backgrounds     the names in it
    files:data/cats        the names, sizes and dates in a folder of which many files were read
    variable:WIDTH         an environment variable's value
    environment:           the names of all variables, for code that goes through them
    package:timm           an installed package's version
"""

import ast
import functools
import hashlib
import importlib.metadata
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ablate.errors import UserError

# These say where and how a command runs, and differ between terminals and cluster nodes.
SESSION_VARIABLE = re.compile(
    r"_|HOME|PATH|(OLD)?PWD|SHLVL|SHELL|USER(NAME)?|LOGNAME|HOSTNAME|DISPLAY|COLUMNS|LINES|STY"
    r"|TE?MP(DIR)?|(LOCAL_|NODE_)?RANK|WORLD_SIZE|CUDA_VISIBLE_DEVICES|MAKE(FLAGS|LEVEL)|MFLAGS"
    r"|(COLOR)?TERM(_\w+)?|TMUX(_PANE)?|WINDOWID|PYTHONPATH|(NO|FORCE)_COLOR|\w+_NUM_THREADS"
    r"|(SLURM|SLURMD|SUBMITIT|SSH|XDG|DBUS|VSCODE|JPY|PYTEST|WANDB|HYDRA|MASTER|KMP)_\w+"
)
NOT_CONTENT = ("__pycache__", "multirun")

Stamp = list[int]


@dataclass
class Inputs:
    states: dict[str, str | None] = field(default_factory=dict)
    stamps: dict[str, Stamp] = field(default_factory=dict)
    """While a file has its stamp, it need not be read again."""
    outputs: list[str] = field(default_factory=list)
    """The paths that the code wrote to. Those are no inputs, even if it also read them."""

    def __or__(self, later: "Inputs") -> "Inputs":
        outputs = sorted({*self.outputs, *later.outputs})
        return Inputs(later.states | self.states, later.stamps | self.stamps, outputs)

    def keys(self) -> list[str]:
        written, folders = set(self.outputs), {str(Path(each).parent) for each in self.outputs}
        ignored = {"file": written, "exists": written, "folder": written | folders}
        ignored["files"] = ignored["folder"]
        return [key for key in self.states if _name(key) not in ignored.get(_kind(key), ())]

    def only(self, keys: Collection[str]) -> "Inputs":
        return Inputs({key: self.states[key] for key in self.keys() if key in keys}, self.stamps)

    def changed(self, kinds: Sequence[str] = ()) -> list[str]:
        """The keys of the inputs that are not as recorded, for a command started here and now."""
        search_path = [*sys.path, str(Path.cwd())]

        def is_same(key: str) -> bool:
            if _kind(key) not in ("module", "file"):
                return state_of(key, os.environ) == self.states[key]
            path = locate(_name(key), search_path) if _kind(key) == "module" else Path(_name(key))
            if path is None or (stamp := stamp_of(path)) is None:
                return self.states[key] is None
            return stamp == self.stamps.get(key) or content_of(path) == self.states[key]

        keys = (key for key in self.keys() if not kinds or _kind(key) in kinds)
        return [key for key in keys if not is_same(key)]


def conflicts(records: Iterable[Inputs]) -> list[str]:
    """The inputs that some of these runs saw in one state, and others in another."""
    united, torn = Inputs(), set()
    for record in records:
        torn |= {key for key, its in record.states.items() if united.states.get(key, its) != its}
        united |= record
    # One run may have made what the next finds.
    return [key for key in united.keys() if key in torn and _kind(key) not in ("exists", "folder")]  # noqa: SIM118


def check_same_inputs(records: Iterable[Inputs | None], also: Sequence[str] = ()) -> None:
    """The runs of one table must all have seen the same code and files."""
    if changed := [*conflicts(filter(None, records)), *also]:
        raise UserError(f"Changed during the sweep: {describe(changed)}. Start it again.")


def describe(keys: Sequence[str]) -> str:
    def words(key: str) -> str:
        kind, name = _kind(key), _name(key)
        if kind == "module":
            path = locate(name, [*sys.path, str(Path.cwd())])
            return portable(path) if path else f"the module {name}"
        return {
            "folder": f"the folder {name}",
            "files": f"the files in {name}",
            "variable": f"the environment variable {name}",
            "environment": "the set of environment variables",
            "package": f"the version of {name}",
        }.get(kind, name)

    named = list(dict.fromkeys(map(words, sorted(keys, key=lambda key: _kind(key) != "package"))))
    return ", ".join(named[:5]) + (f" and {len(named) - 5:,} more" if named[5:] else "")


def state_of(key: str, environment: Mapping[str, str]) -> str | None:
    """Of any input but a module or a file."""
    kind, name = _kind(key), _name(key)
    if kind == "variable":  # a hash, since the value may be a secret
        return _hash(name, environment[name]) if name in environment else None
    if kind == "environment":
        return _hash(*sorted(each for each in environment if not SESSION_VARIABLE.fullmatch(each)))
    try:
        if kind == "package":
            return importlib.metadata.version(name)
        if kind == "files":
            stats = sorted((each.name, each.stat()) for each in os.scandir(name) if each.is_file())
            return _hash(*(f"{n} {s.st_size} {s.st_mtime_ns}" for n, s in stats if n[0] != "."))
        if kind == "folder":
            names = sorted(path.name for path in Path(name).iterdir())
            return _hash(*(n for n in names if not n.startswith(".") and n not in NOT_CONTENT))
    except (OSError, importlib.metadata.PackageNotFoundError):
        return None
    return "there" if os.access(name, os.F_OK) else None


def stamp_of(path: Path) -> Stamp | None:
    try:
        stat = path.stat()
    except (OSError, ValueError):
        return None
    # The change time also notices a file that was replaced with its old size and date.
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]


def content_of(path: Path) -> str | None:
    try:
        # Parsing the thousands of files of a large library would take seconds.
        if path.suffix == ".py" and not is_installed(path):
            return code_digest(path)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except (OSError, SyntaxError, ValueError):
        return None


def locate(module: str, search_path: list[str]) -> Path | None:
    """The file that importing would load. No code of the module or its packages is run."""
    top, *parts = module.split(".")
    specs = (
        finder.find_spec(top, search_path if finder is PathFinder else None)
        for finder in sys.meta_path  # editable installs have finders of their own
    )
    spec = next(filter(None, specs), None)
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    return Path(spec.origin).absolute() if spec and spec.origin else None


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@functools.cache
def packages_by_module() -> dict[str, list[importlib.metadata.Distribution]]:
    """As `packages_distributions`, which takes a second to see whether each listed file exists."""
    found: dict[str, list[importlib.metadata.Distribution]] = {}
    for package in importlib.metadata.distributions():
        listing = package.read_text("top_level.txt") or package.read_text("RECORD") or ""
        for module in set(re.findall(r"^[^/.,\s]+", listing, re.MULTILINE)):
            found.setdefault(module, []).append(package)
    return found


def portable(path: Path) -> str:
    """Relative within the working folder, so that a copy of a project is judged by its files."""
    return str(path.relative_to(here) if path.is_relative_to(here := Path.cwd()) else path)


def _kind(key: str) -> str:
    return key.partition(":")[0]


def _name(key: str) -> str:
    return key.partition(":")[2]


def _hash(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]


def bare_tree(path: Path) -> ast.AST:
    return _DocstringRemover().visit(ast.parse(path.read_bytes(), path))


def code_digest(path: Path) -> str:
    """The same under every version of Python, which `ast.dump` and `ast.unparse` are not."""
    return hashlib.sha256("\n".join(_words(bare_tree(path))).encode()).hexdigest()[:16]


def _words(node: Any) -> Iterator[str]:
    if isinstance(node, ast.Constant):
        yield ascii(node.value)
    elif isinstance(node, ast.AST):
        yield f"{type(node).__name__}("
        for name, value in ast.iter_fields(node):
            if value is not None and value != []:  # later versions add such fields
                yield name
                yield from _words(value)
        yield ")"
    elif isinstance(node, list):
        for item in node:
            yield from _words(item)
    else:
        yield ascii(node)


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
