"""Reports on the figures of a user's function or application."""

import math

import numpy as np
import pandas as pd
import pytest

import ablate as api
from ablate.design.decide import reasons_to_stop
from ablate.errors import UserError
from ablate.reports.precision import fitted_column
from ablate.reports.publish import ended_well, publish
from ablate.reports.results import Results, summarise
from ablate.spec.digest import digest
from ablate.spec.metrics import split_and_name
from ablate.spec.settings import Analysis, WandbSettings
from ablate.store.store import Store
from ablate.store.sweep import Manifest, Member, Variant

NOISE = [0.0, 0.02, -0.01, 0.01, -0.02]


def write(folder, runs, key="lr", looks=(), history=None, notes=None, **analysis):
    """`runs` has each variant's results by seed."""
    store, variants = Store(folder / "store"), []
    for name, results in runs.items():
        members = [Member(id=f"{digest([name, n])}-000000", seed=n) for n in range(len(results))]
        for member, result in zip(members, results, strict=True):
            stored = store.run(member.id)
            stored.begin(
                {}, {"versions": {}, "device": "cpu", "threads": 1, "workers_on_device": 1}
            )
            if history:
                stored.write_history(history)
            if notes:
                stored.write("notes.json", {"notes": notes})
            stored.finish({**result, "total_sec": 1.5 + member.seed})
        variants.append(Variant(labels={key: name}, id=name, runs=members, data=""))
    manifest = Manifest(
        task="function",
        program="python train.py",
        command=["-m"],
        store=str(store.folder),
        keys=[key],
        variants=variants,
        analysis=Analysis(**{"metric": "auto", **analysis}),
        wandb=WandbSettings(mode="disabled"),
        looks=list(looks),
    )
    manifest.write(folder / "sweep")
    return manifest


def two(*names, scale=1.0):
    return {
        label: [dict.fromkeys(names, (level + noise) * scale) for noise in NOISE]
        for label, level in (("0.1", 2), ("0.01", 1))
    }


def verdicts(manifest):
    return [row.summary["verdict"] for row in summarise(manifest).rows]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        *((name, ("val", "acc")) for name in ("val/acc", "valid_acc", "acc_val", "Validation/acc")),
        ("acc/TEST", ("test", "acc")),
        ("train/a/b", ("train", "a/b")),
        *((name, (None, name)) for name in ("eval_acc", "value", "test", "interval")),
    ],
)
def test_a_split_is_named_before_or_after_the_metric(name, parts):
    assert split_and_name(name) == parts


@pytest.mark.parametrize(
    ("names", "asked", "judged", "verdict"),
    [
        (["test_loss", "val_f1", "test_acc"], {}, "test_acc", "worse"),
        (["size", "val_loss", "train_acc"], {}, "val_loss", "better"),
        (["train_rmse", "val_rmse", "rmse"], {}, "rmse", "better"),
        (["train_rmse", "val_rmse"], {}, "val_rmse", "better"),
        (["value"], {"metric": "rmse"}, "value", "better"),
        (["value"], {"direction": "max"}, "value", "worse"),
        (["test_acc", "test_mae"], {"metric": "mae/test"}, "test_mae", "better"),
        (["size", "width"], {}, "size", "undecided"),
    ],
)
def test_which_figure_is_judged(tmp_path, names, asked, judged, verdict):
    row = summarise(write(tmp_path, two(*names), **asked)).rows[1]
    assert (row.summary["metric"], row.summary["verdict"]) == (judged, verdict)


@pytest.mark.parametrize("scale", [1e-12, 1, 3e9])
def test_the_interval_scales_with_the_metric(tmp_path, scale):
    plain = summarise(write(tmp_path / "a", two("rmse"))).rows[1].summary
    scaled = summarise(write(tmp_path / "b", two("rmse", scale=scale))).rows[1].summary
    assert scaled["ci_high"] / scale == pytest.approx(plain["ci_high"])


@pytest.mark.parametrize(
    ("mean", "spread", "text"),
    [
        (0.91234, 0.0123, "0.912 ± 0.012"),
        (1.234e-7, 2.1e-9, "1.234e-07 ± 0.021e-07"),
        (3.0123e9, 4.5e7, "3.012e+09 ± 0.045e+09"),
        (-1234.5, 120, "-1,234 ± 120"),
        (0.0, 0.0, "0.000 ± 0.000"),
    ],
)
def test_digits_follow_the_values(mean, spread, text):
    assert fitted_column("x", "x", [mean], [spread]).cell({"x": mean, "x_std": spread}) == text


@pytest.mark.figures
def test_the_report_of_a_function(tmp_path):
    runs = two("test_rmse", "val_rmse", "rmse", "n", "lr", "a/b <c>")
    runs["0.01"][0]["test_rmse"] = math.inf
    runs["0.01"][2]["a/b <c>"] = math.nan
    del runs["0.01"][1]["test_rmse"]
    history = [{"epoch": n, "val_rmse": 1 / n} for n in (1, 2)]
    manifest = write(tmp_path, runs, history=history, notes=["Mind the gap."])
    publish(manifest, folder := tmp_path / "sweep")
    summary = pd.read_csv(folder / "summary.csv")
    assert list(summary.n) == [5, 3] and list(summary.lr) == [0.1, 0.01]
    assert summary.rmse[1] == summary.test_rmse[1] == pytest.approx(1 + np.mean(NOISE[2:]))
    assert summary["result.n"][0] == summary["result.lr"][0] == pytest.approx(2)
    assert summary.total_sec[0] == 3.5 and summary.verdict[1] == "better"
    page = (folder / "report.html").read_text()
    assert page.count("Mind the gap.") == 1 and "python train.py -m" in page
    assert "on the test split; lower is better" in page and "<c>" not in page
    assert (folder / "figures" / "curves.pdf").exists()
    frame = api.open_sweep(folder).runs
    assert list(frame.status[frame.lr == 0.01][:3]) == ["diverged", "failed", "done"]


@pytest.mark.figures
@pytest.mark.parametrize("runs", [two("size", "width"), two(), {"a": [{"acc": math.nan}]}])
def test_runs_with_nothing_to_judge_still_get_a_report(tmp_path, runs):
    results = publish(write(tmp_path, runs), tmp_path / "sweep")
    assert not results.compared
    asks = "direction=max" in (tmp_path / "sweep" / "table.md").read_text()
    assert asks == ("size" in results.fields)


def test_a_key_named_like_a_column_keeps_its_values(tmp_path):
    write(tmp_path, two("acc"), key="n")
    summary = api.open_sweep(tmp_path / "sweep").summary
    assert list(summary["key.n"]) == [0.1, 0.01] and list(summary.n) == [5, 5]


def test_identical_seeds_or_variants_get_no_verdict(tmp_path):
    runs = two("acc")
    runs |= {"twin": runs["0.1"], "fixed": [{"acc": 9.0}] * 5}
    results = publish(manifest := write(tmp_path, runs, margin=0.5), tmp_path / "sweep")
    assert verdicts(manifest) == ["reference", "worse", "undecided", "undecided"]
    assert math.isnan(results.rows[3].summary["ci_low"]) and ended_well(results)
    table = (tmp_path / "sweep" / "table.md").read_text()
    assert "identical results in lr=fixed" in table and "lr=0.1 and lr=twin gave identical" in table


def test_seeds_on_demand_need_a_validation_figure(tmp_path):
    manifest = write(tmp_path / "a", two("test_acc", "val_acc"), looks=[5, 10])
    assert "worse on validation" in reasons_to_stop(Results(manifest), 5)[1]
    manifest = write(tmp_path / "b", two("test_acc", "acc", "train_acc"), looks=[5, 10])
    with pytest.raises(UserError, match="no val_acc"):
        reasons_to_stop(Results(manifest), 5)


def test_wandb_gets_the_summary_and_no_dashboard(tmp_path):
    import wandb

    from ablate.reports.wandb.content import build_view, log_sweep

    publish(manifest := write(tmp_path, two("test_a/rmse")), tmp_path / "sweep")
    with wandb.init(mode="disabled", dir=tmp_path) as run:
        assert log_sweep(run, manifest, tmp_path / "sweep")
        assert run.summary["lr=0_01/verdict"] == "better"
    with pytest.raises(UserError, match="only the sweep's summary"):
        build_view(manifest, "", "")
