"""Sweeps over a user's function, from the command line and from Python."""

import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import wait_until
from test_launchers import SLURM, needs_slurm
from wandb_files import offline_runs

import ablate as api
from ablate.app.keywords import overrides_for
from ablate.design.overrides import expand, value_of

NOISY = """
def train(seed, lr=0.1):
    for epoch in range(3):
        ablate.log(val_rmse=lr + 1 / (epoch + 1))
    (ablate.run_folder() / "model.txt").write_text(str(lr))
    return {"val/rmse": lr + random.random() / 100, "test/rmse": lr + random.random() / 100}
"""


@pytest.fixture
def sweep(ablate):
    def sweep(source, *words, status=0):
        imports = "import os, random, subprocess, sys, time, ablate\nfrom pathlib import Path\n"
        Path("mine.py").write_text(imports + dedent(source))
        return ablate.sweep("task=mine.train", *words, status=status)

    return sweep


@pytest.mark.figures
@pytest.mark.slow
def test_a_function_gets_verdicts_curves_files_and_a_wandb_summary(sweep, ablate):
    words = ("+lr=0.1,0.01", "seed=range(5)", "metric=rmse")
    assert "10 to train" in sweep(NOISY, *words, "dry_run=true").out
    assert not list(ablate.store.glob("*/config.json"))
    ran = sweep(NOISY, *words, "wandb=offline")
    assert list(ran.summary.verdict) == ["reference", "better"]
    assert ran.summary.delta[1] == pytest.approx(-0.09)
    folder = ablate.store / ran.runs.run_id[9]
    assert (folder / "output" / "model.txt").read_text() == "0.01"
    assert list(pd.read_csv(folder / "history.csv").val_rmse[:2]) == [1.01, 0.51]
    assert list(ran.folder.rglob("curve*.pdf"))
    (logged,) = offline_runs(ran.folder)
    assert logged.summary["lr=0_01/verdict"] == "better"


@pytest.mark.slow
def test_a_repeat_reuses_its_figures_until_anything_behind_them_changes(ablate, monkeypatch):
    Path("mine.py").write_text(f"import random, ablate\n{NOISY}")
    monkeypatch.setenv("ABLATE_CACHE", str(cache := Path("cache").absolute()))
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")  # or each drawing would have its own date

    def report(*more):
        """Whether it was drawn, its figures as the page shows them, and its PDFs."""
        command = ablate.start("task=mine.train", "+lr=0.1,0.01", "seed=0,1,2", *more)
        output = command.communicate()[0]
        assert command.returncode == 0, output
        folder = ablate.folder / f"sweep{ablate.sweeps}"
        shown = re.findall("<img .*", (folder / "report.html").read_text())
        pdfs = {path.name: path.read_bytes() for path in folder.rglob("*.pdf")}
        return "matplotlib" in output, shown, pdfs

    is_drawn, shown, pdfs = report()
    assert is_drawn and len(shown) == len(pdfs) > 1
    assert report() == (False, shown, pdfs)
    assert report("reference=0.01")[1] != shown
    for entry in cache.glob("figures/*"):
        entry.write_text("[[")
    assert report()[:2] == (True, shown)
    history = next(ablate.store.glob("*/history.csv"))
    history.write_text(history.read_text().replace("\n1,1.", "\n1,9."))
    assert report()[1] != shown


@pytest.mark.slow
def test_the_other_commands_know_its_runs(sweep, ablate):
    ran = sweep(NOISY, "+lr=0.1,0.01", "seed=0,1,2")
    store = f"store={ablate.store}"
    assert ablate("report", ran.folder, "direction=max").summary.verdict[1] == "worse"
    assert "lr=0.01 seed=2" in ablate("status", store).out
    assert "Nothing to delete" in ablate("clean", store, "--unreferenced").out
    assert "not an image classifier" in ablate("predict", ran.folder, ".", "variant=0.1").err
    assert "its sweep folder" in ablate("report", "task=mine.train", store).err
    assert "task=mine.train" in ablate("--help").out
    with pytest.raises(api.UserError, match="not an image classifier"):
        api.load_run(ran.runs.run_id[0], ablate.store)


def test_seeds_are_added_on_demand(sweep):
    summary = sweep(NOISY, "+lr=0.1,0.01", "until=decided").summary
    assert list(summary.n) == [5, 5] and "better on validation" in summary.stopped[1]


def test_an_edit_to_code_or_data_is_noticed_and_can_be_undone(sweep):
    source = """
    import helper
    def train(seed):
        return helper.SCALE * float(Path("data.txt").read_text()) + seed
    """

    def after(scale, data):
        Path("helper.py").write_text(f"SCALE = {scale}")
        Path("data.txt").write_text(str(data))
        ran = sweep(source)
        return ran.runs.value[0], "1 stored" in ran.out, ran.out

    assert after(2, 3)[:2] == (6, False) and after("2  # a comment", 3)[:2] == (6, True)
    value, _, out = after(4, 3)
    assert value == 12 and "were made: helper.py." in out
    assert after(4, 5)[:2] == (20, False) and after(2, 3)[:2] == (6, True)


def test_an_import_is_noticed_after_others_were_dropped(sweep):
    source = """
    def train():
        for name in [each for each in sys.modules if each.startswith("multiprocessing")]:
            del sys.modules[name]
        import helper
        return helper.VALUE
    """
    Path("helper.py").write_text("VALUE = 1")
    assert sweep(source).runs.value[0] == 1
    Path("helper.py").write_text("VALUE = 2")
    assert sweep(source).runs.value[0] == 2


def test_a_run_ends_without_waiting_for_what_it_forked(sweep):
    source = """
    def train():
        if not (child := os.fork()):
            time.sleep(600)
        return child
    """
    child = int(sweep(source, "timeout=60").runs.value[0])
    wait_until(lambda: not is_alive(child), seconds=5)


@pytest.mark.slow
def test_a_file_that_only_a_spawned_process_reads_is_noticed(sweep):
    source = """
    import joblib
    def read(): return float(Path("data.txt").read_text())
    def train(): return joblib.Parallel(2)([joblib.delayed(read)()])[0]
    """
    for value, stored in ((1, "0 stored"), (1, "1 stored"), (2, "0 stored")):
        Path("data.txt").write_text(str(value))
        ran = sweep(source)
        assert ran.runs.value[0] == value and stored in ran.out


@pytest.mark.slow
@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_a_variable_that_only_a_data_loaders_process_reads_is_noticed(sweep, monkeypatch, start):
    source = f"""
    from torch.utils.data import DataLoader
    def read(batch): return float(os.getenv("OFFSET", 0))
    def train():
        options = dict(num_workers=1, collate_fn=read, multiprocessing_context={start!r})
        return next(iter(DataLoader([0], **options)))
    """
    assert sweep(source).runs.value[0] == 0
    monkeypatch.setenv("UNREAD", "1")
    assert "1 stored" in sweep(source).out
    monkeypatch.setenv("OFFSET", "10")
    ran = sweep(source)
    assert ran.runs.value[0] == 10 and "OFFSET" in ran.out


def test_a_runs_time_leaves_out_its_imports(sweep):
    source = """
    clock = [1.0]
    time.perf_counter = lambda: clock[0]
    clock[0] += 100
    def train():
        clock[0] += 7
        return 1.0
    """
    assert sweep(source).runs.total_sec[0] == 7


def test_runs_are_seeded_and_share_no_state_and_import_no_torch(sweep):
    source = """
    calls = []
    def train():
        import numpy
        calls.append(1)
        drawn = {"python": random.random(), "numpy": numpy.random.rand()}
        frameworks = {"torch", "pydantic"}.intersection(sys.modules)
        return drawn | {"calls": len(calls), "frameworks": len(frameworks)}
    """
    runs = sweep(source, "seed=0,1,2", "workers=1").runs
    assert runs.python[0] == pytest.approx(0.8444218515250481) and runs.python.is_unique
    assert list(runs.numpy) == pytest.approx([np.random.RandomState(s).rand() for s in range(3)])
    assert set(runs.calls) == {1} and set(runs.frameworks) == {0}


@pytest.mark.slow
def test_an_unused_seed_or_key_gives_no_verdict(sweep):
    ran = sweep("def train(a): return {'acc': a}", "+a=1,2", "seed=0,1,2")
    assert "seed has no effect" in ran.out and ran.summary.verdict[1] == "undecided"
    ran = sweep("def train(a, seed): return {'acc': seed}", "+a=1,2", "seed=0,1,2")
    assert "had no effect" in ran.out and pd.isna(ran.summary.ci_low[1])


@pytest.mark.slow
def test_a_run_fails_alone_and_keeps_its_output(sweep, ablate):
    source = """
    def train(fate):
        print("before", fate)
        if fate == "hangs":
            print(subprocess.Popen(["sleep", "60"]).pid)
            time.sleep(60)
        ends = {"raises": lambda: 1 / 0, "exits": sys.exit, "aborts": os.abort, "mute": lambda: 0}
        return ends[fate]() or None if fate in ends else 1.0
    """
    ran = sweep(source, "+fate=hangs,works,raises,exits,aborts,mute", "timeout=0.7", status=1)
    runs = ran.runs.set_index("fate")
    causes = {"raises": "ZeroDivision", "exits": "sys.exit", "aborts": "SIGABRT"}
    for fate, cause in (causes | {"mute": "no metric", "hangs": "timeout=0.7"}).items():
        log = (ablate.store / runs.run_id[fate] / "log.txt").read_text()
        assert cause in runs.message[fate] and f"before {fate}" in log
    assert runs.status["works"] == "done"
    wait_until(lambda: not is_alive(int(log.split()[-1])), seconds=5)


def is_alive(process):
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_no_run_outlives_a_command_that_is_killed(ablate):
    Path("mine.py").write_text("import os, time\ndef train(): print(os.getpid()); time.sleep(60)")
    command = ablate.start("task=mine.train")
    wait_until(lambda: any(log.read_text() for log in ablate.store.glob("*/log.txt")))
    command.kill()
    command.communicate()
    process = int(next(ablate.store.glob("*/log.txt")).read_text())
    wait_until(lambda: not is_alive(process), seconds=10)


@pytest.mark.slow
def test_runs_that_start_together_download_once(sweep):
    source = """
    def train(seed):
        if is_first := not os.path.exists("data.txt"):
            with open("data.txt", "w", buffering=1) as file:
                for _ in range(5):
                    file.write("row\\n")
                    time.sleep(0.1)
        return {"rows": len(open("data.txt").readlines()), "downloads": is_first}
    """
    runs = sweep(source, "seed=range(3)", "workers=3").runs
    assert list(runs.rows) == [5, 5, 5] and runs.downloads.sum() == 1
    assert "3 stored" in sweep(source, "seed=range(3)").out


@pytest.mark.slow
def test_no_run_loads_what_another_saved_under_the_same_name(sweep):
    source = """
    def train(seed):
        Path("best.txt").write_text(str(seed))
        ablate.log(loss=1)
        time.sleep(0.3)
        return float(Path("best.txt").read_text())
    """
    ran = sweep(source, "seed=range(3)", "workers=3")
    assert list(ran.runs.value) == [0, 1, 2] and "overwrote its best.txt" in ran.out


@pytest.mark.slow
def test_gpus_and_threads_are_shared_out(sweep, monkeypatch):
    source = """
    def train(seed):
        time.sleep(0.1)
        gpus = os.environ["CUDA_VISIBLE_DEVICES"].replace(",", "")
        return {"visible": int(gpus or -1), "cores": int(os.environ["OMP_NUM_THREADS"])}
    def never_called():
        import jax
    """
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.setattr("ablate.machine.cores", lambda: 8)
    runs = sweep(source, "seed=range(4)").runs
    assert sorted(runs.visible) == [4, 5, 6, 7] and set(runs.cores) == {2}
    assert sorted(sweep(source, "seed=4,5", "gpus=2").runs.visible) == [45, 67]
    assert list(sweep(source, "seed=6", "gpus=0").runs.visible) == [-1]
    assert "4 are visible" in sweep(source, "seed=7", "gpus=5", status=2).err


@pytest.mark.parametrize(
    ("word", "advice"),
    [("+lrr=1", "Did you mean 'lr'"), ("alpha=0.1", "+alpha="), ("metric=x", "direction=")],
)
def test_a_mistake_is_explained(sweep, word, advice):
    assert advice in sweep("def train(lr=1, alpha=1): return 1", word, status=2).err


@pytest.mark.parametrize(
    "values",
    [["0.1", "a,b", 'it\'s "so" \\'], [[64, [1, "x"]]], [{0: 1.0, "a": None}, True, 1e-5]],
)
def test_values_from_python_reach_the_function_as_they_are(values):
    (override,) = overrides_for({"key": values}, lambda key: 0)
    assert repr(list(map(value_of, expand(override)))) == repr(values)


@pytest.mark.parametrize("value", [object(), len, [], {"0": 1}])
def test_what_no_id_can_hold_is_refused(value):
    with pytest.raises(api.UserError, match="key"):
        overrides_for({"key": value}, lambda key: 0)


def test_from_python_its_own_parameters_win_over_settings(ablate):
    Path("mine.py").write_text("def train(alpha, lr, seed): return alpha * lr + seed")
    keys = {"alpha": np.array([2, 3]), "lr": [np.float32(0.1)], "wandb": "disabled"}
    summary = api.run(task="mine.train", **keys).summary
    assert list(summary.value) == [0.2, 3 * 0.1] and list(summary.lr) == [0.1, 0.1]


def test_the_order_of_a_dict_counts(ablate):
    def train(steps):
        return next(iter(steps.values()))

    runs = api.run(task=train, steps=[{2: 1, 10: 2}, {10: 2, 2: 1}], wandb="disabled").runs
    assert list(runs.value) == [1, 2]


@pytest.mark.slow
def test_a_notebooks_function_is_known_after_a_restart_until_what_it_uses_changes():
    def cell(scale, before=""):
        source = f"""
        import sys, ablate, numpy as np
        {before}
        data, names = np.arange(4) * {scale}, {{"a", "b", "c"}}
        class Model:
            def score(self): return data.sum() + len(names)
        def train(seed): return {{"loss": Model().score() + seed}}
        print(ablate.run(task=train, seed=[0, 1], wandb="disabled").runs.loss.tolist())
        assert "torch" not in sys.modules
        """
        return subprocess.check_output([sys.executable, "-c", dedent(source)], text=True)

    assert cell(1).endswith("[9.0, 10.0]\n") and "2 stored" in cell(1, before="other = 1\n")
    assert cell(2).endswith("[15.0, 16.0]\n")


def test_outside_a_sweep_logging_does_nothing(tmp_path):
    api.log(loss=1)
    assert api.run_folder() == tmp_path and not list(tmp_path.iterdir())


@needs_slurm
@pytest.mark.slow
@pytest.mark.xdist_group("slurm")
def test_slurm_makes_the_same_runs(sweep):
    ran = sweep(NOISY, "+lr=0.1,0.01", "seed=0,1", *SLURM)
    assert "Submitted 4 runs" in ran.out and list(ran.summary.n) == [2, 2]
    assert "4 stored" in sweep(NOISY, "+lr=0.1,0.01", "seed=0,1").out
