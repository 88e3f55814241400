"""A worker's side of a user's function or application: it starts each run and stores its result."""

import contextlib
import datetime
import functools
import importlib.metadata
import json
import math
import os
import platform
import re
import shutil
import signal
import socket
import sys
import traceback
import uuid
from collections.abc import Callable, Generator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from threadpoolctl import threadpool_limits

from ablate import machine
from ablate.errors import UserError
from ablate.execution.job import Context, Request, RunFailed, Runtime, Update
from ablate.inputs.record import Inputs, portable
from ablate.inputs.watcher import STACK, Watcher, new_modules, prepare_to_watch
from ablate.spec.placement import Placement
from ablate.store.run import StoredRun
from ablate.tasks.outside import events
from ablate.tasks.outside.job import SHARED_LIBRARIES, OutsideJob
from ablate.tasks.outside.process import Processes
from ablate.tasks.outside.scores import Scores
from ablate.tasks.outside.seeding import seed_everything
from ablate.tasks.outside.sharing import SharedPaths, turn

LOG_FILE, EARLIER_ATTEMPT, FILES_USED = "log.txt", "earlier-attempt", "files-used.jsonl"
THREAD_VARIABLES = [f"{each}_NUM_THREADS" for each in ("OMP", "MKL", "OPENBLAS", "NUMBA")]
BYTES_OF_LOG_QUOTED = 4000
CLASHES_UNTIL_TURNS = 2
"""One may be over a cache that is made only once."""
CLASH = (
    "another run overwrote its {}, so it starts again, alone. To let runs go on together, keep "
    "such files in ablate.run_folder() or in Hydra's output folder."
)
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class OutsideRuntime(Runtime):
    def __init__(self, placement: Placement, meeting_file: str) -> None:
        super().__init__(placement, meeting_file)
        self.environment = dict(os.environ)
        """The command's, by which a stored run is judged."""
        self.contents: dict[tuple[int, ...], str | None] = {}
        self.to_import: list[str] = []
        self.never_made: set[str] = set()
        self.clashes = 0
        self.processes = Processes()
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(placement.threads)))
        os.environ["LOKY_MAX_CPU_COUNT"] = str(placement.threads)  # for `n_jobs=-1`
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(placement.visible_gpus or ())
        if "SLURM_JOB_NAME" in os.environ:  # or Lightning would wait for SLURM to start its ranks
            os.environ["SLURM_JOB_NAME"] = "interactive"
        searched = (str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH"))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, searched))
        machine.keep_freed_memory()
        self._limit_threads()

    def answer(self, request: Request, context: Context) -> Generator[None, None, None]:
        job, stored = request.job, request.stored
        assert isinstance(job, OutsideJob)
        self._import_libraries()
        spec = {**job.spec, "seed": job.seed, "own_code": job.revision}
        choices = {**job.choices, "seed": job.seed}
        config = {"task": job.task, "variant": job.variant, "choices": choices, "spec": spec}
        begin = functools.partial(stored.begin, config, provenance := self._provenance())
        attempt = functools.partial(self._attempt, job, stored, context, begin)
        told, scores = attempt(alone=self.clashes >= CLASHES_UNTIL_TURNS)
        if "clash" in told:
            self.clashes += 1
            context.tell(Update("warning", CLASH.format(portable(Path(told["clash"][0]["path"])))))
            told, scores = attempt(alone=True)
        last = {kind: each[-1] for kind, each in told.items()}
        if "refused" in last:
            raise UserError(last["refused"]["message"])
        if cause := self._failure(last, job):
            raise RunFailed(cause, _with_end_of_log(cause, stored))
        stored.write_inputs(inputs := Inputs(**(ending := last["ended"])["inputs"]))
        self._remember(ending, inputs)
        if ending["versions"]:
            versions = provenance["versions"] | ending["versions"]
            stored.write("provenance.json", provenance | {"versions": versions})
        _store_result(stored, scores, ending["seconds"], last["returned"]["type"])
        yield

    def _attempt(
        self,
        job: OutsideJob,
        stored: StoredRun,
        context: Context,
        begin: Callable[[], None],
        alone: bool,
    ) -> tuple[dict[str, list[Any]], Scores]:
        """With the run's events by their kind."""
        _clear_output(stored)
        reader, scores = events.Reader(stored.folder), Scores()
        for path in (scratch := (reader.path, stored.folder / FILES_USED)):
            path.write_bytes(b"")
        told: dict[str, list[Any]] = {}

        def take_news() -> None:
            points = len(scores.history)
            for event in reader.news():
                scores.add(event)
                told.setdefault(event["kind"], []).append(event)
            if len(scores.history) > points:
                stored.write_history(scores.history)
                context.tell(Update("epoch", scores.history[-1]))

        prepare_to_watch()
        work = functools.partial(self._run, job, stored)
        life = self.processes.run(work, stored.folder / LOG_FILE, job.timeout)
        with turn(stored.folder.parent, alone), contextlib.closing(life):
            next(life)
            begin()  # it waits for the disk, so the run goes on meanwhile
            for _ in life:
                take_news()
        take_news()
        for path in scratch:
            path.unlink()
        return told, scores

    def _run(self, job: OutsideJob, stored: StoredRun) -> None:
        """In the run's own process."""
        run = {"folder": str(stored.folder), "seed": job.seed, "process": os.getpid()}
        os.environ[events.VARIABLE] = json.dumps(run)
        os.environ["ABLATE_FILES_USED"] = str(used := stored.folder / FILES_USED)
        _free_ddp_port()
        sys.path[:] = job.search_path
        paths = SharedPaths(stored.folder, self.never_made, _stop_at_clash)
        events.on_progress.append(paths.release)
        watcher = Watcher(stored.folder.parent, self.environment, self.contents, paths.approach)
        watcher.expect(job.spec)
        seed_everything(job.seed)
        try:
            job.call(stored)
        except UserError as error:
            return events.tell("refused", message=str(error))
        except SystemExit as ending:
            events.tell("exited", code=str(ending.code), is_error=bool(ending.code))
        except BaseException as error:
            traceback.print_exc()
            first_line = COLOUR.sub("", str(error)).strip().partition("\n")[0].strip()
            return events.tell("raised", message=f"{type(error).__name__}: {first_line}")
        seconds = events.seconds_on_clock()
        paths.release()
        frameworks = sorted(name for name in STACK - {"numpy"} if name in sys.modules)
        watcher.add(map(json.loads, used.read_bytes().split(b"\n")[:-1]))
        events.tell(
            "ended",
            seconds=seconds,
            inputs=asdict(watcher.inputs()),
            missing=paths.still_missing(),
            libraries=[each for each in new_modules() if each.split(".")[0] in SHARED_LIBRARIES],
            versions={n: str(getattr(sys.modules[n], "__version__", "")) for n in frameworks},
        )

    def _failure(self, last: dict[str, Any], job: OutsideJob) -> str:
        if "raised" in last:
            return last["raised"]["message"]
        if "exited" in last and (last["exited"]["is_error"] or "returned" not in last):
            return f"it called sys.exit({last['exited']['code']})"
        if (status := self.processes.status) is None:
            return f"it ran past timeout={job.timeout:g} seconds"
        if status < 0:
            hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
            return f"it was killed by {signal.Signals(-status).name}{hint}"
        if "ended" not in last or "returned" not in last:
            return f"it exited with status {status} before its main function had returned"
        return ""

    def _remember(self, ending: dict[str, Any], inputs: Inputs) -> None:
        """Later runs need not hash, import or wait for the same things again."""
        self.never_made.update(ending["missing"])
        self.contents |= {tuple(its): inputs.states.get(k) for k, its in inputs.stamps.items()}
        self.to_import = ending["libraries"]

    def _import_libraries(self) -> None:
        if self.to_import:
            for name in self.to_import:
                with contextlib.suppress(Exception):  # such as a module that was made, not loaded
                    importlib.import_module(name)
            self.to_import = []
            self._limit_threads()

    def _limit_threads(self) -> None:
        """For the libraries that were loaded before the variables were set."""
        threadpool_limits(self.placement.threads)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(self.placement.threads)

    def _provenance(self) -> dict[str, Any]:
        on_gpu = self.placement.device != "cpu"
        return {
            "attempt": uuid.uuid4().hex[:8],
            "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "versions": _versions(),
            "device": "GPU" if on_gpu else machine.cpu_name(),
            "threads": self.placement.threads,
            "workers_on_device": self.placement.workers_on_device,
        }


@functools.cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), "numpy": importlib.metadata.version("numpy")}


def _free_ddp_port() -> None:
    """With a port from the user's shell, the ranks of two runs would join each other."""
    if "MASTER_PORT" in os.environ:
        with socket.create_server(("127.0.0.1", 0)) as held:
            os.environ["MASTER_PORT"] = str(held.getsockname()[1])


def _stop_at_clash(path: str) -> NoReturn:
    """Not by an exception, which the code might catch."""
    events.tell("clash", path=path)
    os._exit(1)


def _clear_output(stored: StoredRun) -> None:
    """Code may resume from what it finds, and an attempt that failed may have had other code."""
    left = [stored.folder / name for name in (events.OUTPUT_FOLDER, LOG_FILE, "history.csv")]
    if left := [path for path in left if path.exists()]:
        shutil.rmtree(earlier := stored.folder / EARLIER_ATTEMPT, ignore_errors=True)
        earlier.mkdir()
        for path in left:
            path.rename(earlier / path.name)
    (stored.folder / events.OUTPUT_FOLDER).mkdir()


def _store_result(stored: StoredRun, scores: Scores, seconds: float, returned: str) -> None:
    result, notes = scores.result()
    if not result:
        raise RunFailed(
            f"it gave no metric: it returned a {returned}, where a number or a dict of numbers is "
            "needed, and no Lightning Trainer logged any"
        )
    if not any(map(math.isfinite, result.values())):
        return stored.diverge("none of its metrics is a finite number")
    if notes:
        stored.write("notes.json", {"notes": notes})
    stored.finish(result | {"total_sec": seconds}, ["inputs.json"])


def _with_end_of_log(cause: str, stored: StoredRun) -> str:
    with (stored.folder / LOG_FILE).open("rb") as log:
        log.seek(max(os.fstat(log.fileno()).st_size - BYTES_OF_LOG_QUOTED, 0))
        return f"{cause}\n\nThe end of {LOG_FILE}:\n{log.read().decode(errors='replace')}"
