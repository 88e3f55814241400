"""Sees what a user's code loads and reads in a worker process, mostly through audit hooks.

The record covers the life of the process, because a module is imported only once and may keep what
it has read. The pool therefore gives other code another process.
"""

import dis
import functools
import itertools
import json
import os
import re
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from ablate.inputs import record
from ablate.inputs.record import Inputs, content_of, is_installed, stamp_of, state_of
from ablate.inputs.targets import argument_texts, targets

# What every run is made with. A report says if their versions differ, and no run is made again.
STACK = frozenset(
    "torch torchvision torchmetrics numpy numba wandb pytorch_lightning lightning "  # noqa: SIM905
    "lightning_fabric lightning_utilities".split()
)
MARK = "ablate.watching"
"""In `sys.modules`, it stands before all that was loaded under a watcher's eyes."""
PLUGINS = "hydra_plugins.ablate_plugins"
# What these read decides no result: the language of messages, and a tracker's own database.
BOOKKEEPING = ("gettext", "mlflow.store.tracking", "mlflow.store.db")
NO_INPUT = re.compile(
    r"^/(proc|sys|dev)/|/(__pycache__|multirun|\.triton|torchinductor_[^/]*)(/|$)"
)
# Compiled code opens these without an audit event, so a name in the source has to stand for that.
READ_NATIVELY = re.compile(
    r".+\.(safetensors|h5|hdf5|onnx|pth?|parquet|feather|arrow|model|bin|png|jpe?g|tiff?)"
)
# The module and function, what it does, and the place and name of its argument for the path.
NATIVE_CALLS: list[Any] = [
    ("safetensors", "safe_open", "read", 0, "filename"),
    ("safetensors.torch", "safe_open", "read", 0, "filename"),
    ("safetensors.torch", "save_file", "write", 1, "filename"),
    ("torch.jit", "load", "read", 0, "f"),
    ("torch", "save", "write", 1, "f"),
]
MOST_HASHED_IN_A_FOLDER = 200
"""Beyond these, as in a folder of images, files count by their sizes and dates."""
FILE_EVENTS = ("sqlite3.connect", "ctypes.dlopen")
CALLS_USER = re.compile(r"Component\.|\w+Job\.call$")
# By the places of the paths among the event's arguments.
WRITE_EVENTS = {"os.remove": (0,), "os.mkdir": (0,), "os.rmdir": (0,), "os.rename": (0, 1)}


class Watcher:
    def __init__(
        self,
        store: Path,
        environment: Mapping[str, str] = os.environ,
        contents: Mapping[tuple[int, ...], str | None] | None = None,
        on_path: Callable[[str, str], None] = lambda kind, path: None,
    ) -> None:
        """`contents` are known hashes by stamp. `on_path` is called before the code uses a path."""
        self.environment, self.folder = dict(environment), Path.cwd()
        self.contents, self.on_path = contents or {}, on_path
        self.ours = (f"{store}/", *_stack_folders())
        self.files_read: Counter[str] = Counter()
        self.search_path = list(sys.path)
        self.seen = Inputs()
        self.outputs: set[str] = set()
        self.noted_modules: set[tuple[str, str]] = set()
        self.generated: set[str] = set()
        """Source files that ablate or the stack have written for themselves, such as kernels."""
        self.loaded_before = _loaded_packages(len(sys.modules))
        sys.modules[MARK] = ModuleType(MARK)
        self.libraries = set(self.loaded_before)
        """Packages that are here for ablate's sake, and are not the user's."""
        self.imported: set[str] = set()
        """Packages that the user's code names, whoever loaded them first."""
        self.process, self.busy = os.getpid(), threading.local()
        # Forked children, such as a DataLoader's workers, report through this.
        self.from_children = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.from_children_read = 0
        self._install()

    def expect(self, spec: dict[str, Any]) -> None:
        """A run's `_target_`s and their arguments, of which any may name a file."""
        self.imported |= set(map(_top, targets(spec)))
        for text in argument_texts(spec):
            if os.path.isfile(path := os.path.expanduser(text)):  # noqa: PTH111, PTH113
                self._guarded(self._note_path, "file", path)

    def add(self, uses: Iterable[list[str]]) -> None:
        """What other processes have used: a kind, a name and, for a variable, who asked."""
        self.on_path = lambda kind, path: None
        for kind, name, *package in uses:
            if kind != "variable":
                self._guarded(self._note_path, kind, name, True)
            elif self.libraries.isdisjoint(package):
                self._guarded(self._note, name)

    def inputs(self) -> Inputs:
        self._guarded(self._catch_up)
        return Inputs(dict(self.seen.states), dict(self.seen.stamps), sorted(self.outputs))

    def _catch_up(self) -> None:
        handle = self.from_children.fileno()
        news = os.pread(handle, os.fstat(handle).st_size, self.from_children_read)
        self.from_children_read += len(news := news[: news.rfind(b"\n") + 1])
        for line in news.splitlines():
            self._note(*json.loads(line))
        named = self.imported - STACK - sys.stdlib_module_names - {"ablate"}
        for name in new_modules() if named.isdisjoint(self.loaded_before) else list(sys.modules):
            if (top := _top(name)) in named or top not in self.libraries:
                module = sys.modules.get(name)
                self._note_module(name, getattr(module, "__dict__", {}).get("__file__"))
        for key, state in self.seen.states.items():
            kind, _, name = key.partition(":")
            if kind in ("file", "exists") and state is None and (self.folder / name).exists():
                self.outputs.add(name)  # compiled code has written it

    def _note_module(self, name: str, file: str | None) -> None:
        if not file or file in self.generated or (name, file) in self.noted_modules:
            return
        self.noted_modules.add((name, file))
        if (key := self._note_path("file", file)) is None:
            return
        # By its name where that leads to it, so that another copy on the path is noticed too.
        if record.locate(name, self.search_path) == Path(file).absolute():
            self.seen.states[f"module:{name}"] = self.seen.states.pop(key)
            self.seen.stamps[f"module:{name}"] = self.seen.stamps.pop(key, [])
        if "." not in name and is_installed(Path(file)):
            for package in record.packages_by_module().get(name, []):
                self._note(f"package:{package.name}")

    def _note_path(self, kind: str, given: Any, is_used: bool = False) -> str | None:
        if isinstance(given, int):  # a file descriptor, which was noted when it was opened
            return None
        path, name = self._path_and_name(given)
        if not name:
            return None
        if is_used:
            self.on_path(kind, path)
        if (key := f"{'output' if kind == 'append' else kind}:{name}") in self.seen.states:
            return key
        if kind == "file" and is_used and not name.endswith(".py"):
            folder = name.rpartition("/")[0] or "."
            self.files_read[folder] += 1
            if self.files_read[folder] > MOST_HASHED_IN_A_FOLDER:
                self._note(key := f"files:{folder}")
                return key
        if kind == "file" and os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
            return None  # a folder or a pipe
        self._note(key)
        return key

    def _path_and_name(self, given: Any) -> tuple[str, str]:
        """The name in the record is empty for what can be no input."""
        path = os.path.abspath(os.fsdecode(given or "."))  # noqa: PTH100
        name = f"{path}/".removeprefix(f"{self.folder}/")[:-1] or "." if path != "/" else path
        is_ours = f"{path}/".startswith(self.ours)
        return path, "" if is_ours or NO_INPUT.search(
            name if name[0] == "/" else f"./{name}"
        ) else name

    def _note(self, key: str) -> None:
        kind, _, name = key.partition(":")
        if key in self.seen.states or (kind == "output" and name in self.outputs):
            return
        if os.getpid() != self.process:
            self.from_children.write(json.dumps([key]).encode() + b"\n")
        if kind == "output":
            self.outputs.add(name)
        elif kind == "file":
            if stamp := stamp_of(self.folder / name):
                self.seen.stamps[key] = stamp
            known = self.contents.get(tuple(stamp or ()))
            self.seen.states[key] = known or content_of(self.folder / name)
        elif kind in ("exists", "folder", "files"):
            self.seen.states[key] = state_of(f"{kind}:{self.folder / name}", {})
        elif not (kind == "variable" and record.SESSION_VARIABLE.fullmatch(name)):
            self.seen.states[key] = state_of(key, self.environment)

    def _note_code(self, code: CodeType) -> None:
        """A module that is about to run. Its hash is taken now, as it may be edited later."""
        if is_installed(path := Path(code.co_filename)) or not path.is_file():
            return
        if not self._is_users_doing(through_stack=True, importing=True):
            self.generated.add(code.co_filename)
            return
        if not self._note_path("file", path):
            return
        for step in _instructions(code):
            if step.opname == "IMPORT_NAME":
                self.imported.add(_top(step.argval))
            elif isinstance(step.argval, str) and READ_NATIVELY.fullmatch(step.argval):
                for named in (Path(step.argval), path.parent / step.argval):
                    if os.path.isfile(named):  # noqa: PTH113
                        self._note_path("file", named)

    def _is_users_doing(self, through_stack: bool, importing: bool = False) -> bool:
        """Whether the user's code is behind the present call, and not ablate or an import.

        A file that torch opens for the user is theirs. A variable that torch looks up is torch's.
        """
        frame: FrameType | None = sys._getframe()
        while frame:
            module = frame.f_globals.get("__name__") or ""
            top, reads_data = _top(module), frame.f_code.co_name == "get_data"
            if top in ("importlib", "_frozen_importlib", "_frozen_importlib_external"):
                if not (importing or reads_data or "resources" in module):
                    return False
            elif top == "ablate" and CALLS_USER.match(frame.f_code.co_qualname):
                return True
            elif (
                (top == "hydra" and not importing and _is_hydra_starting(frame))
                or module.startswith(BOOKKEEPING)
                or frame.f_code.co_filename in self.generated
                or (
                    module != __name__ and (top == "ablate" or (top in STACK and not through_stack))
                )
            ):
                return False
            elif top not in self.libraries:
                return True
            frame = frame.f_back
        return threading.current_thread() is not threading.main_thread()  # one that they started

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            if getattr(arguments[0], "co_name", "") == "<module>":
                self._note_code(arguments[0])
        elif event == "variable":
            if self._is_users_doing(through_stack=False):
                self._note(arguments[0])
        elif event == "import":
            name = arguments[0]
            if name not in self.imported and not self._is_users_doing(False, importing=True):
                path = record.locate(name, sys.path)
                self.libraries |= {name} if path is None or is_installed(path) else set()
        elif self._is_users_doing(through_stack=event != "exists"):
            for kind, path in _paths_in(event, arguments):
                self._note_path(kind, path, is_used=True)
        elif event == "exists" and self._is_users_doing(through_stack=True):
            sought, name = self._path_and_name(arguments[0])
            if name:  # no input, but this is how torchvision decides to download
                self.on_path(event, sought)

    def _guarded(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Looking at a file raises events of its own."""
        if not getattr(self.busy, "now", False):
            self.busy.now = True
            try:
                action(*arguments)
            except (TypeError, ValueError):  # no path at all, which the real call will say
                pass
            finally:
                self.busy.now = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """As the first finder on `sys.meta_path`, this sees every import and finds nothing."""
        if "." not in name:
            self._guarded(self._on_event, "import", (name,))

    def _install(self) -> None:
        tell = functools.partial(self._guarded, self._on_event)
        events = {"open", "exec", "os.listdir", "os.scandir", "subprocess.Popen"}
        events |= {*FILE_EVENTS, *WRITE_EVENTS}
        sys.addaudithook(lambda event, arguments: event in events and tell(event, arguments))
        sys.meta_path.insert(0, self)

        def announce(owner: Any, name: str, event: str, place: int, keyword: str) -> None:
            original = getattr(owner, name)

            @functools.wraps(original, updated=())
            def announced(*args: Any, **kwargs: Any) -> Any:
                tell(event, (args[place] if len(args) > place else kwargs.get(keyword),))
                return original(*args, **kwargs)

            setattr(owner, name, announced)

        # Python has no audit events for what follows.
        for owner, name in ((os.path, "exists"), (os.path, "isfile"), (os.path, "isdir")):
            announce(owner, name, "exists", 0, "path")
        for name in ("exists", "is_file", "is_dir"):
            announce(Path, name, "exists", 0, "self")
        for module, name, *call in NATIVE_CALLS:
            if hasattr(sys.modules.get(module), name):  # torch 2.16 has no `jit.load`
                announce(sys.modules[module], name, *call)

        class WatchedEnvironment(type(os.environ)):  # type: ignore[misc]
            def __getitem__(self, name: str) -> str:
                tell("variable", (f"variable:{name}",))
                return super().__getitem__(name)

            def __iter__(self) -> Iterator[str]:
                tell("variable", ("environment:",))
                return super().__iter__()

        os.environ.__class__ = WatchedEnvironment
        _ignore_own_bytecode()


def new_modules() -> list[str]:
    """Those loaded since this process began to watch."""
    # From the end, since even reading an inherited name makes a forked process copy its page.
    # All of it happens within `list`, so no other thread can import meanwhile.
    latest_first = itertools.chain.from_iterable(map(reversed, [sys.modules]))
    return list(itertools.takewhile(MARK.__ne__, latest_first))[::-1]


def prepare_to_watch() -> None:
    """The slow part of a watcher's work, for a process that forks one for each run."""
    _stack_folders()
    record.packages_by_module()
    _loaded_packages(len(sys.modules))
    tempfile.gettempdir()


@functools.lru_cache(1)
def _loaded_packages(modules: int) -> frozenset[str]:
    """Known for as long as that many modules are loaded."""
    # setuptools supplies distutils to torch's compiler, by a finder that comes before ours.
    return STACK | sys.stdlib_module_names | {"distutils", *map(_top, sys.modules)}


def _is_hydra_starting(frame: FrameType) -> bool:
    """An application's id holds its composed config, so the files behind that are no inputs."""
    caller = frame.f_back.f_code.co_qualname if frame.f_back else ""
    composes = frame.f_code.co_qualname == "Hydra.compose_config" and caller.startswith("Hydra.")
    return composes or frame.f_code.co_qualname.startswith("Plugins.")


def _paths_in(event: str, arguments: tuple[Any, ...]) -> list[tuple[str, Any]]:
    if event == "open":
        writes = arguments[2] & (os.O_WRONLY | os.O_RDWR)
        kind = "append" if arguments[2] & os.O_APPEND else "output" if writes else "file"
        return [(kind, arguments[0])]
    if event == "subprocess.Popen":
        return [("file", word) for word in arguments[1] if os.path.isfile(word)]  # noqa: PTH113
    if event in WRITE_EVENTS:
        return [("output", arguments[place]) for place in WRITE_EVENTS[event]]
    kinds = {"exists": "exists", "write": "output", "os.listdir": "folder", "os.scandir": "folder"}
    return [(kinds.get(event, "file"), arguments[0])]


def _ignore_own_bytecode() -> None:
    """Python would run a cached module after an edit that kept the file's size and its second."""
    original = SourceFileLoader.path_stats

    def path_stats(loader: SourceFileLoader, path: str) -> Any:
        if is_installed(Path(path)) or path.startswith(_stack_folders()):
            return original(loader, path)
        raise OSError  # which tells the loader to compile the source

    SourceFileLoader.path_stats = path_stats  # type: ignore[method-assign, assignment]


@functools.cache
def _stack_folders() -> tuple[str, ...]:
    """Those of Python, ablate and the stack. Python's own may have site-packages inside it."""
    library = Path(os.__file__).parent
    own = [path for path in library.iterdir() if not is_installed(path)]
    files = (record.locate(name, sys.path) for name in (*STACK, "ablate", PLUGINS))
    return tuple(f"{each}/" for each in (*own, *(file.parent for file in files if file)))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _top(module: str) -> str:
    return module.partition(".")[0].partition(":")[0]
