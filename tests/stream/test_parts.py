import random

import numpy as np
import pytest

from foretrail.records import Batch, blank_records
from foretrail_stream.kafka.parts import MESSAGE_BYTES, MESSAGE_ROWS, partition_for, split


def batch_of(rows, text_length=10, **stamp):
    chance, records = random.Random(rows), blank_records(rows)
    records["visitor"] = [2**64 - chance.randint(1, 40) for _ in range(rows)]
    records["page"] = records["bytes"] = np.arange(rows)
    texts = [f"/{row}".ljust(text_length, "x") for row in range(rows)]
    return Batch(records, texts, {"bot": 2}, **{"received": 5.0, "sender": 7, "sequence": 9} | stamp)


@pytest.mark.parametrize(("rows", "text_length"), [(0, 10), (1, 10), (20_000, 10), (2000, 2000)])
@pytest.mark.parametrize("partitions", [1, 3, 256])
def test_each_record_goes_to_its_visitors_partition_once_and_in_order(rows, text_length, partitions):
    batch = batch_of(rows, text_length, idempotency_key=11)
    messages = list(split(batch, partitions))
    assert messages == list(split(batch, partitions))
    assert max(len(message) for _, message in messages) <= MESSAGE_BYTES
    owners = [partition_for(visitor, partitions) for visitor in batch.records["visitor"].tolist()]
    parts = [(partition, Batch.decode(message)) for partition, message in messages]
    assert [part.skipped for _, part in parts if part.skipped] == [{"bot": 2}]
    for partition in {*owners, *(partition for partition, _ in parts)}:
        own = [part for owner, part in parts if owner == partition]
        stamps = [(part.sender, part.sequence, part.part, part.idempotency_key, part.received) for part in own]
        assert stamps == [(7, 9, number, 11, 5.0) for number in range(len(own))]
        assert max(map(len, own)) <= MESSAGE_ROWS
        pages = [part.texts[page] for part in own for page in part.records["page"]]
        assert pages == [text for text, owner in zip(batch.texts, owners, strict=True) if owner == partition]


def test_a_retry_puts_its_skipped_counts_where_the_first_try_did():
    tries = [batch_of(0, idempotency_key=11, sequence=sequence) for sequence in range(8)]
    assert len({partition for batch in tries for partition, _ in split(batch, 8)}) == 1
