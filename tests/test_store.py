"""Run ids, and a store that is damaged, stale or shared."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import job_for, run_of, tiny, tiny_job, train, write_dataset
from hypothesis import given
from hypothesis import strategies as st

import ablate as api
from ablate.errors import UserError
from ablate.files import atomic
from ablate.store.run import Claimed, StoredRun
from ablate.tasks.images.edits import present_edits
from ablate.tasks.images.records.predictions import (
    Predictions,
    read_held_out,
    read_train,
    write_predictions,
)
from ablate.tasks.images.training.checkpoint import restore


def test_only_what_decides_the_result_decides_the_id():
    same = ["workers=7", "store=elsewhere", "wandb=offline", "margin=2", "regularization=1e-4"]
    same += ["batch_size=64", "subset=100000", "label_smoothing=0", "dataset.typical_epochs=3"]
    assert tiny_job(*same).id == tiny_job().id
    other = ["seed=1", "precision=fp32", "precision=bf16", "optimizer.lr=0.02", "tta=flip"]
    other += ["activation.alpha=0.5", "train_size=99", "augmentation=none", "epochs=3"]
    assert len({tiny_job(each).id for each in other}) == len(other)


def test_the_id_follows_the_content_of_the_data_and_not_its_place(tmp_path):
    def id_of(name, *extra, **options):
        path = write_dataset(tmp_path / name, **options)
        return job_for(*tiny("dataset=npz", f"dataset.path={path}", *extra)).id

    assert id_of("a.npz") == id_of("b.npz") != id_of("a.npz", "workers=1", seed=1)


def test_the_id_follows_a_users_own_code_and_what_that_imports(tmp_path):
    def id_with(helper):
        (tmp_path / "my_helper.py").write_text(helper)
        return job_for.__wrapped__(*tiny("activation=relu", "activation._target_=my_layer.L")).id

    (tmp_path / "my_layer.py").write_text("import torch\nfrom my_helper import L\n")
    assert id_with("L = 1") == id_with("L = (1)  # one") != id_with("L = 2")


@pytest.mark.slow
def test_damage_is_named_and_mended_to_the_same_bits(ablate):
    names = ("predictions.npz", "weights.safetensors", "result.json", "history.csv")
    ids = ablate.tiny("seed=range(4)").runs.run_id
    before = [ablate.probs(run_id) for run_id in ids]
    for run_id, name in zip(ids, names, strict=True):
        path = ablate.store / run_id / name
        path.write_bytes(path.read_bytes()[:100])
    assert "4 runs" in ablate("report", ablate.folder / "sweep1").err
    ran = ablate.tiny("seed=range(4)")
    assert all(f"{name} is damaged" in ran.out for name in names)
    np.testing.assert_array_equal([ablate.probs(run_id) for run_id in ids], before)


@pytest.mark.slow
def test_a_truncated_checkpoint_is_named_and_costs_only_time(ablate):
    (run_id,) = ablate.tiny().runs.run_id
    before, folder = ablate.probs(run_id), ablate.store / run_id
    (folder / "result.json").unlink()
    weights = (folder / "weights.safetensors").rename(folder / "checkpoint.safetensors")
    weights.write_bytes(weights.read_bytes()[:-9])
    assert "checkpoint.safetensors is damaged" in ablate.tiny().out
    np.testing.assert_array_equal(ablate.probs(run_id), before)


@pytest.mark.slow
def test_a_full_disk_and_a_read_only_store_lose_nothing(ablate):
    def mount(options):
        command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", ablate.store]
        return subprocess.run(command, capture_output=True).returncode == 0

    ablate.store.mkdir()
    if not mount("size=200k"):
        pytest.skip("needs the right to mount a small file system")
    try:
        (run_id,) = ablate.tiny().runs.run_id
        before = ablate.probs(run_id)
        full = ablate.tiny("seed=0,1,2", status=2)
        assert "Cannot write" in full.err and "No space left" in full.err
        assert ablate("report", full.folder).summary.n[0] == 1
        assert mount("remount,ro,size=9m")
        assert "Read-only file system" in ablate.tiny("seed=0,1,2", status=2).err
        assert "1 stored" in ablate.tiny().out
        assert mount("remount,rw")
        assert "1 stored, 2 to train" in ablate.tiny("seed=0,1,2").out
        np.testing.assert_array_equal(ablate.probs(run_id), before)
    finally:
        subprocess.run(["umount", "--lazy", ablate.store], check=True)


def test_a_store_from_a_newer_version_is_left_alone(ablate):
    path = ablate.store / ablate.tiny().runs.run_id[0] / "result.json"
    path.write_text(newer := path.read_text().replace('"format": 1', '"format": 99'))
    assert "newer ablate" in ablate.tiny(status=2).err
    assert path.read_text() == newer


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (target := tmp_path / "file").write_text("old")
    with pytest.raises(PermissionError), atomic(target) as file:
        file.write(b"half")
        raise PermissionError
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "old"


def test_a_run_has_one_owner(tmp_path):
    with StoredRun(tmp_path).claim(), pytest.raises(Claimed), StoredRun(tmp_path).claim():
        pass


def test_a_claim_ends_with_its_owner_although_a_forked_process_lives_on(tmp_path):
    script = """if True:
        import os, pathlib, sys
        from ablate.store.run import StoredRun
        with StoredRun(pathlib.Path.cwd()).claim():
            if not os.fork():
                print("forked", flush=True)
            sys.stdin.read()
            os._exit(0)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as owner:
        assert owner.stdout.readline() == b"forked\n"
        with pytest.raises(Claimed), StoredRun(tmp_path).claim():
            pass
        owner.kill()
        owner.wait()
        with StoredRun(tmp_path).claim():
            pass


def test_a_store_without_locks_is_refused(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(UserError, match="no file locks"), StoredRun(tmp_path).claim():
        pass


@given(classes=st.integers(2, 400), seed=st.integers(0, 99))
def test_compact_training_predictions_stay_close(tmp_path_factory, classes, seed):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("run")
    probs = random.dirichlet(np.full(classes, 2 / classes), 30).astype(np.float32)
    whole = Predictions(probs, random.integers(classes, size=30))
    write_predictions(folder, dict.fromkeys(("train", "val", "test"), whole))
    compact, total = read_train(folder), np.zeros_like(probs)
    compact.add_to(total)
    np.testing.assert_array_equal(compact.classes[:, 0], probs.argmax(1))
    np.testing.assert_array_equal(compact.labels, whole.labels)
    np.testing.assert_allclose(total, probs, atol=0.005)


def test_a_store_of_format_1_opens_whole(tmp_path):
    """Never regenerate these files: they stand for what users have stored."""
    shutil.copytree(Path(__file__).with_name("store_format_1"), old := tmp_path / "old")
    sweep, expected = api.open_sweep(old / "sweep"), pd.read_csv(old / "summary.csv")
    figures = ["n", "test_acc", "ens_train_acc", "test_log_loss", "epochs", "infer_1_ms"]
    np.testing.assert_allclose(sweep.summary[figures], expected[figures])
    images = np.load(write_dataset(tmp_path / "set.npz"))["x_test"]
    for name in sweep.runs.run_id:
        stored = StoredRun(old / "store" / name)
        assert len(stored.history()) == 2
        probs = sweep.model(name)(torch.tensor(images).permute(0, 3, 1, 2) / 255).detach()
        np.testing.assert_allclose(probs, read_held_out(stored.folder, "test").probs, atol=1e-5)


OLD = Path(__file__).with_name("store_0_2_1")


@pytest.mark.parametrize(("words", "run_id"), json.loads((OLD / "ids.json").read_text()).items())
def test_ids_are_those_of_version_0_2_1(words, run_id):
    Path("mine.py").write_text("def loss(logits, targets):\n    return logits.sum()\n")
    assert tiny_job("precision=fp32", *words.split()).id == run_id


def test_a_checkpoint_of_version_0_2_1_resumes():
    stop = ("+callbacks.stop._target_=own_code.StopAfter", "+callbacks.stop.epochs=4")
    job = tiny_job("subset=200", "precision=fp32", "epochs=5", "schedule=cosine", *stop)
    resumed = run_of(job)
    assert restore(resumed, OLD / "checkpoint.safetensors")
    ours, whole = (pd.DataFrame(train(run).history) for run in (resumed, run_of(job)))
    assert len(ours) == 4
    np.testing.assert_allclose(*(each[["lr", "train_loss"]] for each in (ours, whole)), rtol=0.01)


def test_the_runs_and_svms_of_version_0_2_1_are_reused(ablate):
    shutil.copytree(OLD / "store", ablate.store)
    study = ("experiment=kishek-sizes", "transfer.samples=[50]", "transfer.trials=1")
    network = ("model=baseline", "subset=100", "epochs=1", "precision=fp32")
    # Whatever has been edited in this clone is beside the point.
    ran = ablate.sweep(*tiny(*study, *network), *["stale=reuse"] * bool(present_edits()))
    assert "1 stored, 0 to train" in ran.out and "2 stored, 0 to fit" in ran.out
    trials = (pd.read_csv(folder / "trials.csv") for folder in (ran.folder, OLD))
    pd.testing.assert_frame_equal(*trials)
