import sqlite3
from contextlib import closing

import pytest

from foretrail.errors import StorageError
from foretrail.records import Batch, blank_records
from foretrail_collector.spool import Spool


def stamp_of_a_new_batch(path):
    with closing(Spool(path)) as spool:
        [(_, payload)] = spool.read(spool.append([Batch(blank_records(0), [])]) - 1, 1)
    batch = Batch.decode(payload)
    return batch.sender, batch.sequence


def test_a_restored_spool_uses_no_stamp_twice(tmp_path):
    path = tmp_path / "spool"
    stamp_of_a_new_batch(path)
    backup, first = path.read_bytes(), stamp_of_a_new_batch(path)
    path.write_bytes(backup)
    second = stamp_of_a_new_batch(path)
    assert first[1] == second[1] == 1
    assert first[0] != second[0]


def test_a_damaged_spool_is_named_and_left_alone(tmp_path):
    path = tmp_path / "spool"
    path.write_bytes(content := b"not a database" * 100)
    with pytest.raises(StorageError, match="spool is damaged"):
        Spool(path)
    assert path.read_bytes() == content


def test_a_spool_of_a_later_release_is_refused(tmp_path):
    Spool(tmp_path / "spool").close()
    with closing(sqlite3.connect(tmp_path / "spool")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="format 99"):
        Spool(tmp_path / "spool")
