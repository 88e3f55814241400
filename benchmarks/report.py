"""Times `ablate report` on 130 and 1,300 runs of CIFAR-100's size, with made-up predictions.

The members of these ensembles disagree on more images than trained ones do, which is the slower
case. The larger store takes 9 GB of the temporary folder.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from sweep import timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stored_sweep import write_sweep

CIFAR100 = {"classes": 100, "images": (45_000, 5_000, 10_000), "epochs": 150}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "seeds", type=int, nargs="*", default=[10, 100], help="for each of 13 variants"
    )
    skills = {f"variant{index}": 3.2 - 0.03 * index for index in range(13)}
    for seeds in parser.parse_args().seeds:
        with tempfile.TemporaryDirectory() as folder:
            sweep = write_sweep(Path(folder), skills, seeds, **CIFAR100)
            command = ["-m", "ablate", "report", str(sweep)]
            first, again = (
                timed(command, folder, ABLATE_CACHE=f"{folder}/cache") for _ in range(2)
            )
        print(f"{13 * seeds:5,} runs: {first:.1f} s with no cached ensemble, {again:.1f} s again")


if __name__ == "__main__":
    main()
