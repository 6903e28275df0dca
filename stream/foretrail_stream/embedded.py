"""Feeds one shard from a log in the same process."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

from foretrail.errors import StorageError
from foretrail_stream.shard import Shard

READ_BYTES = 1 << 20
MAX_READ_BATCHES = 64


class Log(Protocol):
    """Encoded batches at consecutive offsets, from `start` up to but not including `end`. Its methods block."""

    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...

    def read(self, offset: int, limit: int) -> Sequence[tuple[int, bytes]]: ...

    def trim(self, before: int) -> None: ...


class Feed:
    def __init__(self, log: Log, shard: Shard) -> None:
        if not log.start <= shard.offset <= log.end:
            raise StorageError(
                f"the snapshots reach offset {shard.offset}, but the log holds {log.start} to {log.end}: "
                "restore the whole data folder from one backup"
            )
        self._log, self._shard = log, shard
        self._end = log.end
        self._limit = 1  # batches in one read, which follows their size
        self._reading = asyncio.Lock()

    @property
    def lag(self) -> int:
        """Batches that are in the log and not yet applied."""
        return max(self._end - self._shard.offset, 0)

    async def catch_up(self, end: int = 0) -> None:
        """Returns once everything before `end`, and before any end given earlier, has been applied."""
        end = self._end = max(end, self._end)
        async with self._reading:
            while (offset := self._shard.offset) < end:
                entries = await asyncio.to_thread(self._log.read, offset, self._limit)
                if not entries or entries[0][0] != offset:
                    raise StorageError(f"the log has lost offset {offset}")
                largest = max(len(payload) for _, payload in entries)
                self._limit = min(1 + READ_BYTES // (largest + 1), 2 * self._limit, MAX_READ_BATCHES)
                await self._shard.apply(entries)

    async def trim(self) -> None:
        """Frees the part of the log that no kept snapshot needs."""
        if self._shard.needed_offset > self._log.start:
            await asyncio.to_thread(self._log.trim, self._shard.needed_offset)
