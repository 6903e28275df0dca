"""Cuts a spooled batch into messages, each for one partition."""

from collections.abc import Iterator

import numpy as np

from foretrail.records import Batch

MESSAGE_BYTES = 256 << 10
MESSAGE_ROWS = 4096


def partition_for(visitor: int, partitions: int) -> int:
    return visitor % partitions


def split(batch: Batch, partitions: int) -> Iterator[tuple[int, bytes]]:
    """Always the same messages for the same batch, since a shard knows a repeat by its stamp and part number."""
    owners = (batch.records["visitor"] % partitions).astype(np.uint16)
    order = np.argsort(owners, kind="stable")
    # The counts of skipped lines go where a retry's go, even if that reaches another collector.
    keeper = (batch.idempotency_key or batch.sequence) % partitions
    for partition, rows in enumerate(np.split(order, np.bincount(owners, minlength=partitions).cumsum()[:-1])):
        skipped = batch.skipped if partition == keeper else {}
        waiting = np.array_split(rows, len(rows) // MESSAGE_ROWS + 1) if len(rows) or skipped else []
        number = 0
        while waiting:
            rows = waiting.pop(0)
            part = batch.take(rows)
            part.skipped, part.idempotency_key = {} if number else skipped, batch.idempotency_key
            part.sender, part.sequence, part.part = batch.sender, batch.sequence, number
            if len(message := part.encode()) > MESSAGE_BYTES and len(rows) > 1:
                waiting[:0] = np.array_split(rows, 2)
            else:
                yield partition, message
                number += 1
