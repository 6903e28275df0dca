"""Finds the files that a log has been rotated to."""

import os
import re
from contextlib import suppress
from pathlib import Path

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def rotated_copies(path: Path) -> list[tuple[int, Path]]:
    """Files such as access.log.1, access.log-20240131.gz or access-2024-01-31.log, by time of change, oldest first."""
    stem, suffix, number = re.escape(path.stem), re.escape(path.suffix), r"[._-][0-9][0-9T._:-]*"
    dated = r"[.-][0-9][0-9T._:-]{7,}(?:-size|-time)?"  # Caddy adds why it rolled the file
    packed = "|".join(map(re.escape, _COMPRESSED))
    pattern = re.compile(rf"{stem}(?:{suffix}(?:{number}|\.old)|{dated}{suffix})(?:{packed})?")
    copies = []
    with suppress(OSError):
        names = {entry.name for entry in path.parent.iterdir()}
        for name in filter(pattern.fullmatch, names):
            copy = path.with_name(name)
            is_being_compressed = copy.suffix in _COMPRESSED and copy.stem in names
            if not is_being_compressed and (status := status_of(copy)) and status.st_size:
                copies.append((status.st_mtime_ns, copy))
    return sorted(copies)


def status_of(path: Path) -> os.stat_result | None:
    """None while the file is away, as it is for a moment during rotation."""
    try:
        return path.stat()
    except OSError:
        return None
