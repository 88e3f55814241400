"""What a published model brings along: its weights, input size and normalisation.

Asking timm or torchvision takes seconds, so another process does that once (`models/fetch.py`).
Its answer is cached for as long as the files that it was read from stay as they are.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from numpy.lib import format as npy

from ablate.console import say
from ablate.errors import UserError, require_extra
from ablate.files import read_json, write_json
from ablate.leases import entry_folder
from ablate.paths import cache_dir
from ablate.spec.base import Spec, validated
from ablate.spec.digest import digest
from ablate.tasks.images.network_spec import Backbone, TimmModel, TorchvisionModel, ZooModel
from ablate.tasks.images.spec import DataSource, RunSpec

KINDS: dict[Any, type[ZooModel]] = {"torchvision": TorchvisionModel, "timm": TimmModel}
USUAL_LR_SCALE = 0.1
WHERE_DOWNLOADS_GO = (
    "TORCH_HOME", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "HOME",
)  # fmt: skip
# These would load weights that no run id covers, or undo what ablate sets.
NO_OPTIONS = {
    **dict.fromkeys(
        ("weights", "pretrained", "checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay"),
        "For pretrained weights use model.pretrained=true, or give it their name or file.",
    ),
    **dict.fromkeys(("num_classes", "in_chans"), "It follows from the data."),
    "img_size": "Use dataset.size= or model.min_size=.",
}


class Question(Spec):
    model: TorchvisionModel | TimmModel
    size: int | None = None
    """What the images will have, or None for the model's own size."""
    with_weights: bool = True


def add_backbone(
    values: dict[str, Any], source: DataSource, size_is_chosen: bool, with_weights: bool = True
) -> DataSource:
    """Puts the backbone into a run's `values`. Returns the data at the size that it needs."""
    if "backbone" in values:
        raise UserError("Nothing reads the key 'backbone'. Choose the network with model=.")
    kind = KINDS.get(values["model"].get("kind")) if isinstance(values["model"], dict) else None
    if kind is None:
        return source
    model: Any = validated(kind, values["model"], "model")
    for name in sorted(model.options.keys() & NO_OPTIONS):
        raise UserError(f"model.options.{name} cannot be set. {NO_OPTIONS[name]}")
    if kind is TorchvisionModel and not model.pretrained:
        return source
    size = max(source.size, model.min_size or 0) if size_is_chosen else model.min_size
    backbone, _ = look_up(Question(model=model, size=size, with_weights=with_weights))
    values["backbone"] = backbone
    if size_is_chosen:
        return source
    return source.model_copy(update={"size": _size_to_keep(source, backbone.size)})


def settle_fine_tuning(values: dict[str, Any]) -> None:
    """One spelling for each behaviour, so that a setting without effect changes no run id."""
    backbone, normalization = values.get("backbone"), values["normalization"]
    if normalization not in ("none", "dataset", "native", None):
        raise UserError(f"normalization={normalization} is not valid. Use none, dataset or native.")
    if normalization == "none" or (normalization == "native" and not backbone):
        values["normalization"] = None
    scale = values["backbone_lr_scale"]
    if scale is None and backbone and values["model"]["pretrained"]:
        scale = USUAL_LR_SCALE
    has_no_effect = values["frozen"] == "all" or (scale == 1 and scale is not True)
    values["backbone_lr_scale"] = None if has_no_effect else scale


def weights_file(spec: RunSpec) -> Path | None:
    """The pretrained weights that the run's id stands for. A machine without them fetches them."""
    if not (spec.backbone and spec.backbone.weights):
        return None
    if (path := _weights_in(cache_dir() / "backbones", spec.backbone)).exists():
        return path
    assert isinstance(spec.model, TorchvisionModel | TimmModel)
    found, folder = look_up(Question(model=spec.model, size=spec.backbone.size))
    if found.weights != spec.backbone.weights:
        raise UserError(f"The weights of {spec.model.name} have changed since the sweep began.")
    return _weights_in(folder, found)


def description(spec: RunSpec) -> str:
    if not (spec.backbone and isinstance(spec.model, ZooModel)):
        return ""
    weights, size = spec.backbone.weights, spec.backbone.size
    start = f"pretrained weights {weights[:8]}" if weights else "untrained"
    enlarged = f", enlarged from {spec.dataset.size}" * (spec.dataset.size < size)
    return f"{spec.model.name}: {start}, on images of {size} pixels{enlarged}."


def look_up(question: Question) -> tuple[Backbone, Path]:
    """With the folder that holds the weights."""
    model = question.model
    libraries = ["torchvision"]
    if isinstance(model, TimmModel):
        require_extra("model=timm", "timm")
        libraries.append("timm")
    places = [os.environ.get(name) for name in WHERE_DOWNLOADS_GO]
    file = model.file and str(model.file)
    key = digest([question.plain(), file, places, list(map(version, libraries))])
    with entry_folder(cache_dir() / "backbones", key) as folder:
        index = folder / f"{key}.json"
        answer = read_json(index) if index.exists() else None
        if not (answer and _still_holds(answer, folder)):
            say(f"Looking up {model.name}{' and its weights' * bool(model.pretrained)}.")
            answer = _ask(question, folder)
            write_json(index, answer := answer | {"stamps": _stamps(answer["sources"])})
    return Backbone(**answer["backbone"]), folder


def _weights_in(folder: Path, backbone: Backbone) -> Path:
    return folder / f"{backbone.weights}.safetensors"


def _still_holds(answer: dict[str, Any], folder: Path) -> bool:
    backbone = Backbone(**answer["backbone"])
    is_whole = not backbone.weights or _weights_in(folder, backbone).exists()
    return is_whole and answer["stamps"] == _stamps(answer["sources"])


def _stamps(sources: Iterable[str]) -> dict[str, list[int]]:
    paths = (each for source in map(Path, sources) for each in (source, *source.rglob("*")))
    stats = {str(path): path.stat() for path in paths if path.is_file()}
    return {name: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in stats.items()}


def _ask(question: Question, folder: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        write_json(letter := Path(scratch) / "question.json", question.plain())
        # With -P, a user's `timm.py` or `random.py` in the working folder is not imported.
        command = [sys.executable, "-P", "-m", "ablate.tasks.images.models.fetch"]
        status = subprocess.run([*command, letter, folder], check=False).returncode
        answer = read_json(letter)
    if status or "error" in answer:
        raise UserError(answer.get("error", f"Looking up the model ended with status {status}."))
    return answer


def _size_to_keep(source: DataSource, wanted: int) -> int:
    """Small originals stay small on disk, and the network enlarges them."""
    if source.name in ("folder", "csv"):
        return wanted
    return min(wanted, max(source.size, _longest_side(source.path) if source.path else 0))


def _longest_side(npz: str) -> int:
    """From the arrays' headers. What is wrong with a file is said when it is read."""
    sides = [0]
    with (
        contextlib.suppress(OSError, ValueError, zipfile.BadZipFile),
        zipfile.ZipFile(Path(npz).expanduser()) as archive,
    ):
        for name in archive.namelist():
            with archive.open(name) as file:
                is_first_format = npy.read_magic(file) == (1, 0)
                read = npy.read_array_header_1_0 if is_first_format else npy.read_array_header_2_0
                shape = read(file)[0]
            sides += shape[1:] if len(shape) > 2 else ()
    return max(sides)
