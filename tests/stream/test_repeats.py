import random

from foretrail_stream.repeats import WINDOW_SECONDS, SeenKeys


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
