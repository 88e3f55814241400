"""Decodes image files into one array."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy import ndarray
from PIL import Image, ImageOps

from ablate import machine
from ablate.errors import UserError

SUFFIXES = (".png", ".jpg", ".jpeg", ".ppm", ".bmp", ".gif", ".tif", ".tiff", ".webp")
MOST_NAMED = 10

Shaping = Callable[[Image.Image, tuple[int, int]], Image.Image]


def stretch(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image.resize(size, Image.Resampling.LANCZOS)


def crop_centre(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return ImageOps.fit(image, size, Image.Resampling.LANCZOS)


def only_images(paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in SUFFIXES]


def decode(
    paths: Sequence[Path], mode: str, size: int, shaping: Shaping = stretch
) -> tuple[ndarray, ndarray]:
    """uint8 (count, size, size, channels), and a mask of the files that could be read."""
    images = np.zeros((len(paths), size, size, len(mode)), np.uint8)
    readable = np.ones(len(paths), bool)

    def read(indices: ndarray) -> None:
        for index in indices:
            try:
                with Image.open(paths[index]) as image:
                    shaped = shaping(image.convert(mode), (size, size))
                images[index] = np.atleast_3d(np.asarray(shaped))
            except (OSError, ValueError):
                readable[index] = False

    with warnings.catch_warnings(), ThreadPoolExecutor(machine.cores()) as threads:
        warnings.simplefilter("ignore")  # about EXIF data, which is not used
        list(threads.map(read, np.array_split(np.arange(len(paths)), 256)))
    return images, readable


def decode_all(paths: Sequence[Path], mode: str, size: int) -> ndarray:
    images, readable = decode(paths, mode, size)
    if not readable.all():
        raise UserError(f"These images are missing or unreadable: {name_unread(paths, readable)}")
    return images


def name_unread(paths: Sequence[Path], readable: ndarray) -> str:
    names = ["/".join(path.parts[-2:]) for path in itertools.compress(paths, ~readable)]
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
