import numpy as np
import pytest

from foretrail.errors import StorageError
from foretrail_stream import snapshots
from foretrail_stream.files import publish
from foretrail_stream.snapshots import DamagedSnapshotError, Snapshot

ARRAYS = {"counts": np.arange(5, dtype=np.uint64), "empty": np.zeros(0, np.uint8), "weights": np.ones(3, np.float32)}


def write(path):
    snapshots.write_draft(path, 7, {"group": ARRAYS})
    publish(path)
    return path


def read(path):
    with path.open("rb") as file:
        snapshot = Snapshot(file)
        return snapshot.offset, {name: (array.dtype, array.tolist()) for name, array in snapshot.group("group").items()}


def test_arrays_come_back_as_they_were(tmp_path):
    assert read(write(tmp_path / "a")) == (7, {name: (array.dtype, array.tolist()) for name, array in ARRAYS.items()})


def test_any_changed_byte_or_cut_is_noticed(tmp_path):
    path = write(tmp_path / "a")
    sound = path.read_bytes()
    for place in range(len(sound)):
        for damaged in (sound[:place], sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(DamagedSnapshotError):
                read(path)


def test_a_newer_format_is_refused_and_not_taken_for_damage(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(snapshots, "FORMAT_VERSION", 99)
        path = write(tmp_path / "a")
    with pytest.raises(StorageError, match="format 99") as caught:
        read(path)
    assert not isinstance(caught.value, DamagedSnapshotError)
