"""Writes finished runs with made-up predictions, in the store's real format."""

import numpy as np

from ablate.files import read_json, write_json
from ablate.spec.digest import digest
from ablate.spec.settings import Analysis, WandbSettings
from ablate.store.registry import register
from ablate.store.store import Store
from ablate.store.sweep import Manifest, Member, Variant
from ablate.tasks.images.records.predictions import Predictions, write_predictions

WHOLE_WITH = ("history.csv", "weights.safetensors", "predictions.npz", "train_predictions.npz")


def write_run(
    store, name, seed, skill, classes=10, images=(300, 50, 400), epochs=5, params=100, **config
):
    """`skill` is the true class's head start, among logits with noise of 1 for each image."""
    stored = store.run(f"{digest([name, seed])}-000000")
    own, predictions, result = np.random.default_rng(int(stored.id[:8], 16)), {}, {}
    for split, count in zip(("train", "val", "test"), images, strict=True):
        labels = np.arange(count) % classes
        logits = np.random.default_rng(count).standard_normal((count, classes), np.float32)
        logits += 0.5 * own.standard_normal((count, classes), np.float32)
        logits[np.arange(count), labels] += skill
        probs = np.exp(2 * logits)
        probs /= probs.sum(1, keepdims=True)
        predictions[split] = Predictions(probs, labels)
        accuracy = float((probs.argmax(1) == labels).mean())
        result |= {f"{split}_{metric}": accuracy for metric in ("acc", "class_acc", "top5", "ece")}
        loss = float(-np.log(probs[np.arange(count), labels]).mean())
        result |= {f"{split}_images": count, f"{split}_log_loss": loss}
    config = {"variant": name, "test_set": "x", "choices": {"seed": seed}, **config}
    config["spec"] = {**config.get("spec", {}), "seed": seed}
    stored.begin(
        {**config, "notices": []},
        {"device": "none", "threads": 1, "workers_on_device": 1, "attempt": "0"},
    )
    curve = result["val_acc"] * (1 - 0.7 ** np.arange(1, epochs + 1))
    stored.write_history([{"epoch": n + 1, "val_acc": acc} for n, acc in enumerate(curve.tolist())])
    stored.weights_path.touch()
    write_predictions(stored.folder, predictions)
    timings = {"sec_per_epoch": 2.0, "total_sec": 2.0 * epochs + seed, "score_sec": 1.0}
    stored.finish({**result, **timings, "epochs": epochs, "params": params}, WHOLE_WITH)
    return stored.id


def write_sweep(folder, skills, seeds, key="activation", manifest=None, at="sweep", **options):
    store = Store(folder / "store")

    def write(name, seed, skill):
        return write_run(store, name, seed, skill, choices={key: name, "seed": seed}, **options)

    variants = [
        Variant(
            labels={key: name},
            id=name,
            runs=[Member(id=write(name, seed, skill), seed=seed) for seed in range(seeds)],
            data="x",
            published=name,
        )
        for name, skill in skills.items()
    ]
    Manifest(
        command=["-m", f"{key}={','.join(skills)}", f"seed=range({seeds})"],
        store=str(store.folder),
        keys=[key],
        variants=variants,
        analysis=Analysis(metric="acc"),
        wandb=WandbSettings(mode="offline"),
        **manifest or {},
    ).write(folder / at)
    return folder / at


def write_old_sweep(folder, skills, seeds, **options):
    """As 0.2.1 left it: an absolute path in the journal, and a margin of 1 that nobody gave."""
    sweep = write_sweep(folder, skills, seeds, **options)
    content = read_json(sweep / "sweep.json")
    for key in ("margin_given", "sources", "arrays"):
        del content[key]
    content["analysis"]["margin"] = 1.0
    write_json(sweep / "sweep.json", content)
    Store(folder / "store").remember("sweeps", str(sweep))
    return sweep


def write_known_sweep(folder, skills, seeds, **options):
    sweep = write_sweep(folder, skills, seeds, **options)
    register(Store(folder / "store"), sweep)
    return sweep


def set_scores(folder, **by_variant):
    """Overwrites figures in the results of a sweep's runs, each with a list by seed."""
    manifest = Manifest.read(folder)
    for variant in manifest.variants:
        for member in variant.runs:
            run = Store.at(manifest.store).run(member.id)
            figures = {name: each[member.seed] for name, each in by_variant[variant.id].items()}
            run.finish(run.outcome().result | figures, WHOLE_WITH)
