"""Answers the API's questions from one shard in this process."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from prometheus_client.core import Metric

from foretrail_api.backend import Answer
from foretrail_api.metrics import counter, gauge, model_readings
from foretrail_api.schemas import CountedPath, Sequences, SequencesQuery, Totals
from foretrail_stream.shard import Shard


class LocalModel:
    def __init__(self, shard: Shard, lag: Callable[[], int]) -> None:
        self.identity = shard.engine.identity
        self._shard, self._lag = shard, lag
        self._counting = asyncio.Lock()  # each count holds a copy of its window

    async def answer(self, visitor: int | None, trail: Sequence[str], k: int, model: str) -> Answer:
        return self._shard.engine.answer(visitor, trail, k, model)

    async def sequences(self, query: SequencesQuery) -> Sequences:
        async with self._counting:
            window = await self._shard.read(lambda engine: engine.paths(query.window, query.at))
            if query.before:
                paths = await asyncio.to_thread(window.before, query.before, query.limit)
            elif query.after:
                paths = await asyncio.to_thread(window.after, query.after, query.limit)
            else:
                paths = await asyncio.to_thread(window.top, query.length, query.limit)
        counted = [CountedPath(pages=list(path.pages), count=path.count, error=path.error) for path in paths]
        return Sequences(window=query.window, as_of=window.as_of, exact=window.exact, sequences=counted)

    async def totals(self) -> Totals:
        return self._totals()

    def readings(self) -> Iterator[Metric]:
        shard = self._shard
        yield from model_readings(self._totals())
        yield counter("repeated_batches", "Batches dropped because their key had been seen.", shard.seen.repeats)
        yield counter("malformed_batches", "Batches in the log that could not be decoded.", shard.malformed)
        yield gauge("snapshot_timestamp_seconds", "When the newest snapshot was taken.", shard.saved_at or 0)

    def _totals(self) -> Totals:
        return Totals(lag=self._lag(), **asdict(self._shard.engine.stats()))
