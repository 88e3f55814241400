"""A user's YAML means what it looks like, or is refused with its file and line."""

from pathlib import Path

import pytest
import yaml

EXPERIMENT = "# @package _global_\nlabel_smoothing: {amount: 0.25}\nseed: 3\n"


@pytest.fixture
def composed(ablate):
    """Writes a file, chooses it, and gives the config without Hydra's part."""

    def compose(name, content, *overrides, status=0):
        path = Path("mine", f"{name}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        chosen = "=".join(name.rsplit("/", 1))
        ran = ablate(chosen, *overrides, "--config-dir", "mine", "--cfg", "job")
        assert ran.status == status, ran.err
        return ran.err if status else yaml.safe_load(ran.out)

    return compose


def typed(ablate, *overrides):
    return yaml.safe_load(ablate(*overrides, "--cfg", "job").out)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + EXPERIMENT,
        "---\n" + EXPERIMENT,
        "--- " + EXPERIMENT,
        "\ufeff%YAML 1.1\n---\n" + EXPERIMENT + "...\n",
        "\n# Mine.\n# @author Ann Other\n" + "# A long preamble.\n" * 40 + EXPERIMENT,
        EXPERIMENT.replace("\n", "\r\n"),
        EXPERIMENT.replace("# @package _global_", "#@package\t_global_  # why"),
    ],
    ids=["mark", "dashes", "dashes-on-line", "directive", "comments", "windows", "spacing"],
)
def test_a_file_as_an_editor_saves_it(composed, content):
    config = composed("experiment/x", content)
    assert (config["label_smoothing"], config["seed"]) == ({"amount": 0.25}, 3)
    assert "experiment" not in config


def test_a_mark_is_no_part_of_the_first_key(composed):
    config = composed("activation/x", "\ufeff_target_: torch.nn.Tanh\n")
    assert config["activation"] == {"_target_": "torch.nn.Tanh"}


@pytest.mark.parametrize(
    ("content", "line", "advice"),
    [
        ("a:\n\tb: 1\n", 3, "not a tab"),
        ("a: 1\nb: c: d\n", 3, "not allowed"),
        ("a: 1\na: 2\n", 3, "duplicate key a"),
        ("a: 1\n---\nb: 1\n", 3, "single document"),
        ("a: *absent\n", 2, "undefined alias"),
        ("a: 1\nb: ${open\n", 3, "open"),
        ("a: 1\nb: \x07\n", 3, "not allowed"),
        (b"a: 1\n# caf\xe9\n", 3, "not UTF-8"),
        ("a: 1\n".encode("utf-16-le"), 2, "not UTF-8"),
        ("0.1\n", 2, "key: value"),
        ("seed:3\n", 2, "key: value"),
        ("- a\n- b\n", 2, "key: value"),
        ("# @package model\n", 2, "one package"),
        ("a: 1\ndefaults: baseline\n", 3, "must be a list"),
        ("defaults:\n  - {a: b, c: d}\n", 2, "one `group: option`"),
        ("seed: 1\nactivation: [relu, elu]\n", 3, "hydra.sweeper.params"),
    ],
)
def test_a_fault_is_named_with_its_line(composed, content, line, advice):
    content = content if isinstance(content, bytes) else content.encode()
    message = composed("experiment/x", b"# @package _global_\n" + content, status=2)
    assert f"x.yaml, line {line}: " in message and advice in message
    assert len(message.splitlines()) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "choices",
    [
        "label_smoothing=0.1 regularization=1e-3 dropout=0.3 batch_size=128 tta=flip",
        "label_smoothing=ensemble regularization=none dropout=none color_transform=true",
        "activation=relu bias=false batchnorm=after pooling=average init=orthogonal",
        "model=resnet18 dataset=mnist recipe=fast optimizer=sgd wandb=disabled trainer=cpu",
    ],
)
@pytest.mark.parametrize("line", ["{}: {}", "  - override /{}: {}"], ids=["plain", "defaults"])
def test_an_option_in_an_experiment_is_that_of_the_command_line(ablate, composed, choices, line):
    lines = ["defaults:"] * line.startswith(" ")
    lines += [line.format(*choice.split("=")) for choice in choices.split()]
    config = composed("experiment/x", "\n".join(["# @package _global_", *lines]))
    assert config == typed(ablate, *choices.split())


def test_the_command_line_wins_over_a_plain_value(composed):
    content = "# @package _global_\nbatch_size: 128\nbias: none\nregularization: null\n"
    content += "schedule: null\n"
    config = composed("experiment/x", content, "batch_size=32")
    assert (config["batch_size"], config["bias"], config["regularization"]) == (32, "none", None)
    assert config["schedule"] == {"warmup": 0}


@pytest.mark.parametrize("defaults", ["[baseline, _self_]", "[{/dropout: none}]", "[]"])
def test_a_model_chooses_its_own_layers(composed, defaults):
    content = f"# @package _global_\ndefaults: {defaults}\ndropout: 0.3\nactivation: relu\n"
    config = composed("model/x", content)
    assert (config["dropout"], config["activation"]) == (0.3, {"_target_": "torch.nn.ReLU"})


def test_an_option_may_be_a_number_but_not_another_name(composed):
    config = composed("label_smoothing/x", "# @package _global_\nlabel_smoothing: 0.1\n")
    assert config["label_smoothing"] == {"amount": 0.1}
    alias = "# @package _global_\nactivation: relu\n"
    assert "`defaults: [relu]`" in composed("activation/x", alias, status=2)
    config = composed("activation/x", "defaults: [relu]\n")
    assert config["activation"] == {"_target_": "torch.nn.ReLU"}


def test_a_users_model_may_be_named_like_torchvisions(composed):
    config = composed("model/resnet32", "# @package _global_\ndefaults: [residual]\n")
    assert config["model"]["kind"] == "stages"


def test_a_choice_that_could_have_no_effect_is_refused(composed):
    content = "# @package _global_\ndefaults: [thesis, _self_]\nbatch_size: 128\n"
    assert "recipe/x.yaml cannot choose batch_size" in composed("recipe/x", content, status=2)
    content = "# @package _global_\nactivation: rleu\n"
    assert "Did you mean 'relu'?" in composed("experiment/x", content, status=2)


def test_a_file_that_ours_would_hide_is_refused(composed):
    message = composed("activation/relu", "_target_: torch.nn.ReLU6\n", status=2)
    assert "mine/activation/relu.yaml would be ignored" in message


def test_a_file_that_includes_itself_is_refused(composed):
    assert "includes itself" in composed("activation/x", "defaults: [x]\n", status=2)


def test_an_experiment_chooses_the_launcher(ablate, composed):
    composed("experiment/x", "# @package _global_\ndefaults: [{override /hydra/launcher: slurm}]")
    assert "SlurmLauncher" in ablate("experiment=x", "--config-dir=mine", "--cfg=hydra").out


def test_a_sweep_trains_what_the_file_says(ablate):
    Path("mine/experiment").mkdir(parents=True)
    path = Path("mine/experiment/x.yaml")
    path.write_text("\ufeff---\n# @package _global_\nlabel_smoothing: 0.1\n")
    from_file = ablate.tiny("experiment=x", "--config-dir=mine").runs.run_id
    assert list(from_file) == list(ablate.tiny("label_smoothing=0.1").runs.run_id)
    path.write_text("# @package _global_\nhydra: {sweeper: {params: {metric: top5}}}\n")
    assert "no effect" in ablate.tiny("experiment=x", "--config-dir=mine", status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("group", ["stopping", "augmentation", "trainer"])
def test_a_reference_to_a_number_is_refused_where_keys_belong(ablate, group):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/x.yaml").write_text(f"# @package _global_\n{group}: ${{seed}}\n")
    ran = ablate.tiny("experiment=x", "--config-dir=mine", "epochs=1", status=2)
    assert f"{group} refers to 0" in ran.err
