import asyncio

import numpy as np
import polars as pl
import pytest

from foretrail.errors import InputError, StorageError
from foretrail.records import NO_TEXT, TEXT_FIELDS, Batch, Kind, blank_records
from foretrail.settings import Settings
from foretrail_stream.archive import read_archive, writer
from foretrail_stream.ownership import FencedError
from foretrail_stream.shard import Keeping, Shard
from foretrail_stream.snapshots import list_snapshots

NOW, DAY = 1_800_000_000.0, 86400


def open_shard(folder, partition=0, **options):
    return Shard.open(folder, partition, Settings(), Keeping(), secret="", **options)


def make_batch(seed, rows=50, received=NOW, key=0):
    chance, records = np.random.default_rng(seed), blank_records(rows)
    records["time"] = 1_700_000_000 + 10 * seed + np.sort(chance.integers(0, 40, rows))
    records["visitor"], records["page"] = chance.integers(1, 9, rows), chance.integers(0, 6, rows)
    records["referrer"], records["bytes"] = chance.integers(NO_TEXT, 6, rows), seed * 10**6 + np.arange(rows)
    records["kind"][:1] = Kind.RESPONSE
    return Batch(records, [f"/é{page}" for page in chance.permutation(9)], {"bot": 2}, received, key)


def feed(shard, *batches):
    asyncio.run(shard.apply(list(enumerate((batch.encode() for batch in batches), shard.offset))))


def save(shard, now=NOW, **options):
    asyncio.run(shard.save(now, **options))


def rows_of(batches):
    return [
        tuple([*batch.texts, None][row[name]] if name in TEXT_FIELDS else row[name] for name in row.dtype.names)
        for batch in batches
        for row in batch.records
    ]


def parts_in(folder):
    return sorted((folder / "archive").glob("*"))


def test_a_reopened_shard_goes_on_as_if_it_had_never_stopped(tmp_path):
    batches = [make_batch(seed, 1500, key=1 + seed % 4) for seed in range(6)]
    steady = open_shard(tmp_path / "steady")
    feed(steady, *batches)
    for batch in batches:
        restarted = open_shard(tmp_path / "restarted")
        feed(restarted, batch)
        save(restarted)
    assert (restarted.offset, restarted.seen.repeats) == (6, 2)
    assert restarted.engine.stats().views == steady.engine.stats().views == 4 * 1499
    assert restarted.engine.answer(3, [], 5) == steady.engine.answer(3, [], 5)
    assert restarted.archive.pending_table().equals(steady.archive.pending_table())
    assert len(list_snapshots(tmp_path / "restarted")) == 2


def test_old_offsets_and_malformed_batches_are_passed_over(tmp_path):
    shard, payload = open_shard(tmp_path), make_batch(0).encode()
    asyncio.run(shard.apply([(0, payload), (0, payload), (1, b"junk"), (2, make_batch(1, rows=0).encode())]))
    stats = shard.engine.stats()
    assert (shard.offset, shard.malformed, stats.views, stats.skipped["bot"]) == (3, 1, 49, 4)


def test_a_cancelled_caller_leaves_no_half_batch_in_a_snapshot(tmp_path):
    shard = open_shard(tmp_path)

    async def interrupt():
        applying = asyncio.create_task(shard.apply([(0, make_batch(0, 50_000).encode())]))
        while not shard.engine.stats().views:
            await asyncio.sleep(0)
        assert shard.offset == 0
        applying.cancel()
        await shard.save(NOW)

    asyncio.run(interrupt())
    reopened = open_shard(tmp_path)
    assert (reopened.offset, reopened.engine.stats().views) == (1, 49_999)


def test_a_former_owner_can_no_longer_save(tmp_path):
    former = open_shard(tmp_path)
    feed(former, make_batch(0))
    save(former)
    assert open_shard(tmp_path).ownership.epoch == former.ownership.epoch + 1
    feed(former, make_batch(1))
    with pytest.raises(FencedError):
        save(former, seal=True)
    assert rows_of(read_archive(tmp_path)) == rows_of([make_batch(0)])


def test_damage_that_the_log_cannot_make_good_is_refused_and_left_alone(tmp_path):
    shard = open_shard(tmp_path)
    feed(shard, make_batch(0))
    save(shard)
    (path,) = list_snapshots(tmp_path)
    path.write_bytes(b"junk" + path.read_bytes()[4:])
    with pytest.raises(StorageError, match=path.name):
        open_shard(tmp_path, log_start=1)
    assert list_snapshots(tmp_path) == [path]
    assert open_shard(tmp_path, log_start=0).offset == 0


def test_the_archive_gives_all_partitions_back_in_time_order(tmp_path):
    shards, batches = [open_shard(tmp_path, partition) for partition in (0, 1)], [[], []]
    for turn, seed in enumerate(np.random.default_rng(1).permutation(14).tolist()):
        batches[turn % 2].append(make_batch(seed))
        feed(shards[turn % 2], make_batch(seed))
        save(shards[turn % 2], seal=turn % 3 == 0)
    found = list(read_archive(tmp_path))
    assert rows_of(found) == sorted(rows_of(batches[0] + batches[1]), key=lambda row: row[0])
    assert sum(batch.skipped.get("bot", 0) for batch in found) == 28
    numbers = pl.read_parquet(parts_in(tmp_path)).group_by("kind").agg(pl.col("session_number").min())
    assert dict(numbers.rows()) == {"view": 1, "response": 0}


def test_a_part_counts_only_once_a_snapshot_lists_it(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PART_ROWS", 100)
    shard = open_shard(tmp_path)
    feed(shard, make_batch(0))
    save(shard)
    feed(shard, make_batch(1))
    asyncio.run(shard.maintain(NOW))
    assert len(parts_in(tmp_path)) == 1
    assert len(rows_of(read_archive(tmp_path))) == 50
    successor = open_shard(tmp_path)
    feed(successor, make_batch(1), make_batch(2))
    save(successor)
    assert len(pl.read_parquet(parts_in(tmp_path))) == len(rows_of(read_archive(tmp_path))) == 150


def test_a_trickle_makes_one_part_an_hour_which_expires_by_arrival(tmp_path):
    shard = open_shard(tmp_path)
    for turn in range(14):
        feed(shard, make_batch(turn, 2, received=NOW + 600 * turn))
        asyncio.run(shard.maintain(NOW + 600 * turn))
    asyncio.run(shard.maintain(NOW + 30 * DAY))
    assert len(parts_in(tmp_path)) == 2
    asyncio.run(shard.maintain(NOW + 31 * DAY))
    assert parts_in(tmp_path) == list(read_archive(tmp_path)) == []
    assert shard.needed_offset == shard.offset
    assert open_shard(tmp_path).engine.stats().views == 14


def test_a_lost_part_and_a_wrong_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="not the data folder"):
        list(read_archive(tmp_path))
    shard = open_shard(tmp_path)
    feed(shard, make_batch(0))
    save(shard, seal=True)
    (part,) = parts_in(tmp_path)
    part.unlink()
    with pytest.raises(StorageError, match=part.name):
        list(read_archive(tmp_path))
