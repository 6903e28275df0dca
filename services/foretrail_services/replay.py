"""Publishes a stopped service's archive, which is how a site moves to Kafka or to new topics."""

import asyncio
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from foretrail.errors import InputError
from foretrail.records import Batch
from foretrail_collector.spool import Spool
from foretrail_services.folder import LOG_FILE, hold_folder, settle_secret
from foretrail_services.ingest import Deliver
from foretrail_services.server import Job, Readiness
from foretrail_stream.archive import read_archive

_SOURCE = "the replayed archive"
_REPLAYING = "publishing the archive"


def prepare_replay(old: Path, secret: str, spool: Spool, deliver: Deliver, readiness: Readiness) -> Job:
    """Takes over how far the old service had read its logs. The job that it returns goes on after a restart."""
    if not (old / "snapshots").is_dir():
        raise InputError(f"{old} is not the data folder of a service")
    with hold_folder(old):
        settle_secret(old, secret)
        if (old / LOG_FILE).exists():
            with closing(Spool(old / LOG_FILE)) as log:
                for source, position in log.positions().items():
                    if spool.position(source) is None:
                        spool.append([], (source, position))
    readiness.hold(_REPLAYING)

    async def store(batch: Batch, done: int) -> None:
        await deliver(await asyncio.to_thread(spool.append, [batch], (_SOURCE, b"%d" % done)))

    async def job() -> None:
        done = int(spool.position(_SOURCE) or 0)
        batches = islice(read_archive(old), done, None)
        while (batch := await asyncio.to_thread(next, batches, None)) is not None:
            done += 1
            await readiness.persist("the archive cannot be stored", partial(store, batch, done))
        readiness.release(_REPLAYING)

    return job
