"""Remembers idempotency keys, so that a batch sent twice counts once."""

from typing import Self

import numpy as np

from foretrail_stream.snapshots import Arrays

WINDOW_SECONDS = 24 * 3600
MAX_KEYS = 250_000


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
