import math

import pytest

from foretrail_collector.times import parse_time


@pytest.mark.parametrize("text", ["1,700,000,000", "2023-11-14T23:13:20+01:00", "Nov 14, 2023 10:13:20 PM"])
def test_spellings_of_one_moment_agree(text):
    assert parse_time(text) == 1_700_000_000


def test_a_date_that_reads_two_ways_is_not_guessed():
    assert math.isnan(parse_time("01/02/2024"))


@pytest.mark.parametrize(
    ("text", "day_first"), [("14/11/2023", None), ("11/14/23", None), ("14-11-2023", True), ("Nov 14th, 2023", None)]
)
def test_a_date_that_reads_one_way_is_read(text, day_first):
    assert parse_time(f"{text} 22:13:20", day_first=day_first) == 1_700_000_000
