import random

from foretrail.records import Batch, blank_records
from foretrail_stream.repeats import WINDOW_SECONDS, SeenKeys, Senders


def test_batches_without_a_key_are_never_repeats():
    seen = SeenKeys()
    assert seen.admit(0, 1.0)
    assert seen.admit(0, 1.0)


def test_it_decides_as_a_plain_list_would_across_restores():
    chance, seen, admitted, now, repeats = random.Random(1), SeenKeys(8), [], 0.0, 0
    for _ in range(3000):
        key, now = 2**64 - chance.randint(1, 14), now + chance.choice([0, 1, WINDOW_SECONDS / 4])
        new = not any(key == old and now - then < WINDOW_SECONDS for old, then in admitted[-8:])
        assert seen.admit(key, now) == new
        admitted += [(key, now)] * new
        repeats += not new
        if chance.random() < 0.1:
            seen = SeenKeys.restore(seen.state(), 8)
    assert seen.repeats == repeats > 0


def stamped(sender, sequence, part=0, key=0):
    return Batch(blank_records(0), [], idempotency_key=key, sender=sender, sequence=sequence, part=part)


def test_batches_without_a_stamp_are_never_repeats():
    senders, seen = Senders(), SeenKeys()
    assert senders.admit(stamped(0, 0), seen)
    assert senders.admit(stamped(0, 0), seen)


def test_a_retry_counts_whole_and_once_however_collectors_cut_resend_and_interleave_it():
    chance = random.Random(2)
    for _ in range(200):
        sizes = {sender: [chance.randint(1, 3) for _ in range(5)] for sender in (1, 2**63 - 1)}
        queues = {
            sender: [(sender, key + 10, part, key + 1) for key, size in enumerate(parts) for part in range(size)]
            for sender, parts in sizes.items()
        }
        senders, seen, places, admitted = Senders(), SeenKeys(8), dict.fromkeys(queues, 0), []
        while busy := [sender for sender in queues if places[sender] < len(queues[sender])]:
            sender = chance.choice(busy)
            if senders.admit(stamped(*(message := queues[sender][places[sender]])), seen):
                admitted.append(message)
            places[sender] = places[sender] + 1 if chance.random() < 0.9 else chance.randint(0, places[sender])
            senders = Senders.restore(senders.state())
        for key in range(1, 6):
            own = [message for message in admitted if message[3] == key]
            assert own == [message for message in queues[own[0][0]] if message[3] == key]
