"""Reports, from the store alone."""

import csv
import shlex
import shutil
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from stored_sweep import write_run, write_sweep

from ablate.spec.settings import Experiment
from ablate.store.store import Store
from ablate.store.sweep import Manifest

SKILLS = {"elu": 2.0, "good": 2.6, "bad": 1.0, "close": 2.02}
AWKWARD = [
    "<script>document.title='x'</script>",
    r"50% a_b & {c} $d$ #e ~^ \input{f}",
    "[red]|*bold*|`x`",
    "=1+1",
    "\x1b[2Jé 猫",
]


def report(ablate, folder, *options):
    ran = ablate("report", folder, *options)
    assert ran.status == 0, ran.err
    ran.folder = folder
    return ran


def test_verdicts_and_what_changes_them(ablate, tmp_path):
    folder = write_sweep(tmp_path, SKILLS, seeds=6)
    ran = report(ablate, folder)
    summary = ran.summary.set_index("activation")
    assert list(summary.verdict) == ["reference", "better", "worse", "undecided"]
    assert summary.delta.good == pytest.approx(summary.test_acc.good - summary.test_acc.elu)
    assert summary.ci_low.good < summary.delta.good < summary.ci_high.good
    assert summary.ens_ci_low.good < summary.ens_delta.good < summary.ens_ci_high.good
    assert summary.seeds_needed.close > 6 and summary.seeds_needed.count() == 1
    assert "undecided †" in ran.out and "Welch" in ran.out and "3 comparisons" in ran.out
    assert "activation=good (by" in ran.out and "is better than activation=elu" in ran.out
    assert report(ablate, folder, "margin=8").summary.verdict[3] == "equivalent"
    against_good = report(ablate, folder, "reference=activation=good", "metric=log_loss").summary
    assert list(against_good.verdict) == ["worse", "reference", "worse", "worse"]
    assert against_good.delta[0] > 0


@pytest.mark.figures
def test_one_seed_is_undecided(ablate, tmp_path):
    summary = report(ablate, write_sweep(tmp_path, SKILLS, seeds=1)).summary
    assert set(summary.verdict[1:]) == {"undecided"} and summary.ci_low.isna().all()
    assert list(summary.ens_train_acc) == list(summary.train_acc)


@pytest.mark.figures
def test_missing_runs_and_other_parameter_counts_are_said(ablate, tmp_path):
    folder, store = write_sweep(tmp_path, SKILLS, seeds=4), Store(tmp_path / "store")
    _, good, bad, _ = (variant.run_ids for variant in Manifest.read(folder).variants)
    write_run(store, "good", 0, 2.6, params=150)
    store.run(bad[0]).diverge("the loss became nan")
    shutil.rmtree(store.run(good[3]).folder)
    out = report(ablate, folder).out
    assert "activation=good has 150 (+50.00%)" in out
    assert "activation=good: 1 unfinished" in out and "activation=bad: 1 diverged" in out
    assert "worse ‡" in out and out.count("3/4") == 2 and "the loss became nan" in out


def test_a_result_made_again_is_not_answered_from_the_ensemble_cache(ablate, tmp_path):
    folder = write_sweep(tmp_path, {"elu": 2.0}, seeds=1)
    report(ablate, folder)
    write_run(Store(tmp_path / "store"), "elu", 0, skill=9)
    assert report(ablate, folder).summary.ens_test_acc[0] == 1


def test_a_sweep_moves_with_its_store(ablate, tmp_path):
    write_sweep(tmp_path / "cluster", {"elu": 2.0}, seeds=2)
    (tmp_path / "cluster").rename(tmp_path / "laptop")
    assert report(ablate, tmp_path / "laptop" / "sweep").summary.n[0] == 2


def test_published_figures_stand_beside_ours(ablate, tmp_path):
    ours = report(ablate, write_sweep(tmp_path, SKILLS, seeds=4)).summary.test_acc * 100
    published = {
        "elu": {"test_acc": round(ours[0] + 0.3, 2), "test_std": 0.9},
        "good": {"test_acc": 20.0, "test_std": 0.9, "doubtful": ["test_acc"]},
    }
    experiment = Experiment(title="T", source="S", published=published, note="A misprint.")
    ran = report(ablate, write_sweep(tmp_path, SKILLS, 4, manifest={"experiment": experiment}))
    assert list(ran.summary.agrees[:2]) == ["yes", "no"] and ran.summary.test_acc[1] > 0.5
    assert "20.00 ± 0.95 ?" in ran.out and "doubtful figure. A misprint." in ran.out


def test_overrides_tabulate_matching_runs_from_any_sweeps(ablate):
    ablate.tiny("activation=elu,relu", "seed=0,1")
    ablate.tiny("activation=relu,tanh", "seed=2")
    ablate.tiny("activation=relu", "epochs=1")

    def rows(*overrides):
        ran = ablate("report", *overrides, f"store={ablate.store}", "hydra.sweep.dir=found")
        assert ran.status == 0, ran.err
        return pd.read_csv("found/summary.csv")

    found = rows("activation=relu,elu", "epochs=2")
    assert (list(found.activation), list(found.n)) == (["relu", "elu"], [3, 2])
    assert found.verdict[1] == "reference"
    assert sorted(zip(*map(rows("activation=relu").get, ("epochs", "n")), strict=True)) == [
        (1, 1),
        (2, 3),
    ]
    assert "None of the 7 runs" in ablate("report", "activation=mish", f"store={ablate.store}").err


@pytest.fixture
def awkward(ablate, tmp_path):
    return report(ablate, write_sweep(tmp_path, dict.fromkeys(AWKWARD, 2.0), seeds=2, key="my_key"))


def test_text_stays_text_in_the_terminal_markdown_and_csv(awkward):
    assert "\x1b" not in awkward.out and "[red]|*bold*" in awkward.out
    markdown = (awkward.folder / "table.md").read_text()
    assert r"\<script\>" in markdown and r"\[red\]\|\*bold\*\|\`x\`" in markdown
    with (awkward.folder / "summary.csv").open() as file:
        names = [line["my_key"] for line in csv.DictReader(file)]
    assert names == [*AWKWARD[:3], "'=1+1", AWKWARD[4]]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_table_compiles(awkward, packages):
    document = r"\documentclass{article}\usepackage{%s}\begin{document}\input{table}\end{document}"
    document = document.replace("%s", packages)
    (awkward.folder / "paper.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    compiled = subprocess.run(command, cwd=awkward.folder, capture_output=True)
    assert compiled.returncode == 0, compiled.stdout.decode(errors="replace")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.figures
def test_the_report_opens_offline_in_a_browser(awkward):
    requests, errors = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto((awkward.folder / "report.html").as_uri())
        finding, table = (page.locator(each).first for each in ("#finding", "table"))
        assert finding.bounding_box()["y"] < table.bounding_box()["y"]
        assert table.locator("td:first-child").all_inner_texts()[:4] == AWKWARD[:4]
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
        command = shlex.split(page.locator("#command").text_content())
        browser.close()
    assert command[3:] == Manifest.read(awkward.folder).command
    assert not errors and [url for url in requests if not url.startswith("data:")] == [requests[0]]
    figures = sorted((awkward.folder / "figures").iterdir())
    assert [path.read_bytes()[:4] for path in figures] == [b"%PDF"] * 4
