"""A stored run answers only while all that the user's code loaded and read is unchanged."""

import importlib.metadata
import json
import os
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from helpers import job_for, run_of
from safetensors.torch import save_file

from ablate.errors import UserError
from ablate.inputs.record import Inputs, code_digest, conflicts, packages_by_module
from ablate.store.run import StoredRun
from ablate.tasks.images import edits

BASE = ("dataset=digits", "dataset.size=8", "subset=60", "epochs=1", "model=custom", "threads=1")
NETWORK = """
def net(in_channels, num_classes, **options):
    hidden = torch.nn.Linear(64, int(width(**options)))
    return torch.nn.Sequential(torch.nn.Flatten(), hidden, torch.nn.LazyLinear(num_classes))
"""


def write(path, text):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))


def write_model(width, before="", path="mine.py"):
    imports = "import functools, importlib, json, os, sys, pathlib, runpy, torch\n"
    write(path, f"{imports}{before}\ndef width(**options):\n    return {width}\n{NETWORK}")


def widths(ran):
    return [(params - 10) // 75 for params in ran.runs.params]


def sweep(ablate, *more, **options):
    return ablate.sweep(*BASE, "model._target_=mine.net", "workers=1", *more, **options)


def set_source(path):
    return lambda width: write(path, f"WIDTH = {width}")


# The expression that gives a width, the code before it, how to set it, and what must be named.
ROUTES = {
    "sys.path": (
        "far.WIDTH",
        "sys.path.insert(0, 'elsewhere'); import far",
        set_source("elsewhere/far.py"),
        "elsewhere/far.py",
    ),
    "importlib": (
        "importlib.import_module('he' + 'lp').WIDTH",
        "",
        set_source("help.py"),
        "help.py",
    ),
    "a script": ("runpy.run_path('conf.py')['WIDTH']", "", set_source("conf.py"), "conf.py"),
    "a file read once": (
        "WIDTH",
        "WIDTH = json.load(open('settings.json'))",
        lambda width: write("settings.json", str(width)),
        "settings.json",
    ),
    "torch's weights": (
        "len(torch.load('w' + '.pt'))",
        "",
        lambda width: torch.save(torch.zeros(width), "w.pt"),
        "w.pt",
    ),
    "safetensors": (
        "len(load_file(os.getcwd() + '/w.safe' + 'tensors')['w'])",
        "from safetensors.torch import load_file",
        lambda width: save_file({"w": torch.zeros(width)}, "w.safetensors"),
        "w.safetensors",
    ),
    "a variable": (
        "os.getenv('MY_WIDTH')",
        "",
        lambda width: os.environ.update(MY_WIDTH=str(width)),
        "the environment variable MY_WIDTH",
    ),
    "a file that appears": (
        "4 if pathlib.Path('wide').exists() else 3",
        "",
        lambda width: write("wide", "") if width == 4 else Path("wide").unlink(missing_ok=True),
        "wide",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("expression", "before", "set_to", "named"), ROUTES.values(), ids=ROUTES)
def test_a_change_is_named_and_trained(ablate, monkeypatch, expression, before, set_to, named):
    monkeypatch.setenv("MY_WIDTH", "")
    write_model(expression, before)
    set_to(3)
    first = sweep(ablate)
    set_to(4)
    second = sweep(ablate, "stale=reuse")
    assert f"made: {named}." in second.out and (widths(first), widths(second)) == ([3], [4])
    set_to(3)
    assert "1 stored" in (again := sweep(ablate)).out and widths(again) == [3]


@pytest.mark.slow
def test_every_seed_knows_what_its_process_read_earlier(ablate):
    write_model("WIDTH", "WIDTH = json.load(open('settings.json'))")
    write("settings.json", "3")
    sweep(ablate, "seed=0,1")
    write("settings.json", "4")
    assert widths(sweep(ablate, "seed=1,2")) == [4, 4]


@pytest.mark.slow
def test_a_file_that_the_config_names_concerns_only_its_variant(ablate):
    write_model("os.stat(options['file']).st_size")
    write("a.bin", "123"), write("b.bin", "1234")
    sweep(ablate, "+model.file=a.bin,b.bin")
    write("b.bin", "12345")
    ran = sweep(ablate, "+model.file=a.bin,b.bin")
    assert "1 stored, 1 to train" in ran.out and widths(ran) == [3, 5]


@pytest.mark.slow
def test_each_installed_module_is_traced_to_its_package():
    for module, names in importlib.metadata.packages_distributions().items():
        if module.isidentifier():
            assert set(names) <= {each.name for each in packages_by_module()[module]}


@pytest.mark.slow
def test_an_installed_package_counts_by_version_and_contents(ablate, monkeypatch, tmp_path):
    def install(version, width):
        write_model(width, path="site-packages/mine/__init__.py")
        write("site-packages/mine-1.dist-info/METADATA", f"Name: mine\nVersion: {version}")
        write("site-packages/mine-1.dist-info/top_level.txt", "mine")

    install("1.0", "3")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    sweep(ablate)
    assert "1 stored" in sweep(ablate).out
    install("1.0", "14")
    assert widths(ran := sweep(ablate)) == [14] and "mine/__init__.py" in ran.out
    install("1.1", "14")
    assert "the version of mine" in (ran := sweep(ablate)).out and "1 to train" in ran.out


@pytest.mark.slow
def test_an_editable_install_is_followed_through_its_finder(ablate, monkeypatch, tmp_path):
    finder = f"""
        import importlib.util, sys

        class Finder:
            def find_spec(self, name, path, target=None):
                if name == "mine":
                    return importlib.util.spec_from_file_location(name, "{tmp_path}/repo/m.py")

        sys.meta_path.append(Finder())
    """
    write("site-packages/sitecustomize.py", finder)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "site-packages"), *sys.path]))
    for width in ("3", "4"):
        write_model(width, path="repo/m.py")
        os.utime("repo/m.py", (0, 0))  # so that Python's own cache would not notice
        output = ablate.start(*BASE, "model._target_=mine.net").communicate()[0]
    assert "made: repo/m.py" in output
    assert widths(ablate("report", tmp_path / "sweep2")) == [4]


@pytest.mark.slow
def test_outputs_comments_and_a_moved_project_change_nothing(ablate, tmp_path, monkeypatch):
    monkeypatch.chdir((project := tmp_path / "project").mkdir() or project)
    logs = "open('log.txt', 'a').write('x'); open('log.txt').read(); os.getenv('TERM')"
    write_model("json.load(open('settings.json'))", logs)
    write("settings.json", "3")
    sweep(ablate, "seed=0,1", "+model.log=log.txt")
    monkeypatch.chdir(project.rename(tmp_path / "moved"))
    monkeypatch.setenv("TERM", "another")
    write_model("json.load(open('settings.json'))", f"# A comment.\n{logs}")
    assert "2 stored" in sweep(ablate, "seed=0,1", "+model.log=log.txt").out


def test_a_change_during_a_sweep_stops_it_before_the_table(ablate):
    edit = "os.system('echo 4 > settings.json')"
    write_model(f"[json.load(open('settings.json')), options['a'] == 2 and {edit}][0]")
    write("settings.json", "3")
    sweep(ablate, "+model.a=1")
    ran = sweep(ablate, "+model.a=1,2,3", status=2)
    assert "Changed during the sweep: settings.json" in ran.err
    assert not (ran.folder / "summary.csv").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("before", "status"), [("", 0), ("import json", 2)])
def test_a_run_without_a_record_is_reused_only_if_its_source_tells_all(ablate, before, status):
    write("mine.py", f"import torch\n{before}\nwidth = lambda: 3\n{NETWORK}")
    (run_id,) = sweep(ablate).runs.run_id
    (ablate.store / run_id / "inputs.json").unlink()
    assert ("no record" in sweep(ablate, status=status).err) == bool(status)
    assert list(sweep(ablate, "stale=reuse").runs.run_id) == [run_id]


def test_libraries_and_generated_kernels_are_no_inputs(ablate):
    write("mine.py", "import lightning\nclass Quiet(lightning.Callback):\n    pass")
    (run_id,) = ablate.tiny("+callbacks.it._target_=mine.Quiet", "subset=60").runs.run_id
    assert list(StoredRun(ablate.store / run_id).inputs().states) == ["module:mine"]


def test_a_class_may_be_only_a_docstring(ablate):
    write_model("3", "class ShapeError(Exception):\n    'Wrong shape.'")
    assert widths(sweep(ablate)) == [3]


def test_nested_targets_are_built_as_hydra_would():
    layers = "[{_target_:torch.nn.Flatten},{_target_:torch.nn.LazyLinear,out_features:10}]"
    stack = (*BASE, "model._target_=own_code.stack", f"+model.layers={layers}")
    last = "+model.last={_target_:torch.nn.LogSoftmax,_partial_:true,dim:1}"
    built = run_of(job_for(*stack, last)).classifier.network[-1]
    assert [type(each).__name__ for each in built] == ["Flatten", "Linear", "LogSoftmax"]
    with pytest.raises(UserError, match="is not a Module"):
        run_of(job_for(*stack, "+model._recursive_=false"))


def test_a_null_argument_is_not_the_default():
    plain = (*BASE, "model._target_=own_code.Net")
    assert job_for(*plain).id != job_for(*plain, "+model.width=null").id


def test_a_table_says_if_its_runs_mix_library_versions(ablate):
    ran = ablate.tiny("seed=0,1", "subset=60")
    assert "different versions" not in ran.out
    path = ablate.store / ran.runs.run_id[0] / "provenance.json"
    path.write_text(path.read_text().replace('"torch": "2.', '"torch": "1.'))
    assert "different versions of: torch (1." in ablate("report", ran.folder).out


def test_records_conflict_only_over_inputs():
    one = Inputs({"file:a": "1", "file:log": "1", "exists:cache": None})
    other = Inputs({"file:a": "2", "file:log": "2", "exists:cache": "there"}, outputs=["log"])
    assert conflicts([one, other]) == ["file:a"] and conflicts([one, one]) == []


def test_comments_and_formatting_are_not_code():
    def digest(text):
        write("m.py", text)
        return code_digest(Path("m.py"))

    plain = digest("def f(x):\n    return x + 'a'\n")
    assert plain == digest('"""Doc."""\ndef f( x ):\n  """Doc."""\n  return (x + "a")  # why\n')
    assert plain not in (
        digest("def f(x):\n    return x + 'b'\n"),
        digest("def f(x):\n    x + 'a'"),
    )


def test_a_clones_edit_concerns_only_the_runs_that_used_the_file(monkeypatch):
    gpu, cpu = (f"tasks/images/engines/{engine}/x.py" for engine in ("gpu", "cpu"))
    monkeypatch.setattr(edits, "present_edits", lambda: {gpu: "1", cpu: "2"})
    for made in ({"edits": {}}, {"code": edits.UNEDITED_0_2_1[0]}):
        assert edits.edited_since(made | {"fast_paths": ["fused_layers"]}) == [cpu]
        assert edits.edited_since(made | {"fast_paths": []}) == []
    assert edits.edited_since({"edits": {cpu: "2"}, "fast_paths": ["fused_layers"]}) == []


@pytest.mark.slow
def test_runs_of_an_edited_clone_are_never_reused_silently(ablate):
    (run_id,) = ablate.tiny().runs.run_id
    path = ablate.store / run_id / "provenance.json"
    record = json.loads(text := path.read_text())
    record["edits"]["models/x.py"] = "0"
    path.write_text(json.dumps(record).ljust(len(text)))
    stopped = ablate.tiny(status=2)
    assert all(word in stopped.err for word in ("models/x.py", "stale=reuse", "stale=retrain"))
    assert "1 to train" in ablate.tiny("tta=flip").out  # nor are their weights
    assert "1 stored" in ablate.tiny("stale=reuse").out
    assert "0 stored" in ablate.tiny("stale=retrain").out
    assert len(list(ablate.store.glob(f"set-aside/{run_id}.*/predictions.npz"))) == 1
    assert "1 stored" in ablate.tiny().out
