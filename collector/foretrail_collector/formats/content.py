"""Gets at a file's bytes: through its compression, or from a pipe that may stay open and silent."""

import bz2
import gzip
import io
import lzma
import os
import re
import select
import stat
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, BinaryIO

from foretrail.errors import InputError
from foretrail_collector.formats.json_lines import ARRAY_START, array_as_lines

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
PIPE_WAIT_SECONDS = 0.25

_SAMPLE_BYTES = 2**16
_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,  # pzstd starts with a frame to skip
}
_REFUSED = {
    b"PK\x03\x04": "it is a zip archive or a spreadsheet: unpack it, or save it as CSV",
    b"\xff\xfe": "it is UTF-16: save it as UTF-8",
    b"\xfe\xff": "it is UTF-16: save it as UTF-8",
}


class Pipe:
    """Gives what arrives in a short while, so that a silent writer holds nobody up."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.is_open = file, True
        self._is_buffered = True  # select does not know of what was peeked at

    def read(self, size: int) -> bytes:
        data, deadline = bytearray(), time.monotonic() + PIPE_WAIT_SECONDS
        while self.is_open and len(data) < size and (left := deadline - time.monotonic()) > 0:
            if self._is_buffered or select.select([self._file], [], [], left)[0]:
                data += (added := self._file.read1(2**20))
                self.is_open, self._is_buffered = bool(added), False
        return bytes(data)

    def read_rest(self) -> bytes:
        self.is_open = False
        return self._file.read()


def open_content(file: io.BufferedReader, resources: ExitStack) -> tuple[Any, bytes]:
    """What to read from, which is `file` itself if that is plain and on disk, and a sample already taken from it."""
    content: Any = file if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else Pipe(file)
    for magic, decompress in _DECOMPRESSORS.items():
        if re.match(magic, file.peek(8)):
            content = resources.enter_context(decompress(file))
            break
    sample = content.read(_SAMPLE_BYTES)
    for magic, cause in _REFUSED.items():
        if sample.startswith(magic):
            raise InputError(cause)
    if array := ARRAY_START.match(sample):
        content = io.BytesIO(array_as_lines(sample[array.end() :] + read_rest(content)))
        sample = content.read(_SAMPLE_BYTES)
    return content, sample


def read_rest(content: BinaryIO | Pipe) -> bytes:
    return content.read_rest() if isinstance(content, Pipe) else content.read()
