"""The files of a data set as it is distributed, wherever they lie in folders and archives."""

import tarfile
import zipfile
import zlib
from pathlib import Path

from ablate.data.folders import visible_files
from ablate.errors import UserError

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
NEVER_NEEDED = "unlabeled_X.bin"
"""2.7 GB of STL-10's archive."""


class Unpacked:
    def __init__(self, sources: list[Path], scratch: Path) -> None:
        self.description = ", ".join(map(str, sources))
        self.files: list[Path] = []
        for index, source in enumerate(sources):
            if source.name.lower().endswith(ARCHIVE_SUFFIXES) and source.is_file():
                source = _extract(source, scratch / str(index))
            self.files += map(Path, visible_files(str(source))) if source.is_dir() else [source]

    def matching(self, pattern: str) -> list[Path]:
        """By the end of the path, in any letter case."""
        return [path for path in self.files if Path(str(path).lower()).match(pattern)]

    def one(self, pattern: str) -> Path:
        if not (found := self.matching(pattern)):
            raise UserError(f"There is no {pattern} in {self.description}.")
        # Copies in other places, or a compressed twin, hold the same.
        return min(found, key=lambda path: len(str(path)))


def _extract(archive: Path, folder: Path) -> Path:
    def safe_and_needed(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo | None:
        return None if member.name.endswith(NEVER_NEEDED) else tarfile.data_filter(member, target)

    folder.mkdir()
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tarred:
                tarred.extractall(folder, filter=safe_and_needed)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{archive} is broken or incomplete ({error}).") from error
    return folder
