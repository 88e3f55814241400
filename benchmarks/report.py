"""Times `ablate report` on 130 and 1,300 runs of CIFAR-100's size, with made-up predictions.

The members of these ensembles disagree on more images than trained ones do, which is the slower
case. The larger store takes 9 GB of the temporary folder.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from whole_process import timed

from ablate.store.sweep import Manifest, Member

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stored_sweep import write_sweep

CIFAR100 = {"classes": 100, "images": (45_000, 5_000, 10_000), "epochs": 150}


def more_seeds(sweep, seeds):
    """Copies of the first runs, which cost as much to read as new ones and far less to make."""
    manifest, variants = Manifest.read(sweep), []
    for variant in manifest.variants:
        runs = list(variant.runs)
        for seed in range(len(runs), seeds):
            original = variant.runs[seed % len(variant.runs)].id
            runs.append(Member(id=f"{original[:-6]}{seed:06x}", seed=seed))
            shutil.copytree(Path(manifest.store, original), Path(manifest.store, runs[-1].id))
        variants.append(variant.model_copy(update={"runs": runs}))
    manifest.model_copy(update={"variants": variants}).write(sweep)


def main():
    skills = {f"variant{index}": 3.2 - 0.03 * index for index in range(13)}
    with tempfile.TemporaryDirectory() as folder:
        sweep = write_sweep(Path(folder), skills, 10, **CIFAR100)
        for seeds in (10, 100):
            more_seeds(sweep, seeds)
            os.sync()
            command, cache = ["-m", "ablate", "report", str(sweep)], f"{folder}/cache{seeds}"
            first, again = (timed(command, folder, ABLATE_CACHE=cache) for _ in range(2))
            print(
                f"{13 * seeds:5,} runs: {first:.1f} s with no cached ensemble, then {again:.1f} s"
            )


if __name__ == "__main__":
    main()
