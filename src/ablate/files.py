"""Writes that either happen whole or leave the old file as it was."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic(target: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `target` once the block has ended without an error."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, because a rename is atomic only within one file system.
    staged = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        with staged.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


def write_bytes(target: Path, content: bytes) -> None:
    with atomic(target) as file:
        file.write(content)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=1) + "\n")


def read_json(path: Path | str) -> Any:
    """A large sweep reads thousands, and pathlib would double the time."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return json.loads(file.read())
