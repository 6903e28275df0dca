"""Files that appear whole or not at all, and stay after a power cut."""

import os
from pathlib import Path

DRAFT_SUFFIX = ".draft"


def draft_of(path: Path) -> Path:
    """Where to write what `publish` will turn into `path`."""
    return path.with_name(path.name + DRAFT_SUFFIX)


def publish(path: Path) -> None:
    _sync(draft_of(path))
    draft_of(path).replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
