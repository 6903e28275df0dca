"""Feeds one shard from a log in the same process."""

import asyncio

from foretrail.errors import StorageError
from foretrail_stream.log import Log, LogReader
from foretrail_stream.shard import Shard


class Feed:
    def __init__(self, log: Log, shard: Shard) -> None:
        if not log.start <= shard.offset <= log.end:
            raise StorageError(
                f"the snapshots reach offset {shard.offset}, but the log holds {log.start} to {log.end}: "
                "restore the whole data folder from one backup"
            )
        self._log, self._shard = log, shard
        self._end = log.end
        self._reader = LogReader(log)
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
                await self._shard.apply(await self._reader.read(offset))

    async def trim(self) -> None:
        """Frees the part of the log that no kept snapshot needs."""
        if self._shard.needed_offset > self._log.start:
            await asyncio.to_thread(self._log.trim, self._shard.needed_offset)
