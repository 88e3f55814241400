"""Decodes image files, whatever their mode, into one array."""

import mmap
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy import ndarray
from PIL import ExifTags, Image, ImageOps
from rich.progress import track

from ablate.console import console
from ablate.data.collection import fingerprint, some
from ablate.errors import UserError
from ablate.forked import forked_map

# fmt: off
SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jfif", ".ppm", ".pgm", ".pbm", ".bmp", ".gif", ".tif", ".tiff",
    ".webp",
)
# fmt: on
FILES_AT_A_TIME = 256
BILINEAR, LANCZOS = Image.Resampling.BILINEAR, Image.Resampling.LANCZOS

AnyPath = str | Path


def is_image(path: AnyPath) -> bool:
    return os.fspath(path).lower().endswith(SUFFIXES)


def shape_image(
    image: Image.Image, size: int, crop: bool, method: Image.Resampling = BILINEAR
) -> Image.Image:
    if image.size == (size, size):
        return image
    return ImageOps.fit(image, (size, size), method) if crop else image.resize((size, size), method)


def read_image(path: AnyPath) -> Image.Image:
    """Upright, with 8-bit RGB pixels. What is transparent becomes white."""
    with Image.open(path) as opened:
        image: Image.Image = opened
        image.load()
        may_be_turned = "exif" in image.info or opened.format == "TIFF"
        if may_be_turned and image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # Pillow would clip these at 255, where they should be scaled
        pixels = np.asarray(image, np.float32)
        scale = 1 / 257 if image.mode != "F" else 255 if pixels.max() <= 1 else 1
        image = Image.fromarray(np.rint(pixels * scale).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def decode(
    paths: Sequence[AnyPath],
    size: int,
    crop: bool = False,
    method: Image.Resampling = BILINEAR,
    file: Path | None = None,
) -> tuple[ndarray, ndarray]:
    """uint8 (count, size, size, 3), kept in `file` if one is given, and each original's
    fingerprint, which is 0 if it cannot be read.
    """
    images = _shared_array((len(paths), size, size, 3), file)

    def read(index: int) -> int:
        try:
            image = read_image(paths[index])
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return 0
        original, shaped = image.tobytes(), shape_image(image, size, crop, method)
        pixels = original if shaped is image else shaped.tobytes()
        images[index] = np.frombuffer(pixels, np.uint8).reshape(size, size, 3)
        return fingerprint(original)

    def read_from(start: int) -> list[int]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about odd EXIF data and large images
            return list(map(read, range(len(paths))[start : start + FILES_AT_A_TIME]))

    starts, out = range(0, len(paths), FILES_AT_A_TIME), console()
    results: Iterable[list[int]] = forked_map(read_from, starts, items_per_process=2)
    if out.is_terminal:  # redrawn without a thread, which must not be running at a fork
        results = track(
            results, "Decoding", len(starts), auto_refresh=False, console=out, transient=True
        )
    return images, np.array([each for chunk in results for each in chunk], np.uint64)


def decode_all(paths: Sequence[AnyPath], size: int, method: Image.Resampling = BILINEAR) -> ndarray:
    images, fingerprints = decode(paths, size, method=method)
    if not (readable := fingerprints != 0).all():
        raise UserError(f"These images are missing or unreadable: {name_unread(paths, readable)}")
    return images


def name_unread(paths: Sequence[AnyPath], readable: ndarray) -> str:
    unread = (Path(paths[index]) for index in np.flatnonzero(~readable).tolist())
    return some(["/".join(path.parts[-2:]) for path in unread])


def _shared_array(shape: tuple[int, ...], file: Path | None) -> ndarray:
    """One that forked processes can fill."""
    size = int(np.prod(shape))
    if file is None:
        return np.ndarray(shape, np.uint8, mmap.mmap(-1, max(size, 1)))
    with file.open("w+b") as opened:
        opened.truncate(size)
        if hasattr(os, "posix_fallocate"):  # or a full disk would show as a crash, much later
            os.posix_fallocate(opened.fileno(), 0, size)
        return np.ndarray(shape, np.uint8, mmap.mmap(opened.fileno(), size))
