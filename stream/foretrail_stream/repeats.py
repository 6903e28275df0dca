"""Remembers idempotency keys and collectors' stamps, so that a batch sent twice counts once."""

from typing import Self

import numpy as np

from foretrail.records import Batch
from foretrail_stream.snapshots import Arrays

WINDOW_SECONDS = 24 * 3600
MAX_KEYS = 250_000
MAX_SENDERS = 10_000


class SeenKeys:
    """The latest keys of the last day, in a ring. Times come from the log, so a replay decides the same way."""

    def __init__(self, capacity: int = MAX_KEYS) -> None:
        self._keys = np.zeros(capacity, np.uint64)
        self._times = np.zeros(capacity)
        self._slots: dict[int, int] = {}
        self._next_slot = 0
        self.repeats = 0

    def admit(self, key: int, received: float) -> bool:
        """Whether a batch with this key is new. Zero stands for no key."""
        if not key:
            return True
        if (slot := self._slots.get(key)) is not None and received - self._times[slot] < WINDOW_SECONDS:
            self.repeats += 1
            return False
        slot = self._next_slot
        if self._slots.get(oldest := int(self._keys[slot])) == slot:
            del self._slots[oldest]
        self._keys[slot], self._times[slot], self._slots[key] = key, received, slot
        self._next_slot = (slot + 1) % len(self._keys)
        return True

    def state(self) -> Arrays:
        oldest_first = np.roll(np.arange(len(self._keys)), -self._next_slot)
        used = oldest_first[self._keys[oldest_first] != 0]
        return {"keys": self._keys[used], "times": self._times[used], "repeats": np.array([self.repeats], np.uint64)}

    @classmethod
    def restore(cls, state: Arrays, capacity: int = MAX_KEYS) -> Self:
        seen = cls(capacity)
        keys = state["keys"][-capacity:]
        seen._keys[: len(keys)], seen._times[: len(keys)] = keys, state["times"][-capacity:]
        seen._slots = {key: slot for slot, key in enumerate(keys.tolist())}
        seen._next_slot = len(keys) % capacity
        seen.repeats = int(state["repeats"][0])
        return seen


class Senders:
    """How far each run of a collector has got. Its batches come in order, so one that is not further on is a repeat."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[int, int, int]] = {}  # sequence, part, and whether the batch was admitted
        self.repeats = 0

    def admit(self, batch: Batch, keys: SeenKeys) -> bool:
        """A batch's later parts share the fate of its first, since another collector may cut a retry elsewhere."""
        latest = self._latest.get(batch.sender)
        if latest and (batch.sequence, batch.part) <= latest[:2]:
            self.repeats += 1
            return False
        if latest and batch.sequence == latest[0]:
            admitted = bool(latest[2])
        else:
            admitted = keys.admit(batch.idempotency_key, batch.received)
        if batch.sender:
            self._latest.pop(batch.sender, None)
            self._latest[batch.sender] = batch.sequence, batch.part, admitted
            if len(self._latest) > MAX_SENDERS:
                del self._latest[next(iter(self._latest))]
        return admitted

    def state(self) -> Arrays:
        latest = np.array([(sender, *rest) for sender, rest in self._latest.items()], np.uint64)
        return {"latest": latest.ravel(), "repeats": np.array([self.repeats], np.uint64)}

    @classmethod
    def restore(cls, state: Arrays) -> Self:
        senders = cls()
        senders._latest = {sender: tuple(rest) for sender, *rest in state["latest"].reshape(-1, 4).tolist()}
        senders.repeats = int(state["repeats"][0])
        return senders
