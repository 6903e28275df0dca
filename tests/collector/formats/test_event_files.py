import json
import random

import pytest

from foretrail.errors import InputError
from foretrail_collector.formats.parsing import Format

FEBRUARY_1, JANUARY_2 = 1_706_745_600, 1_704_153_600
EVENT = {"time": FEBRUARY_1 + 49_500, "status": 200, "bytes": 0, "page": "/a", "user": "u"}


@pytest.mark.parametrize(
    "text",
    [
        "Visits, February\n\nCreated At;Visitor ID;Page URL\n;;\n01.02.2024 13:45;u;/a\n",
        "Date\tTime\tuserId\tpath\r\n1-Feb-24\t1:45 PM\tu\t/a\r\n",
        "ts|user|page\n20240201134500|u|/a",
        json.dumps([{"event_time": "2024-02-01 13:45:00.000 UTC", "user_id": "u", "url": "/a"}], indent=2),
    ],
)
def test_exports_give_the_same_event(read, text):
    events = read(text)
    assert (events.rows, events.problems.count, events.is_log) == ([EVENT], 0, False)


@pytest.mark.parametrize(("last", "first"), [("13/02/2024", FEBRUARY_1), ("02/13/2024", JANUARY_2)])
def test_a_far_later_date_tells_day_from_month(read, monkeypatch, last, first):
    monkeypatch.setattr(Format, "block_bytes", 10_000)
    events = read("time,user,page\n" + "01/02/2024,u,/a\n" * 6000 + f"{last},u,/a\n")
    assert events.column("time") == [first] * 6000 + [FEBRUARY_1 + 12 * 86400]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,user,page\n01/02/2024,u,/a\n", "01/02/2024 on line 2 reads two ways.*year first"),
        ("time,user,page\n13/02/2024,u,/a\n02/13/2024,u,/a\n", "day first and others the month"),
        ("time,user,Landing URL\n1,u,/a\n", "--column 'page=Landing URL'"),
        ("time,user_id,uid,page\n1,u,v,/a\n", "could both be the user.*--column user=user_id"),
        ("time,user,page\n45296.4167,u,/a\n", "spreadsheet's day numbers"),
        ("signup_date,user,page\n1,u,/a\n", "--column time=signup_date"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_fix(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_columns_can_be_named(read):
    text = "Seen,Who,Landing URL,page\n2024-02-01 13:45,u,/a,7\n"
    assert read(text, columns={"time": "seen", "user": "Who", "page": "Landing URL"}).rows == [EVENT]
    with pytest.raises(InputError, match="no column named 'Exit'"):
        read(text, columns={"time": "seen", "user": "Who", "page": "Exit"})


@pytest.mark.parametrize(
    ("header", "line"),
    [
        (b"time,user,page,bytes\n", b"2024-02-01 13:45:00,someone,/a/b,1024"),
        (b"", b'{"time": "2024-02-01T13:45:00Z", "user": 17, "page": "/a/b", "bytes": 1024}'),
    ],
)
def test_damaged_rows_are_read_or_counted(read, header, line):
    dice, noise = random.Random(4), [b",", b"\\", b"\xff", b"\0", b"{", b"-", b"9" * 30, b"e999", b" "]
    lines = [line[:at] + dice.choice(noise) + line[at + dice.randrange(4) :] for at in [*range(len(line))] * 30]
    events = read(header + b"\n".join([line, *lines]))
    assert len(events.rows) + events.problems.count == 1 + len(lines)
