"""Times every command and API call as a whole process, on a small input and on a large one.

The inputs are random images, made afresh from --seed. Kernels are compiled beforehand, but the
data is not yet cached when it is first used. Run this on an idle machine.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from whole_process import describe_machine, timed

# The usual sweep has 30 runs, and the usual matrix 100 classes.
SIZES = {
    "small": {"seeds": 2, "images": 200, "classes": 10, "matrix": 10, "pictures": 100},
    "large": {"seeds": 100, "images": 1000, "classes": 10, "matrix": 1000, "pictures": 10_000},
}
NETWORK = ("model.stages=[{type:conv,filters:[8],pool:8}]", "model.head.filters=[32]")


def write_inputs(folder, random, images, classes, matrix, pictures, **_):
    arrays = {}
    for split in ("train", "test"):
        arrays[f"y_{split}"] = labels = np.arange(images) % classes
        noise = random.integers(0, 150, (images, 32, 32, 3))
        arrays[f"x_{split}"] = (noise + 10 * labels[:, None, None, None]).astype(np.uint8)
    np.savez(folder / "data.npz", **arrays)
    np.savetxt(folder / "matrix.csv", random.poisson(0.1, (matrix, matrix)), "%d", ",")
    for index in range(pictures):
        split = "test" if index % 10 == 0 else "train"
        (place := folder / "pictures" / split / f"class{index // 10 % 10}").mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(random.integers(0, 255, (32, 32, 3), np.uint8)).save(place / f"{index}.png")


def commands(seeds):
    data = ["dataset=npz", "dataset.path=data.npz", *NETWORK, "epochs=1"]
    sweep = [*data, "activation=elu,relu,tanh", f"seed=range({seeds})", "wandb=disabled"]
    sweep.append("hydra.sweep.dir=sweep")
    listed = {
        "--help": ["--help"],
        "a wrong command": ["reprot"],
        "a wrong key": ["activaton=relu"],
        "a wrong value": ["activation=rellu"],
        "dry_run=true": [*sweep, "dry_run=true"],
        "a sweep": sweep,
        "the same again": sweep,
        "a probe for one variant": [
            *data,
            "probe=svm",
            f"seed=range({seeds // 10 + 1})",
            "wandb=disabled",
        ],
        "report": ["report", "sweep"],
        "report, by overrides": ["report", "activation=elu,relu"],
        "status": ["status"],
        "clean": ["clean", "--yes"],
        "summary": ["summary", f"model={'baseline' if seeds < 10 else 'resnet152'}"],
        "data": ["data"],
        "order, a file": ["order", "matrix.csv"],
        "order, an ensemble": ["order", "sweep", "variant=elu"],
        "analyze": ["analyze", "sweep", "variant=elu"],
        "predict": ["predict", "sweep", "pictures", "variant=elu"],
        "export": ["export", "sweep", "variant=elu"],
        "sync, offline": ["sync", "sweep", "wandb=offline"],
    }
    yield from ((name, ["-m", "ablate", *words]) for name, words in listed.items())
    opened = "ablate.open_sweep('sweep')"
    calls = {
        "import ablate": "",
        "ablate.run, stored": f"ablate.run(*{sweep})",
        "summary and runs": f"s = {opened}; s.summary, s.runs",
        "ensemble": f"{opened}.ensemble('elu')",
        "load_run": f"ablate.load_run({opened}.runs.run_id[0])",
    }
    yield from ((name, ["-c", f"import ablate; {call}"]) for name, call in calls.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", help="besides the sweep, which the others need")
    options = parser.parse_args()
    describe_machine()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), np.random.default_rng(options.seed), **SIZES[size])
            for name, arguments in commands(SIZES[size]["seeds"]):
                if not options.only or name in ("a sweep", *options.only):
                    seconds = timed(arguments, folder, status=2 * name.startswith("a wrong"))
                    print(f"{size:<7}{name:<26}{seconds:6.1f} s", flush=True)


if __name__ == "__main__":
    main()
